"""The best paths of a word lattice, under any scales, and pruning by their scores."""

import heapq
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.lattice import Arc, Lattice
from htkav.formats.models import FloatArray
from htkav.formats.ngrams.model import IndexArray

_TOLERANCE = 1e-6  # Sums of the same scores in another order differ by less.


class LatticeScales(NamedTuple):
    """How the scores of an arc combine. An arc into a null node has no word penalty.

    A `pronunciation_scale` of None is `lm_scale`.
    """

    lm_scale: float = 1.0
    word_penalty: float = 0.0
    acoustic_scale: float = 1.0
    pronunciation_scale: float | None = None


_Scales = LatticeScales | Sequence[float]


def list_outgoing_arcs(lattice: Lattice) -> list[list[Arc]]:
    """Return the arcs that leave each node."""
    outgoing: list[list[Arc]] = [[] for _ in lattice.nodes]
    for arc in lattice.arcs:
        outgoing[arc.start].append(arc)
    return outgoing


def compute_depths(lattice: Lattice) -> list[int]:
    """Return the length of the longest path to each node. A cycle is an error."""
    outgoing = list_outgoing_arcs(lattice)
    in_degrees = np.bincount([arc.end for arc in lattice.arcs], minlength=len(outgoing)).tolist()
    depths = [0] * len(outgoing)
    queue = [node for node, in_degree in enumerate(in_degrees) if not in_degree]
    for node in queue:
        for arc in outgoing[node]:
            in_degrees[arc.end] -= 1
            if not in_degrees[arc.end]:
                depths[arc.end] = depths[node] + 1
                queue.append(arc.end)
    if len(queue) < len(outgoing):
        raise HtkavError("has a cycle, so it is a network and not a word lattice", 8622)
    return depths


def compute_arc_scores(lattice: Lattice, scales: Sequence[_Scales]) -> FloatArray:
    """Return the total scores of shape (arc_count, len(scales)), by each of `LatticeScales`."""
    terms = [
        (language, lattice.nodes[end].word is not None, acoustic or 0.0, pronunciation or 0.0)
        for _, end, language, acoustic, pronunciation, _ in lattice.arcs
    ]
    weights = np.array([LatticeScales(*values) for values in scales], float).reshape(-1, 4)
    weights[:, 3] = np.where(np.isnan(weights[:, 3]), weights[:, 0], weights[:, 3])
    return np.array(terms, float).reshape(-1, 4) @ weights.T


def _run_viterbi(
    lattice: Lattice, arc_scores: FloatArray, *, backward: bool = False
) -> tuple[FloatArray, IndexArray]:
    """Return each node's best score from the start, or to the end, and the arc that gives it."""
    sources, targets = np.array([arc[:2] for arc in lattice.arcs], np.intp).reshape(-1, 2).T
    depths = np.array(compute_depths(lattice))
    if backward:
        sources, targets = targets, sources
        depths = -depths
    order = np.lexsort([targets, depths[targets]])
    scores = np.zeros((len(depths), arc_scores.shape[1]))
    best_arcs = np.full(scores.shape, -1)
    bounds = np.flatnonzero(np.diff(depths[targets[order]], prepend=np.inf, append=np.inf))
    for first, last in pairwise(bounds):
        arcs = order[first:last]
        offsets = np.flatnonzero(np.diff(targets[arcs], prepend=-1))
        nodes = targets[arcs[offsets]]
        totals = scores[sources[arcs]] + arc_scores[arcs]
        scores[nodes] = np.maximum.reduceat(totals, offsets)
        candidates = np.where(totals == scores[targets[arcs]], arcs[:, None], len(order))
        best_arcs[nodes] = np.minimum.reduceat(candidates, offsets)
    return scores, best_arcs


def find_best_arcs(lattice: Lattice, arc_scores: FloatArray) -> list[list[int]]:
    """Return the indices of the arcs of the best path, for each column of `arc_scores`."""
    _, last = lattice.find_terminals()
    paths = []
    for best_arcs in _run_viterbi(lattice, arc_scores)[1].T:
        path = []
        node = last
        while (index := int(best_arcs[node])) >= 0:
            path.append(index)
            node = lattice.arcs[index].start
        paths.append(path[::-1])
    return paths


def find_best_paths(lattice: Lattice, scales: Sequence[_Scales]) -> list[list[str]]:
    """Rescore a lattice with many scales in one pass.

    Args:
        lattice: A word lattice with unscaled scores, as a decoder writes it.
        scales: Pairs of a language model scale and a word penalty, or `LatticeScales`.

    Returns:
        The words of the best path under each of `scales`.
    """
    first, _ = lattice.find_terminals()
    paths = find_best_arcs(lattice, compute_arc_scores(lattice, scales))
    node_paths = ([first, *(lattice.arcs[index].end for index in path)] for path in paths)
    return [[word for node in path if (word := lattice.nodes[node].word)] for path in node_paths]


def find_best_sentences(lattice: Lattice, scales: _Scales, count: int) -> list[list[str]]:
    """Return up to `count` distinct word sequences, best first, by A* search."""
    first, last = lattice.find_terminals()
    arc_scores = compute_arc_scores(lattice, [scales])
    remainders = _run_viterbi(lattice, arc_scores, backward=True)[0][:, 0].tolist()
    losses: list[list[tuple[float, int]]] = [[] for _ in lattice.nodes]
    for (start, end, *_), score in zip(lattice.arcs, arc_scores[:, 0].tolist(), strict=True):
        losses[start].append((remainders[start] - score - remainders[end], end))
    heap: list[tuple[float, int, tuple[str, ...]]] = [(0.0, first, ())]
    visited = set()
    sentences: list[list[str]] = []
    while heap and len(sentences) < count:
        loss, node, words = heapq.heappop(heap)
        if (node, words) in visited:
            continue
        visited.add((node, words))
        words = (*words, word) if (word := lattice.nodes[node].word) else words
        if node == last:
            sentences.append(list(words))
        for arc_loss, end in losses[node]:
            heapq.heappush(heap, (loss + arc_loss, end, words))
    return sentences


def prune_lattice(
    lattice: Lattice, scales: _Scales, beam: float, max_arc_count: float = math.inf
) -> Lattice:
    """Keep the paths within `beam` of the best, which narrows to leave about `max_arc_count`."""
    if not lattice.arcs:
        return lattice
    arc_scores = compute_arc_scores(lattice, [scales])
    forward, _ = _run_viterbi(lattice, arc_scores)
    backward, _ = _run_viterbi(lattice, arc_scores, backward=True)
    starts, ends = np.array([arc[:2] for arc in lattice.arcs]).T
    totals = (forward[starts] + arc_scores + backward[ends])[:, 0]
    losses = totals.max() - totals
    if max_arc_count < len(losses):
        beam = min(beam, np.sort(losses)[max(int(max_arc_count) - 1, 0)])
    is_kept = losses <= beam + _TOLERANCE
    nodes = np.union1d(starts[is_kept], ends[is_kept]).tolist()
    indices = {node: index for index, node in enumerate(nodes)}
    arcs = (lattice.arcs[index] for index in np.flatnonzero(is_kept).tolist())
    return Lattice(
        [lattice.nodes[node] for node in nodes],
        [arc._replace(start=indices[arc.start], end=indices[arc.end]) for arc in arcs],
    )
