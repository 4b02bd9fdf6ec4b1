"""Merging the paths of a word lattice that have the same words."""

import math

from htkav.errors import HtkavError
from htkav.formats.lattice import MAX_NODES, Arc, Lattice, Node
from htkav.language.lattices.scoring import compute_depths, list_outgoing_arcs

_DECIMALS = 4  # Scores that agree to so many decimals are equal.

# Nodes of the input that one word sequence reaches, each with its score below the best of them.
_Subset = tuple[tuple[int, float], ...]


def _find_next_words(lattice: Lattice, last: int) -> list[dict[int, float]]:
    """Return for each node the best score to each word, or the end, through null nodes alone."""
    outgoing = list_outgoing_arcs(lattice)
    depths = compute_depths(lattice)
    next_words: list[dict[int, float]] = [{} for _ in outgoing]
    for node in sorted(range(len(depths)), key=depths.__getitem__, reverse=True):
        scores = next_words[node]
        for arc in outgoing[node]:
            is_skipped = lattice.nodes[arc.end].word is None and arc.end != last
            for end, score in (next_words[arc.end] if is_skipped else {arc.end: 0.0}).items():
                scores[end] = max(scores.get(end, -math.inf), arc.language + score)
    return next_words


def _reverse_arcs(lattice: Lattice) -> Lattice:
    return Lattice(lattice.nodes, [Arc(arc.end, arc.start, *arc[2:]) for arc in lattice.arcs])


def merge_paths(lattice: Lattice, *, backward: bool = False) -> Lattice:
    """Return a network with one path per word sequence, which has its best language model score.

    No node has two successors with the same word or, if `backward`, two such predecessors. Acoustic
    and pronunciation scores are dropped. A node has the time of one that it stands for.
    """
    if backward:
        return _reverse_arcs(merge_paths(_reverse_arcs(lattice)))
    first, last = lattice.find_terminals()
    next_words = _find_next_words(lattice, last)
    subsets: list[_Subset] = [((first, 0.0),)]
    indices = {subsets[0]: 0}
    arcs = []
    for start, subset in enumerate(subsets):
        # The end is kept apart from other nodes of its word, as a lattice has only one.
        successors: dict[tuple[str | None, bool], dict[int, float]] = {}
        for node, residual in subset:
            for end, score in next_words[node].items():
                scores = successors.setdefault((lattice.nodes[end].word, end == last), {})
                scores[end] = max(scores.get(end, -math.inf), residual + score)
        for scores in successors.values():
            best = max(scores.values())
            target = tuple(sorted((n, round(s - best, _DECIMALS)) for n, s in scores.items()))
            if indices.setdefault(target, len(subsets)) == len(subsets):
                subsets.append(target)
            arcs.append(Arc(start, indices[target], best, 0.0, 0.0))
        if len(subsets) > MAX_NODES:
            raise HtkavError(f"merges to over {MAX_NODES} nodes; prune it first", 8622)
    nodes: list[Node] = [lattice.nodes[subset[0][0]] for subset in subsets]
    return Lattice(nodes, arcs)
