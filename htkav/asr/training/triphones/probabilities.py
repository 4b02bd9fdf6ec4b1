"""The probabilities of pronunciations, and of silence after each (Chen and others, 2015)."""

from collections import Counter
from collections.abc import Iterable, Sequence

from htkav.asr.cross_word import add_positions
from htkav.asr.training.triphones.contexts import iterate_words
from htkav.corpus.lexicon import SHORT_PAUSE, SILENCE, add_pauses
from htkav.formats.dictionary import Dictionary
from htkav.steps.alignment import StateSegment

_SILENCE_PRIOR_COUNT = 2  # Occurrences at the overall rate of silence that each word also gets.
_MIN_PROBABILITY = 1e-4  # A dictionary has six decimals.


def estimate_dictionary(
    dictionary: Dictionary,
    sentences: Iterable[tuple[Sequence[str], Sequence[StateSegment]]],
    *,
    has_positions: bool = True,
) -> Dictionary:
    """Return the dictionary for HVite: each pronunciation with a short pause, and with silence.

    Args:
        dictionary: Pronunciations in monophones. Their probabilities serve as prior counts.
        sentences: The words and the alignment of each utterance. Without any, silence is as
            probable as its absence.
        has_positions: Whether the phones get their position in the word.

    Returns:
        Each entry's probability is that of its pause, times that of its pronunciation relative to
        the word's most frequent one.
    """
    counts: Counter[tuple[str, tuple[str, ...]]] = Counter()
    inner_counts = counts.copy()  # The silence after the last word says nothing about that word.
    silence_counts = counts.copy()
    for words, segments in sentences:
        spoken = [
            (phones, has_silence) for phones, has_silence in iterate_words(segments) if phones
        ]
        for number, (word, (phones, has_silence)) in enumerate(zip(words, spoken, strict=True), 1):
            key = word, phones
            counts[key] += 1
            if number < len(words):
                inner_counts[key] += 1
                silence_counts[key] += has_silence
    prior_count = _SILENCE_PRIOR_COUNT * (silence_counts.total() + 1) / (inner_counts.total() + 2)
    estimated: Dictionary = {}
    for word, entries in dictionary.items():
        weights = [counts[word, entry.phones] + entry.probability for entry in entries]
        estimated[word] = []
        for entry, weight in zip(entries, weights, strict=True):
            key = word, entry.phones
            silence = (silence_counts[key] + prior_count) / (
                inner_counts[key] + _SILENCE_PRIOR_COUNT
            )
            phones = add_positions(entry.phones) if has_positions else entry.phones
            estimated[word] += [
                entry._replace(
                    phones=(*phones, pause),
                    probability=max(probability * weight / max(weights), _MIN_PROBABILITY),
                )
                for pause, probability in ((SHORT_PAUSE, 1 - silence), (SILENCE, silence))
            ]
    return estimated | add_pauses({})
