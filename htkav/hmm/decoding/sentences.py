"""Scoring frames against given word sequences, with one model per word."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from htkav.formats.dictionary import Pronunciation
from htkav.formats.lattice import Lattice, create_linear_lattice
from htkav.formats.models import Hmm, ModelSet
from htkav.formats.parameters import Features
from htkav.hmm.decoding.contexts import ContextExpander, ExpansionConfig
from htkav.hmm.decoding.expand import Scales, expand_network
from htkav.hmm.decoding.network import Detail, Network
from htkav.hmm.decoding.pieces import PieceFactory
from htkav.hmm.decoding.search import SearchPath, search_network
from htkav.hmm.packed import PackedModels


class WordModels:
    """Whole-word models. Each model's name is its word."""

    def __init__(self, hmms: Iterable[Hmm]) -> None:
        self.hmms = {hmm.name: hmm for hmm in hmms}
        streams = next(iter(self.hmms.values())).states[0].streams
        widths = tuple(
            len(mixture.get_active_components()[0][1].mean.values) for mixture in streams
        )
        self._packed = PackedModels(
            ModelSet(None, widths, "", {("h", name): hmm for name, hmm in self.hmms.items()})
        )
        self._dictionary = {name: [Pronunciation((name,))] for name in self.hmms}
        contexts = ContextExpander(self.hmms, self._dictionary, ExpansionConfig(allow=False))
        self._pieces = PieceFactory(contexts)
        self._get_linear_network = lru_cache(256)(
            lambda words, detail: self.build_network(create_linear_lattice(list(words)), detail)
        )

    def build_network(self, lattice: Lattice, detail: Detail = Detail.WORDS) -> Network:
        """Expand a word network into a recognition network of these models."""
        graph = expand_network(lattice, self._dictionary, self._pieces, Scales())
        return Network(self._packed, graph, detail)

    def find_best_path(
        self, words: Sequence[str], frames: Features, detail: Detail = Detail.WORDS
    ) -> SearchPath | None:
        """Force-align `frames` (T, D) with `words`. Return None if there are too few frames."""
        result = search_network(self._get_linear_network(tuple(words), detail), frames)
        return result.find_best_paths()[0] if result else None

    def score(self, words: Sequence[str], frames: Features) -> float:
        """Return the best path's log likelihood per frame (Lucey 9.3), or -inf without a path."""
        path = self.find_best_path(words, frames)
        return path.score / len(frames) if path else -np.inf
