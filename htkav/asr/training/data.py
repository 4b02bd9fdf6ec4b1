"""Checking everything that training needs, and deciding which models to train."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from htkav.asr.language import (
    DecodingGraph,
    estimate_graph,
    read_arpa_graph,
    read_grammar_graph,
    restrict_graph,
)
from htkav.asr.model import RecognitionModel
from htkav.asr.new_words import predict_pronunciations, spell_with_letters
from htkav.asr.pronunciations import select_trained, warn_of_untrained_phones
from htkav.asr.training.config import NGRAM_ORDERS, TrainingConfig
from htkav.corpus.corpus import Corpus
from htkav.corpus.dictionaries import convert_to_visemes, read_pronunciations
from htkav.corpus.failures import Failures
from htkav.corpus.labelled import (
    LabelledUtterance,
    collect_labels,
    describe_unknown_words,
    list_unknown_words,
    normalise_labels,
    skip_unknown_words,
)
from htkav.corpus.lexicon import PAUSES, create_model_names, remove_pauses
from htkav.corpus.normalisation import TextNormaliser
from htkav.corpus.vocabulary import Vocabulary
from htkav.errors import HtkavError, raise_all
from htkav.formats.dictionary import Dictionary, Pronunciation
from htkav.utils.choices import Units

PHONE_STATE_COUNT = 3
_STATE_DURATION = 300_000  # A whole-word model has a state for each so long of the word, in 100 ns.
_SPEECH_FRACTION = 0.6  # Of an utterance whose labels have no times.
_MAX_STATE_COUNT = 20
_MAX_UNTIMED_STATE_COUNT = 10
_MAX_LISTED_ERRORS = 10


class TrainingData(NamedTuple):
    """The transcripts, and the lexicon of the models to train.

    Attributes:
        labelled: The utterances whose words are known.
        dictionary: Pronunciations in model names, without pauses.
        units: The word or phone that each model stands for.
        graph: The network to decode with.
        phone_counts: The number of phones in each model, if that is known.
        untrained_phones: The dictionary words that get no model, under a phone that they lack.
        new_words: The predicted pronunciations of the words that the user's dictionary lacks.
    """

    labelled: list[LabelledUtterance]
    dictionary: Dictionary
    units: dict[str, str]
    graph: DecodingGraph
    phone_counts: dict[str, int]
    untrained_phones: dict[str, list[str]]
    new_words: Dictionary

    def expand_to_models(self, item: LabelledUtterance) -> list[str]:
        """Return the models of an utterance, by each word's first pronunciation."""
        return [name for word in item.words for name in self.dictionary[word.name][0].phones]


def _build_graph(
    labelled: list[LabelledUtterance],
    vocabulary: Vocabulary,
    config: TrainingConfig,
    pauses: Collection[str],
) -> DecodingGraph:
    if config.grammar:
        return restrict_graph(
            read_grammar_graph(Path(config.grammar), pauses), vocabulary, config.grammar
        )
    if config.lm and config.lm not in NGRAM_ORDERS:
        return read_arpa_graph(Path(config.lm), vocabulary)
    sentences = [item.get_words() for item in labelled]
    return estimate_graph(sentences, vocabulary.words, order=NGRAM_ORDERS.get(str(config.lm)))


def _name_models(spellings: Dictionary) -> tuple[Dictionary, dict[str, str]]:
    """Return `spellings` in the names of models, and the unit of each model."""
    names = create_model_names(
        p for entries in spellings.values() for e in entries for p in e.phones
    )
    dictionary = {
        word: [
            Pronunciation(tuple(names[p] for p in e.phones), None, e.probability) for e in entries
        ]
        for word, entries in spellings.items()
    }
    return dictionary, {name: unit for unit, name in names.items()}


def _spell_transcripts(
    labelled: list[LabelledUtterance], dictionary: Dictionary, pauses: Collection[str], units: Units
) -> tuple[list[LabelledUtterance], Dictionary]:
    """Normalise the transcripts for `dictionary`, and spell the words that it lacks."""
    normaliser = TextNormaliser(dictionary)
    labelled = [normalise_labels(item, normaliser, pauses)[0] for item in labelled]
    unknown = list_unknown_words(labelled, dictionary)
    if units is Units.LETTER:
        return labelled, spell_with_letters(unknown)
    return labelled, predict_pronunciations(unknown, dictionary)


