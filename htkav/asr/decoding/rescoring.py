"""A model's scores for the N best sentences of each utterance, or for another model's."""

from collections.abc import Mapping

from htkav.asr.decoding.search import Search
from htkav.asr.decoding.workspace import DecodingWorkspace, WeightGroup
from htkav.corpus.lexicon import SILENCE
from htkav.formats.dictionary import Pronunciation, read_dictionary, write_dictionary
from htkav.steps.alignment import NETWORK_OPTIONS, run_hvite, write_networks


def decode_nbest(search: Search, group: WeightGroup, count: int) -> dict[int, list[str]]:
    """Return up to `count` sentences for each file or, where the task is one word, all words."""
    words = search.words
    sentences = search.decode_nbest(group, count)
    is_isolated = not any(" " in text for texts in sentences.values() for text in texts)
    return (
        dict.fromkeys(sentences, words) if is_isolated and len(words) <= 10 * count else sentences
    )


def score_sentences(
    decoding: DecodingWorkspace, group: WeightGroup, sentences: Mapping[int, list[str]]
) -> dict[int, dict[str, float]]:
    """Align each file with its `sentences`. Return the acoustic log likelihood of a frame."""
    workspace = decoding.workspace
    trials = [(index, text) for index in group.files for text in dict.fromkeys(sentences[index])]
    scores: dict[int, dict[str, float]] = {index: {} for index in group.files}
    if not trials:
        return scores
    write_networks(workspace, {trial: text.split() for trial, (_, text) in enumerate(trials)})
    dictionary = read_dictionary(workspace / "dict")
    # HVite leaves out the score of a word that it does not write, so silence gets an output symbol.
    silence = [Pronunciation(entry.phones) for entry in dictionary[SILENCE]]
    write_dictionary(workspace / "dict", dictionary | {SILENCE: silence})
    aliases = {
        trial: f"{trial}.htk={group.files[index]}" for trial, (index, _) in enumerate(trials)
    }
    options = [*group.model_options, *NETWORK_OPTIONS]
    for trial, (labels,) in run_hvite(workspace, f"{group.name}-scores", aliases, options):
        index, text = trials[trial]
        scores[index][text] = sum(label.score for label in labels) / decoding.frame_counts[index]
    write_dictionary(workspace / "dict", dictionary)
    return scores
