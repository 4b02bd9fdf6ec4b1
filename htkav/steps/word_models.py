"""Plain whole-word models, and copies of them for each speaker, as Lucey trains them (7.5.1)."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from htkav.corpus.lexicon import create_model_names
from htkav.engine.runtime import Runtime
from htkav.engine.templates import Templates
from htkav.engine.workspace import Workspace
from htkav.errors import HtkavError
from htkav.formats.labels import Label
from htkav.formats.models import ModelSet
from htkav.formats.parameters import Features, Parameters, write_parameters
from htkav.fusion.multistream import JOIN_FUNCTIONS
from htkav.hmm.decoding.network import Detail
from htkav.hmm.decoding.sentences import WordModels
from htkav.steps.trainer import MixtureTarget, Topology, Trainer
from htkav.utils.choices import EnrolmentMethod, JoinLevel

_PERIOD = 100_000  # Nothing here depends on the true frame period.
_PASS_COUNT = 5


class WordExample(NamedTuple):
    """An utterance's frames (frame_count, dimension), its models in order, and its speaker."""

    frames: Features
    models: Sequence[str]
    speaker_index: int = 0


class WordModelConfig(NamedTuple):
    """The states of each model, the components of each state, and how speakers' copies are made."""

    state_counts: Mapping[str, int]
    mixture_count: int
    speaker_count: int = 0
    method: EnrolmentMethod = EnrolmentMethod.MAP


def train_model_sets(
    workspace: Workspace,
    templates: Templates,
    name: str,
    examples: Iterable[WordExample],
    config: WordModelConfig,
) -> list[ModelSet]:
    """Return the universal background models, and then those of each speaker.

    Utterances of one word give the first estimates. `name` is a subdirectory of `workspace`.
    """
    data_directory = workspace.create_directory(f"{name}/data")
    transcripts = {}
    speaker_indices = {}
    timed_labels = {}
    for index, (frames, models, speaker_index) in enumerate(examples):
        file = f"{data_directory}/{index}.htk"
        write_parameters(workspace / file, data := Parameters(frames, _PERIOD))
        transcripts[file] = models
        speaker_indices[file] = speaker_index
        if len(models) == 1:
            timed_labels[file] = [Label(models[0], 0, len(frames) * _PERIOD)]

    background = Trainer(workspace, templates, f"{name}/background", logging.DEBUG)
    background.set_transcripts(transcripts)
    topologies = {model: Topology("word", count) for model, count in config.state_counts.items()}
    background.initialise_models(data.kind, data.values.shape[1], topologies, timed_labels)
    background.reestimate_models(_PASS_COUNT)
    targets = [
        MixtureTarget(config.mixture_count, model, state_index + 2)
        for model, state_count in config.state_counts.items()
        for state_index in range(state_count)
    ]
    background.split_mixtures(targets, pass_count=_PASS_COUNT)

    trainers = [background]
    for speaker_index in range(config.speaker_count):
        trainer = Trainer(workspace, templates, f"{name}/speaker{speaker_index + 1}", logging.DEBUG)
        trainer.copy_models(background)
        trainers.append(trainer)
        if not (files := [file for file in transcripts if speaker_indices[file] == speaker_index]):
            continue
        trainer.set_transcripts({file: transcripts[file] for file in files})
        if config.method is EnrolmentMethod.MAP:
            workspace.write("map.conf", templates.render("speaker.conf"))
            trainer.reestimate_models(1, "-C", "map.conf", "-u", "pm")
        else:
            trainer.reestimate_models(_PASS_COUNT)
    return [trainer.read_models() for trainer in trainers]


def train_word_models(
    utterances: Sequence[Features],
    words: Sequence[str],
    *,
    state_count: int,
    mixture_count: int,
    vocabulary: Iterable[str] = (),
    speaker_indices: Sequence[int] = (),
    method: EnrolmentMethod | str = EnrolmentMethod.MAP,
    runtime: Runtime | None = None,
) -> list[WordModels]:
    """Train one left-to-right HMM for each word, on arrays of isolated words.

    Args:
        utterances: Feature matrices of shape (frame_count, dimension). One with fewer frames than
            `state_count` is an error.
        words: The word of each.
        state_count: The emitting states of a model.
        mixture_count: The Gaussians of a state.
        vocabulary: Further words to create models for. One without utterances keeps a flat start.
        speaker_indices: The speaker of each, from 0, if there are to be models for each speaker.
        method: How those are derived from the models of all speakers.
        runtime: Runs the HTK tools.

    Returns:
        The models of all speakers, and then those of each. `score([word], frames)` gives the mean
        log likelihood of a frame.
    """
    if (frame_count := min(map(len, utterances))) < state_count:
        raise HtkavError(
            f"an utterance has {frame_count} frames, fewer than state_count={state_count}"
        )
    runtime = runtime or Runtime()
    names = create_model_names([*words, *vocabulary])
    rows = zip(utterances, words, speaker_indices or [0] * len(words), strict=True)
    examples = (WordExample(frames, [names[word]], speaker) for frames, word, speaker in rows)
    config = WordModelConfig(
        dict.fromkeys(sorted(names.values()), state_count),
        mixture_count,
        max(speaker_indices, default=-1) + 1,
        EnrolmentMethod.parse(method),
    )
    with runtime.open_scratch() as scratch:
        workspace = runtime.create_workspace(scratch / "words")
        model_sets = train_model_sets(workspace, runtime.templates, "words", examples, config)
    for models in model_sets:
        for word, name in names.items():
            models.logical[name].name = word
    return [WordModels(models.get_hmms()) for models in model_sets]


def count_state_frames(models: WordModels, word: str, frames: Features) -> list[int]:
    """Return the number of `frames` that the best path spends in each emitting state of `word`."""
    counts = [0] * len(models.hmms[word].states)
    if path := models.find_best_path([word], frames, Detail.STATES):
        for state in path.words[0].models[0].states:
            counts[state.number - 2] += state.end - state.start
    return counts


def join_word_models(
    audio: WordModels, visual: WordModels, *, level: JoinLevel | str, audio_weight: float
) -> WordModels:
    """Return two-stream models, which score audio and visual frames side by side."""
    join_hmms = JOIN_FUNCTIONS[JoinLevel.parse(level)]
    return WordModels(
        join_hmms(hmm, visual.hmms[name], audio_weight) for name, hmm in audio.hmms.items()
    )