def prepare_training_data(
    corpus: Corpus, config: TrainingConfig, guide: RecognitionModel | None, failures: Failures
) -> TrainingData:
    """Read the labels, the dictionary and the grammar, and raise all their errors at once.

    An utterance that has an unknown word is added to `failures`.
    """
    units = config.effective_units
    user_dictionary = read_pronunciations(Path(config.dictionary)) if config.dictionary else {}
    pauses = PAUSES | {word for word, entries in user_dictionary.items() if not entries}
    has_phone_labels = units not in (Units.WORD, Units.LETTER) and not config.dictionary
    labelled, errors = collect_labels(corpus, pauses, phones=has_phone_labels)
    new_words: Dictionary = {}
    if guide:
        normaliser = TextNormaliser(guide.dictionary)
        labelled = [normalise_labels(item, normaliser)[0] for item in labelled]
    elif config.dictionary or units is Units.LETTER:
        labelled, added_entries = _spell_transcripts(labelled, user_dictionary, pauses, units)
        new_words = added_entries if config.dictionary else {}
        user_dictionary = convert_to_visemes(user_dictionary | added_entries, config.visemes)
    if not errors and not any(item.words for item in labelled):
        errors.append(f"{corpus.label_source or 'the corpus'}: the labels hold only silence")

    unknown = {}
    if guide:
        spellings = {word: e for word, e in remove_pauses(guide.dictionary).items() if e}
        vocabulary = Vocabulary(
            spellings, f"the dictionary of {guide.origin}", guide.untrained_phones
        )
        unknown = describe_unknown_words(labelled, vocabulary)
    elif config.dictionary:
        unknown = describe_unknown_words(
            labelled, Vocabulary(user_dictionary, str(config.dictionary))
        )
    usable = [item for item in labelled if item.utterance.id not in unknown]
    used_words = dict.fromkeys(word for item in usable for word in item.get_words())
    if not guide and (units is Units.WORD or has_phone_labels):
        spellings = {word: [Pronunciation((word,))] for word in used_words}
        vocabulary = Vocabulary(spellings, "the training labels")
    elif not guide:
        trained_phones = {phone for word in used_words for phone in user_dictionary[word][0].phones}
        spellings, untrained_phones = select_trained(user_dictionary, trained_phones)
        vocabulary = Vocabulary(
            spellings, str(config.dictionary or "the training labels"), untrained_phones
        )
    try:
        if used_words:
            graph = _build_graph(usable, vocabulary, config, pauses)
    except HtkavError as error:
        errors.append(str(error))
    if errors or not used_words:
        raise_all(errors + list(unknown.values())[:_MAX_LISTED_ERRORS])
    labelled = skip_unknown_words(labelled, unknown, failures)
    untrained_phones = {phone: list(words) for phone, words in vocabulary.untrained_phones.items()}
    if guide:
        graph = graph if config.grammar or config.lm else guide.graph
        return TrainingData(labelled, spellings, guide.units, graph, {}, untrained_phones, {})

    warn_of_untrained_phones(config.dictionary, untrained_phones)
    dictionary, model_units = _name_models(spellings)
    phone_counts = {} if units is Units.WORD else dict.fromkeys(model_units, 1)
    if units is Units.WORD and user_dictionary:
        phone_counts = {
            name: len(user_dictionary[word][0].phones) for name, word in model_units.items()
        }
    return TrainingData(
        labelled, dictionary, model_units, graph, phone_counts, untrained_phones, new_words
    )


def _count_word_states(
    data: TrainingData,
    lengths: Iterable[tuple[LabelledUtterance, int]],
    period: float,
    timed_ids: Collection[str],
) -> dict[str, int]:
    """Return the states of whole-word models, by their mean durations."""
    measured = defaultdict(list)
    estimated = defaultdict(list)
    for item, frame_count in lengths:
        for word, name in zip(item.words, data.expand_to_models(item), strict=True):
            if item.utterance.id in timed_ids:
                measured[name].append((word.end or 0) - (word.start or 0))
            estimated[name].append(_SPEECH_FRACTION * frame_count * period / len(item.words))
    state_duration = max(_STATE_DURATION, 1.5 * period)
    state_counts = {}
    for name in data.units:
        max_count = _MAX_STATE_COUNT if measured[name] else _MAX_UNTIMED_STATE_COUNT
        count = round(mean(measured[name] or estimated[name] or [0]) / state_duration)
        state_counts[name] = min(max(count, PHONE_STATE_COUNT), max_count)
    return state_counts


def count_states(
    data: TrainingData,
    lengths: Sequence[tuple[LabelledUtterance, int]],
    period: float,
    timed_ids: Collection[str],
) -> dict[str, int]:
    """Return the states of each model: by its phones, or else by its mean duration.

    Args:
        data: The lexicon.
        lengths: Each utterance with its number of frames. Models are shortened until every one
            has a frame for each of its states.
        period: The frame period, in 100 ns.
        timed_ids: The utterances whose label times fit their recordings.
    """
    if data.phone_counts:
        state_counts = {name: PHONE_STATE_COUNT * data.phone_counts[name] for name in data.units}
    else:
        state_counts = _count_word_states(data, lengths, period, timed_ids)
    for item, frame_count in lengths:
        names = data.expand_to_models(item)
        while (
            sum(state_counts[name] for name in names)
            > frame_count
            >= PHONE_STATE_COUNT * len(names)
        ):
            state_counts[max(names, key=state_counts.__getitem__)] -= 1
    return state_counts
