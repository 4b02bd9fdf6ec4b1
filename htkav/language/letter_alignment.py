"""Aligning each letter of a dictionary's words with up to two of their phones, by EM."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from htkav.formats.models import FloatArray

MAX_PHONES_PER_LETTER = 2
_ITERATION_COUNT = 6
_INITIAL_WEIGHTS = (0.5, 1.0, 0.1)  # By the number of phones.
_MIN_WEIGHT = 1e-9

type Phones = tuple[str, ...]
type Entry = tuple[str, Phones]
type _Indices = NDArray[np.intp]


def _run_recursion(
    weights: Sequence[FloatArray], combine: Callable[[FloatArray, FloatArray], FloatArray]
) -> FloatArray:
    """Return the weight of each number of phones after each number of letters.

    Args:
        weights: Item k has the weight with which each letter stands for the k phones from each
            position: (letter_count, phone_count + 1 - k, entry_count).
        combine: The sum, or the maximum.
    """
    letter_count, *shape = weights[0].shape
    totals = np.zeros((letter_count + 1, *shape))
    totals[0, 0] = 1
    for index in range(letter_count):
        for count, values in enumerate(weights):
            arriving = totals[index, : values.shape[1]] * values[index]
            totals[index + 1, count:] = combine(totals[index + 1, count:], arriving)
    return totals


class _Group:
    """The entries that have one number of letters and one of phones.

    Args:
        letters: Their letters' indices, of shape (letter_count, entry_count).
        outputs: Item k has the index of the k phones from each position: (position, entry_count).
    """

    def __init__(self, letters: _Indices, outputs: Sequence[_Indices]) -> None:
        self._cells = [(letters[:, None], indices) for indices in outputs]

    def accumulate_counts(self, table: FloatArray, counts: FloatArray) -> None:
        weights = [table[cells] for cells in self._cells]
        forward = _run_recursion(weights, np.add)
        backward = _run_recursion([values[::-1, ::-1] for values in weights], np.add)[::-1, ::-1]
        forward /= np.maximum(forward[-1, -1], np.finfo(float).tiny)
        for count, ((letters, outputs), values) in enumerate(
            zip(self._cells, weights, strict=True)
        ):
            posteriors = forward[:-1, : values.shape[1]] * values * backward[1:, count:]
            indices = letters * counts.shape[1] + outputs
            np.add.at(counts.reshape(-1), indices.ravel(), posteriors.ravel())

    def find_boundaries(self, table: FloatArray) -> Iterator[list[int]]:
        """Yield, for each entry, the number of phones before each letter and after the last."""
        weights = [table[cells] for cells in self._cells]
        totals = _run_recursion(weights, np.maximum)
        entries = np.arange(totals.shape[2])
        boundaries = np.full((len(totals), len(entries)), totals.shape[1] - 1)
        for index in reversed(range(len(totals) - 1)):
            scores = np.full((len(weights), len(entries)), -1.0)
            for count, values in enumerate(weights):
                valid = np.flatnonzero(boundaries[index + 1] >= count)
                cells = index, boundaries[index + 1, valid] - count, valid
                scores[count, valid] = totals[cells] * values[cells]
            boundaries[index] = boundaries[index + 1] - scores.argmax(axis=0)
        return iter(boundaries.T.tolist())


def align_letters(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Return each letter of each of `entries` with its phones, in no particular order of entries.

    An entry is a word and its phones, of which it has at most `MAX_PHONES_PER_LETTER` a letter.
    """
    letter_indices = {c: i for i, c in enumerate(sorted({c for word, _ in entries for c in word}))}
    output_indices: dict[Phones, int] = {}
    grouped: dict[tuple[int, int], list[Entry]] = defaultdict(list)
    for word, phones in entries:
        grouped[len(word), len(phones)].append((word, phones))

    def index_outputs(members: Sequence[Entry], count: int) -> _Indices:
        rows = [
            [
                output_indices.setdefault(phones[start : start + count], len(output_indices))
                for start in range(len(phones) + 1 - count)
            ]
            for _, phones in members
        ]
        return np.array(rows, np.intp).T

    groups = [
        _Group(
            np.array([[letter_indices[letter] for letter in word] for word, _ in members]).T,
            [index_outputs(members, count) for count in range(MAX_PHONES_PER_LETTER + 1)],
        )
        for members in grouped.values()
    ]
    initial_weights = [_INITIAL_WEIGHTS[len(phones)] for phones in output_indices]
    table = np.tile(initial_weights, (len(letter_indices), 1))
    for _ in range(_ITERATION_COUNT):
        counts = np.full(table.shape, _MIN_WEIGHT)
        for group in groups:
            group.accumulate_counts(table, counts)
        table = counts / counts.sum(axis=1, keepdims=True)
    return [
        [(letter, phones[a:b]) for letter, (a, b) in zip(word, pairwise(bounds), strict=True)]
        for group, members in zip(groups, grouped.values(), strict=True)
        for (word, phones), bounds in zip(members, group.find_boundaries(table), strict=True)
    ]
