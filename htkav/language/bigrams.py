"""Estimating bigrams from transcriptions, as HLStats does."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from htkav.formats.bigram import BackOffBigram, MatrixBigram
from htkav.utils.files import encode_text


def _compute_log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


class BigramCounts:
    """Unigram counts (`seen`) and bigram counts (`successor_counts`).

    Args:
        sentences: The training sentences.
        vocabulary: The words of the model. Bigrams with other words are not counted.
        start_word: Sentence start symbol, prepended to each sentence.
        end_word: Sentence end symbol, appended to each sentence.
    """

    def __init__(
        self,
        sentences: Iterable[Sequence[str]],
        vocabulary: Iterable[str],
        start_word: str,
        end_word: str,
    ) -> None:
        boundaries = {start_word, end_word}
        self.words = [start_word, *sorted(set(vocabulary) - boundaries, key=encode_text), end_word]
        self.unigram_counts: Counter[str] = Counter()
        self.successor_counts: dict[str, Counter[str]] = {word: Counter() for word in self.words}
        pair_counts: Counter[tuple[str, str]] = Counter()
        for sentence in sentences:
            padded = [start_word, *(word for word in sentence if word not in boundaries), end_word]
            self.unigram_counts.update(padded)
            pair_counts.update(pairwise(padded))
        for (word, successor), count in pair_counts.items():
            if word in self.successor_counts and successor in self.successor_counts:
                self.successor_counts[word][successor] = count

    def estimate_back_off(
        self, *, threshold: int = 0, discount: float = 0.5, min_count: float = 1.0
    ) -> BackOffBigram:
        """Estimate a back-off bigram with absolute discounting.

        Args:
            threshold: Bigrams with a count of at most this back off to the unigram.
            discount: Subtracted from the count of each other bigram.
            min_count: Floor of the unigram counts.

        Returns:
            The model, with natural log probabilities.
        """
        unigram_counts = {word: max(self.unigram_counts[word], min_count) for word in self.words}
        unigram_counts[self.words[0]] = 0
        total = sum(unigram_counts.values())
        indices = {word: index for index, word in enumerate(self.words)}
        unigrams = {word: _compute_log(count / total) for word, count in unigram_counts.items()}
        model = BackOffBigram(unigrams, {}, {})
        for word, counts in self.successor_counts.items():
            successors = [successor for successor, count in counts.items() if count > threshold]
            successors.sort(key=indices.__getitem__)
            probabilities = {
                successor: (counts[successor] - discount) / self.unigram_counts[word]
                for successor in successors
            }
            for successor, probability in probabilities.items():
                model.pairs[word, successor] = _compute_log(probability)
            if successors:
                unigram_mass = 1 - sum(map(unigram_counts.__getitem__, successors)) / total
                back_off_mass = 1 - sum(probabilities.values())
                weight = back_off_mass / unigram_mass if unigram_mass > 1e-12 else 0.0
                model.back_offs[word] = _compute_log(weight)
        return model

    def estimate_matrix(self, *, floor: float = 0.0) -> MatrixBigram:
        """Return relative frequencies floored at `floor`. An unseen word has a uniform row."""
        rows = {}
        for word, successors in self.successor_counts.items():
            counts = [successors[successor] if successors else 1 for successor in self.words[1:]]
            min_count = floor * sum(counts)
            above_floor = [count for count in counts if count > min_count]
            scale = (1 - floor * (len(counts) - len(above_floor))) / (sum(above_floor) or 1)
            rows[word] = [0.0, *(count * scale if count > min_count else floor for count in counts)]
        return rows
