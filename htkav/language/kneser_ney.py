"""Estimating an interpolated modified Kneser-Ney language model (Chen and Goodman, 1998)."""

from collections.abc import Iterable, Sequence

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.formats.ngrams.model import IndexArray, NgramModel, NgramTable

START_WORD = "<s>"
END_WORD = "</s>"

_START_INDEX = 0
_END_INDEX = 1
_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)  # KenLM's, for counts of 0, 1, 2, and 3 or more.
_MIN_DISCOUNT = 0.05  # A smaller estimate leaves almost no probability for unseen n-grams.


def estimate_discounts(counts: IndexArray) -> FloatArray:
    """Return the discounts of the counts 0, 1, 2, and 3 or more, from the counts of `counts`.

    A small or artificial text gives no valid estimate, and gets fixed discounts.
    """
    frequencies = np.bincount(np.minimum(counts, 5), minlength=6)[1:5]
    if frequencies.all():
        ratio = frequencies[0] / (frequencies[0] + 2 * frequencies[1])
        values = np.arange(1, 4)
        discounts = values - (values + 1) * ratio * frequencies[1:] / frequencies[:-1]
        if (discounts >= _MIN_DISCOUNT).all():
            return np.concatenate([[0.0], discounts])
    return np.array(_FALLBACK_DISCOUNTS)


def estimate_kneser_ney(
    sentences: Iterable[Sequence[str]], vocabulary: Iterable[str] = (), *, order: int = 3
) -> NgramModel:
    """Estimate a model in which every word has a probability above zero after every history.

    Args:
        sentences: The training text, without sentence boundaries.
        vocabulary: Words to include beside those of `sentences`.
        order: The length of the longest n-grams.

    Returns:
        The model, whose first two words are `START_WORD` and `END_WORD`.
    """
    if order < 1:
        raise HtkavError(f"order={order} must be at least 1")
    boundaries = (START_WORD, END_WORD)
    text = [
        word
        for sentence in sentences
        for word in (START_WORD, *(w for w in sentence if w not in boundaries), END_WORD)
    ]
    if not text:
        raise HtkavError("a language model requires at least one sentence")
    words = [*boundaries, *sorted({*text, *vocabulary}.difference(boundaries))]
    indices = {word: index for index, word in enumerate(words)}
    tokens = np.array([indices[word] for word in text])

    # For each order: the distinct n-grams, and for each its count, its prefix and its suffix.
    ngrams = [np.arange(len(words), dtype=np.intc)[:, None]]
    counts = [np.bincount(tokens, minlength=len(words))]
    prefixes = [np.zeros(len(words), np.intp)]
    suffixes = [prefixes[0]]
    ngram_at = tokens  # The n-gram that starts at each position, or -1.
    for length in range(2, order + 1):
        starts = np.flatnonzero(ngram_at >= 0)
        starts = starts[tokens[starts + length - 2] != _END_INDEX]
        keys, first_rows, inverse, occurrences = np.unique(
            ngram_at[starts] * len(words) + tokens[starts + length - 1], True, True, True
        )
        prefix, last_word = np.divmod(keys, len(words))
        suffix = ngram_at[starts[first_rows] + 1]
        # Below the highest order, the count is that of distinct preceding words, if one can exist.
        is_initial = ngrams[-1][:, 0] == _START_INDEX
        counts[-1] = np.where(
            is_initial, counts[-1], np.bincount(suffix, minlength=len(is_initial))
        )
        ngrams.append(np.hstack([ngrams[-1][prefix], last_word[:, None].astype(np.intc)]))
        counts.append(occurrences)
        prefixes.append(prefix)
        suffixes.append(suffix)
        ngram_at = np.full(len(tokens), -1)
        ngram_at[starts] = inverse
    counts[0][_START_INDEX] = 0

    tables: list[NgramTable] = []
    probabilities = np.array([1 / (len(words) - 1)])
    for word_indices, count, prefix, suffix in zip(ngrams, counts, prefixes, suffixes, strict=True):
        discounts = estimate_discounts(count)[np.minimum(count, 3)]
        totals = np.bincount(prefix, count)[prefix]
        weights = np.bincount(prefix, discounts)[prefix] / totals
        probabilities = (count - discounts) / totals + weights * probabilities[suffix]
        if tables:
            tables[-1].back_offs[prefix] = np.log(weights)
        tables.append(NgramTable(word_indices, np.log(probabilities), np.zeros(len(count))))
    tables[0].log_probabilities[_START_INDEX] = -99 * np.log(10)
    return NgramModel(words, tables)
