"""Grapheme-to-phoneme conversion with a joint-sequence model (Bisani and Ney, 2008).

A graphone is a letter with the phones that it stands for. A Kneser-Ney n-gram model of graphones is
estimated from a dictionary, and searched for the best sequence that spells a new word.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, groupby

import numpy as np

from htkav.formats.ngrams.model import ROOT
from htkav.language.kneser_ney import END_WORD, START_WORD, estimate_kneser_ney
from htkav.language.letter_alignment import Entry, Phones, align_letters

_ORDER = 7
_BEAM_SIZE = 6
_BATCH_SIZE = 1000


class G2pModel:
    """Predicts pronunciations like those of `entries`, which are as `align_letters` takes them."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        names: dict[Entry, str] = {}
        sequences = [
            [names.get(pair) or names.setdefault(pair, str(len(names))) for pair in pairs]
            for pairs in align_letters(entries)
        ]
        self._model = estimate_kneser_ney(sequences, order=_ORDER)
        self._indices = {name: index for index, name in enumerate(self._model.words)}
        self._phones = {self._indices[name]: phones for (_, phones), name in names.items()}
        self._graphones: dict[str, list[int]] = defaultdict(list)
        for (letter, _), name in names.items():
            self._graphones[letter].append(self._indices[name])

    def _search(self, words: Sequence[str]) -> Iterator[tuple[str, Phones]]:
        """Run a beam search for each of `words`, which have one length."""
        owners = np.arange(len(words))  # The word of each hypothesis.
        scores = np.zeros(len(words))
        paths = np.zeros((len(words), 0), np.intp)
        _, histories = self._model.score_words(
            np.full(len(words), ROOT), np.full(len(words), self._indices[START_WORD])
        )
        steps = [
            [self._graphones[letter] for letter in letters] for letters in zip(*words, strict=True)
        ]
        for candidates in [*steps, [[self._indices[END_WORD]]] * len(words)]:
            choices = [candidates[owner] for owner in owners.tolist()]
            parents = np.arange(len(owners)).repeat(list(map(len, choices)))
            tokens = np.array([token for choice in choices for token in choice])
            step_scores, histories = self._model.score_words(histories[parents], tokens)
            scores = scores[parents] + step_scores
            owners = owners[parents]
            ranks = np.arange(len(owners)) - owners.searchsorted(owners)
            kept = np.lexsort([-scores, owners])[ranks < _BEAM_SIZE]
            paths = np.column_stack([paths[parents[kept]], tokens[kept]])
            histories = histories[kept]
            scores = scores[kept]
            owners = owners[kept]
        for owner, path in zip(owners.tolist()[::-1], paths.tolist()[::-1], strict=True):
            if phones := tuple(phone for token in path[:-1] for phone in self._phones[token]):
                yield words[owner], phones  # The best comes last.

    def predict_phones(self, words: Iterable[str]) -> dict[str, Phones]:
        """Return the phones of each of `words` that has only known letters, and is not silent."""
        spellable = sorted(
            (word for word in words if word and set(word) <= self._graphones.keys()), key=len
        )
        return {
            word: phones
            for _, group in groupby(spellable, len)
            for batch in batched(group, _BATCH_SIZE, strict=False)
            for word, phones in self._search(batch)
        }
