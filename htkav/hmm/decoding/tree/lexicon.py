"""A dictionary's pronunciations, each with the pauses that may follow it."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.formats.dictionary import Dictionary, Pronunciation
from htkav.hmm.topology import IntArray

SILENCE = "sil"
SHORT_PAUSE = "sp"


class Pause(IntEnum):
    """What follows the last phone of a word."""

    NONE = 0
    SHORT = 1
    SILENCE = 2
    SENTENCE_END = 3


_PAUSES = {SHORT_PAUSE: Pause.SHORT, SILENCE: Pause.SILENCE}


class Lexicon(NamedTuple):
    """One row per pronunciation. The matrices have one column per `Pause`.

    Attributes:
        word: The word.
        output: Its output symbol.
        variant: The number of its line among the word's in the dictionary, or 0 if there is none.
        probability: The probability on that line, or 0.
    """

    word: NDArray[np.str_]
    output: NDArray[np.str_]
    variant: IntArray
    probability: NDArray[np.float32]

    def select_rows(self, rows: NDArray[np.intp]) -> Lexicon:
        """Return the pronunciations `rows`."""
        return Lexicon(*(column[rows] for column in self))  # type: ignore[arg-type]


def _group_variants(
    word: str, entries: list[Pronunciation], *, has_short_pause: bool
) -> dict[tuple[str, ...], list[int]]:
    """Return the variant number of each `Pause` for each distinct sequence of spoken phones."""
    groups: dict[tuple[str, ...], list[int]] = {}
    for variant, (phones, _, probability) in enumerate(entries, 1):
        if not phones or phones == (SHORT_PAUSE,):
            raise HtkavError(f'the word "{word}" has a pronunciation without phones', 8230)
        pause = _PAUSES.get(phones[-1], Pause.NONE) if len(phones) > 1 else Pause.NONE
        variants = groups.setdefault(phones[:-1] if pause else phones, [0] * len(Pause))
        if not variants[pause] or probability > entries[variants[pause] - 1].probability:
            variants[pause] = variant
    for variants in groups.values():
        bare, short, silence, _ = variants
        variants[Pause.SENTENCE_END] = bare or short or silence
        if not (short or silence):
            variants[Pause.SILENCE] = bare
            if has_short_pause:
                variants[Pause.SHORT] = bare
                variants[Pause.NONE] = 0
    return groups


def build_lexicon(
    dictionary: Dictionary, words: Iterable[str], *, has_short_pause: bool
) -> tuple[Lexicon, list[tuple[str, ...]]]:
    """Merge the pronunciations of each of `words` that differ only in a final sp or sil.

    A pronunciation that has no such variants is followed by sp or by sil.

    Returns:
        The lexicon, and the phones of each of its rows.
    """
    row_words = []
    outputs = []
    spellings = []
    variant_rows = []
    probability_rows = []
    for word in words:
        entries = dictionary[word]
        probabilities = [0.0, *(entry.probability for entry in entries)]
        groups = _group_variants(word, entries, has_short_pause=has_short_pause)
        for phones, variants in groups.items():
            output = entries[variants[Pause.SENTENCE_END] - 1].output
            row_words.append(word)
            outputs.append(word if output is None else output)
            spellings.append(phones)
            variant_rows.append(variants)
            probability_rows.append([probabilities[variant] for variant in variants])
    lexicon = Lexicon(
        np.array(row_words),
        np.array(outputs),
        np.array(variant_rows, np.intc),
        np.array(probability_rows, np.float32),
    )
    return lexicon, spellings
