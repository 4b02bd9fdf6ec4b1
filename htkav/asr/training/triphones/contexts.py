"""How triphones are named: with contexts within words, or across them too."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from htkav.asr import cross_word
from htkav.asr.pronunciations import WORD_INTERNAL_CONTEXTS
from htkav.corpus.lexicon import SHORT_PAUSE, SILENCE, add_pauses
from htkav.formats.dictionary import Dictionary
from htkav.formats.names import get_base_phone
from htkav.language.sequences import add_contexts
from htkav.steps.alignment import Lexicon, StateSegment, split_into_words

_POSITION_CLASSES = {
    "silence": [SILENCE],
    "word_end": ["*_E", "*_S", SILENCE],
    "word_start": ["*_B", "*_S", SILENCE],
}


def iterate_words(segments: Sequence[StateSegment]) -> Iterator[tuple[tuple[str, ...], bool]]:
    """Yield the monophones of each word of an alignment, and whether it ends in silence.

    Silence that belongs to no word is a word without phones.
    """
    for word in split_into_words(segments):
        names = [get_base_phone(segment.model) for segment in word if segment.starts_model]
        yield tuple(name for name in names if name not in (SILENCE, SHORT_PAUSE)), SILENCE in names


class WordInternalContexts:
    """Triphones that end at a word's boundaries. `dictionary` has monophones, and no pauses."""

    def __init__(self, dictionary: Dictionary) -> None:
        self._dictionary = {
            word: [
                entry._replace(phones=tuple(add_contexts(entry.phones, WORD_INTERNAL_CONTEXTS)))
                for entry in entries
            ]
            for word, entries in dictionary.items()
        }

    def get_isolated_name(self, phone: str) -> str:
        """Return the untied model of a word that is only `phone`."""
        return phone

    def list_observed(self, segments: Sequence[StateSegment]) -> list[str]:
        """Return the untied model of each phone of an alignment."""
        return [
            name
            for phones, _ in iterate_words(segments)
            for name in add_contexts(phones, WORD_INTERNAL_CONTEXTS)
        ]

    def list_required(self) -> dict[str, str]:
        """Return the untied model of each logical name that a decoder may ask for."""
        spellings = (entry.phones for entries in self._dictionary.values() for entry in entries)
        return {name: name for name in sorted(set().union(*spellings))}

    def list_phone_names(self, phones: Iterable[str]) -> dict[str, str]:
        """Return the monophone, among `phones`, of each name that the dictionary may have."""
        return {name: get_base_phone(name) for name in self.list_required()}

    def create_questions(self, classes: Mapping[str, list[str]]) -> Mapping[str, list[str]]:
        """Return the patterns of the contexts that each question asks for."""
        return classes

    def create_lexicon(self, physical_names: Mapping[str, str]) -> Lexicon:
        """Return the lexicon, given the physical model of each name of `list_required`."""
        hmm_list = {**physical_names, SILENCE: SILENCE, SHORT_PAUSE: SHORT_PAUSE}
        return Lexicon(add_pauses(self._dictionary), hmm_list, {})


class CrossWordContexts:
    """The same methods for cross-word triphones. `dictionary` has positions and pauses.

    The name of an untied model has no position in its centre, as HHEd grows one tree for each
    centre phone. The contexts tell it: a phone starts a word if the one before it ends a word.
    """

    def __init__(self, dictionary: Dictionary) -> None:
        self._dictionary = dictionary

    def get_isolated_name(self, phone: str) -> str:
        return f"{SILENCE}-{phone}+{SILENCE}"

    def list_observed(self, segments: Sequence[StateSegment]) -> list[str]:
        names = [SILENCE]
        for phones, has_silence in iterate_words(segments):
            names += cross_word.add_positions(phones) if phones else ()
            if has_silence:
                names.append(SILENCE)
        return [
            f"{left}-{cross_word.remove_position(phone)}+{right}"
            for left, phone, right in zip(names, names[1:], [*names[2:], SILENCE], strict=False)
            if phone != SILENCE
        ]

    def list_required(self) -> dict[str, str]:
        parts = {name: name.split("+") for name in cross_word.list_triphones(self._dictionary)}
        return {
            name: f"{cross_word.remove_position(head)}+{right}"
            for name, (head, right) in parts.items()
        }

    def list_phone_names(self, phones: Iterable[str]) -> dict[str, str]:
        suffixes = "", *cross_word.POSITION_SUFFIXES
        return {phone + suffix: phone for phone in phones for suffix in suffixes}

    def create_questions(self, classes: Mapping[str, list[str]]) -> Mapping[str, list[str]]:
        patterns = {key: [f"{name}_?" for name in names] for key, names in classes.items()}
        return patterns | _POSITION_CLASSES

    def create_lexicon(self, physical_names: Mapping[str, str]) -> Lexicon:
        hmm_list = cross_word.create_hmm_list(physical_names)
        return Lexicon(self._dictionary, hmm_list, cross_word.CROSS_WORD_EXPANSION)


Contexts = WordInternalContexts | CrossWordContexts
