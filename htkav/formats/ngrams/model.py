"""A back-off n-gram language model, as a trie in flat arrays."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray

IndexArray = NDArray[np.intp]

ROOT = 0  # The entry of the empty history.


class NgramTable(NamedTuple):
    """The n-grams of one order: word indices of shape (count, order), and natural logarithms."""

    word_indices: NDArray[np.intc]
    log_probabilities: FloatArray
    back_offs: FloatArray


class NgramModel:
    """One entry per n-gram, sorted by order, then by context and word. Entry 0 is `ROOT`.

    Args:
        words: The vocabulary.
        tables: The n-grams of each order from 1, in any row order. Of equal n-grams, the last is
            kept. The first n - 1 words of each must be an n-gram too.

    Attributes:
        context: For each entry, the entry of all its words but the last.
        word: Its last word.
        log_probability: The natural log probability of `word` after `context`.
        back_off: Its natural log back-off weight, when it is the history.
        order_offsets: The entries of order n are `order_offsets[n]:order_offsets[n + 1]`.
    """

    def __init__(self, words: Sequence[str], tables: Sequence[NgramTable]) -> None:
        self.words = list(words)
        self.order = len(tables)
        self.order_offsets = [0, 1]
        self._keys = np.array([-1])  # context * len(words) + word, which ascends.
        log_probabilities = [np.zeros(1)]
        back_offs = [np.zeros(1)]
        for table in tables:
            keys = self._find_contexts(table) * len(words) + table.word_indices[:, -1]
            rows = np.argsort(keys, kind="stable")
            rows = rows[np.diff(keys[rows], append=-1) != 0]
            self._keys = np.concatenate([self._keys, keys[rows]])
            log_probabilities.append(table.log_probabilities[rows])
            back_offs.append(table.back_offs[rows])
            self.order_offsets.append(len(self._keys))
        self.context, self.word = np.divmod(self._keys, len(words))
        self.context[ROOT] = ROOT
        self.log_probability = np.concatenate(log_probabilities)
        self.back_off = np.concatenate(back_offs)
        self.back_off[self.get_entries(self.order)] = 0

    def _find_contexts(self, table: NgramTable) -> IndexArray:
        contexts = np.full(len(table.word_indices), ROOT)
        for column in table.word_indices.T[:-1]:
            contexts = self.find_entries(contexts, column)
            if (contexts < 0).any():
                words = [self.words[index] for index in table.word_indices[contexts.argmin()]]
                raise HtkavError(
                    f'the {len(words)}-gram "{" ".join(words)}" has no {len(words) - 1}-gram '
                    f'"{" ".join(words[:-1])}" as its history',
                    8150,
                )
        return contexts

    def get_entries(self, order: int) -> slice:
        """Return the range of the entries of one `order`."""
        return slice(*self.order_offsets[order : order + 2])

    def find_entries(self, contexts: IndexArray, words: NDArray[np.integer]) -> IndexArray:
        """Return the entry of each pair of a context and a word, or -1 if there is none."""
        keys = contexts * len(self.words) + words
        entries = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[entries] == keys, entries, -1)

    def _find_longest_matches(
        self, histories: IndexArray, words: NDArray[np.integer], suffixes: IndexArray
    ) -> tuple[IndexArray, FloatArray]:
        """Back off until each word follows its history. Return the entries and summed weights."""
        entries = self.find_entries(histories, words)
        weights = np.zeros(len(entries))
        if len(rows := np.flatnonzero((entries < 0) & (histories != ROOT))):
            shorter = suffixes[histories[rows]]
            entries[rows], weights[rows] = self._find_longest_matches(
                shorter, words[rows], suffixes
            )
            weights[rows] += self.back_off[histories[rows]]
        return entries, weights

    @cached_property
    def _suffixes(self) -> IndexArray:
        """For each entry, its longest proper suffix that is an entry."""
        suffixes = np.full(len(self._keys), ROOT)
        for order in range(2, self.order + 1):
            entries = self.get_entries(order)
            histories = suffixes[self.context[entries]]
            suffixes[entries], _ = self._find_longest_matches(
                histories, self.word[entries], suffixes
            )
        return suffixes

    @cached_property
    def next_history(self) -> IndexArray:
        """For each entry, its longest suffix that affects the probability of the next word."""
        is_history = self.back_off != 0
        is_history[self.context] = True
        histories = np.arange(len(is_history))
        for order in range(1, self.order + 1):
            entries = self.get_entries(order)
            shorter = histories[self._suffixes[entries]]
            histories[entries] = np.where(is_history[entries], histories[entries], shorter)
        return histories

    def get_shorter_histories(self, histories: IndexArray) -> IndexArray:
        """Return the history that each of `histories` backs off to."""
        return self.next_history[self._suffixes[histories]]

    def score_words(
        self, histories: IndexArray, words: NDArray[np.integer]
    ) -> tuple[FloatArray, IndexArray]:
        """Return the log probability of each word after its history, and the new histories."""
        entries, weights = self._find_longest_matches(histories, words, self._suffixes)
        return weights + self.log_probability[entries], self.next_history[entries]

    def list_tables(self) -> list[NgramTable]:
        """Return the sorted n-grams of each order."""
        tables = []
        word_indices = np.empty((1, 0), np.intc)
        for order in range(1, self.order + 1):
            entries = self.get_entries(order)
            prefixes = word_indices[self.context[entries] - self.order_offsets[order - 1]]
            word_indices = np.hstack([prefixes, self.word[entries, None].astype(np.intc)])
            tables.append(
                NgramTable(word_indices, self.log_probability[entries], self.back_off[entries])
            )
        return tables

    def rename_words(self, names: Sequence[str | None]) -> NgramModel:
        """Return the model with a new name for each word, without the n-grams of those with None.

        Probabilities are not renormalised.
        """
        indices = {name: index for index, name in enumerate(dict.fromkeys(filter(None, names)))}
        new_indices = np.array([indices[name] if name else -1 for name in names], np.intc)
        tables = []
        for word_indices, log_probabilities, back_offs in self.list_tables():
            renamed = new_indices[word_indices]
            is_kept = (renamed >= 0).all(axis=1)
            tables.append(
                NgramTable(renamed[is_kept], log_probabilities[is_kept], back_offs[is_kept])
            )
        return NgramModel(list(indices), tables)
