"""Applying an n-gram language model to a word lattice."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from htkav.errors import HtkavError, format_list
from htkav.formats.lattice import MAX_LINKS, Arc, Lattice
from htkav.formats.ngrams.model import ROOT, NgramModel
from htkav.language.lattices.scoring import compute_depths

_UNKNOWN_WORDS = ("<unk>", "<UNK>", "!!UNK")


class LatticeExpander:
    """Replaces the language model scores of lattices by those of `model`.

    Args:
        model: The language model. A word that it lacks is scored as its unknown word.
        start_word: The word of `model` that starts a sentence.
        synonyms: The word of `model` for each word that a lattice spells differently.
    """

    def __init__(self, model: NgramModel, start_word: str, synonyms: Mapping[str, str]) -> None:
        self._model = model
        indices = {word: index for index, word in enumerate(model.words)}
        for word in (start_word, *synonyms.values()):
            if word not in indices:
                raise HtkavError(f'lacks the sentence boundary "{word}"', 8150)
        self._indices = indices | {word: indices[name] for word, name in synonyms.items()}
        self._unknown_index = next((indices[w] for w in _UNKNOWN_WORDS if w in indices), None)
        self._start_index = indices[start_word]
        _, histories = model.score_words(np.array([ROOT]), np.array([self._start_index]))
        self._start_history = int(histories[0])

    def _list_node_words(self, lattice: Lattice) -> list[int]:
        """Return the model's index of each node's word, or -1 if the word has no score."""
        unknown = [word for word in lattice.get_words() if word not in self._indices]
        if unknown and self._unknown_index is None:
            raise HtkavError(f"the language model lacks <unk> and {format_list(unknown)}", 8150)
        indices = [self._indices.get(word or "", self._unknown_index) for word, *_ in lattice.nodes]
        return [
            -1 if node.word is None or index is None or index == self._start_index else index
            for node, index in zip(lattice.nodes, indices, strict=True)
        ]

    def expand_lattice(self, lattice: Lattice) -> Lattice:
        """Return `lattice` with a copy of each node for each history that reaches it."""
        first, last = lattice.find_terminals()
        depths = compute_depths(lattice)
        node_words = np.array(self._list_node_words(lattice))
        arcs_by_depth = defaultdict(list)
        for arc in lattice.arcs:
            arcs_by_depth[depths[arc.start]].append(arc)
        nodes = [lattice.nodes[first]]
        copies: list[dict[int, int]] = [{} for _ in lattice.nodes]  # New indices by history.
        copies[first][self._start_history] = 0
        arcs: list[Arc] = []
        for _, level_arcs in sorted(arcs_by_depth.items()):
            steps = [(arc, *copy) for arc in level_arcs for copy in copies[arc.start].items()]
            if len(arcs) + len(steps) > MAX_LINKS:
                raise HtkavError(f"expands to over {MAX_LINKS} arcs; prune it first", 8622)
            histories = np.array([history for _, history, _ in steps])
            words = node_words[[arc.end for arc, *_ in steps]]
            scores = np.zeros(len(steps))
            is_word = words >= 0
            scores[is_word], histories[is_word] = self._model.score_words(
                histories[is_word], words[is_word]
            )
            for (arc, _, start), score, history in zip(
                steps, scores.tolist(), histories.tolist(), strict=True
            ):
                end = copies[arc.end].setdefault(ROOT if arc.end == last else history, len(nodes))
                if end == len(nodes):
                    nodes.append(lattice.nodes[arc.end])
                arcs.append(Arc(start, end, score, *arc[3:]))
        return Lattice(nodes, arcs)
