"""Word networks from word lists and bigrams."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from htkav.errors import HtkavError
from htkav.formats.bigram import BackOffBigram, MatrixBigram
from htkav.formats.lattice import LOG_ZERO, Arc, Lattice, Node


def build_word_loop(
    words: Sequence[str], first: str | None = None, last: str | None = None
) -> Lattice:
    """Build a loop over equiprobable `words`, between the optional words `first` and `last`."""
    nodes = [Node(first), Node(), *map(Node, words), Node(), Node(last)]
    loop_end = len(nodes) - 2
    arcs = [Arc(0, 1), Arc(loop_end, 1)]
    arcs += [Arc(1, index, -math.log(len(words))) for index in range(2, loop_end)]
    return Lattice(
        nodes,
        [
            *arcs,
            *(Arc(index, loop_end) for index in range(2, loop_end)),
            Arc(loop_end, loop_end + 1),
        ],
    )


def _assign_node_indices(
    words: Collection[str], first: str, last: str, offset: int
) -> dict[str, int]:
    for word in (first, last):
        if word not in words:
            raise HtkavError(f'the bigram does not contain the sentence boundary "{word}"', 3030)
    return {word: index for index, word in enumerate(words, offset)}


def build_back_off_network(model: BackOffBigram, first: str, last: str) -> Lattice:
    """Build a network with an arc per explicit bigram, and one back-off node for the rest."""
    node_indices = _assign_node_indices(model.unigrams, first, last, 1)
    arcs = []
    for word, index in node_indices.items():
        if word != first:
            arcs.append(Arc(0, index, model.unigrams[word]))
        if word != last:
            arcs.append(Arc(index, 0, model.back_offs.get(word, 0.0)))
    arcs += [
        Arc(node_indices[word], node_indices[successor], log_probability)
        for (word, successor), log_probability in model.pairs.items()
        if word != last
        and successor != first
        and word in node_indices
        and successor in node_indices
    ]
    return Lattice([Node(), *map(Node, node_indices)], arcs)


def build_matrix_network(rows: MatrixBigram, first: str, last: str) -> Lattice:
    """Build a network from `first` to `last` with an arc for every pair of words."""
    node_indices = _assign_node_indices(rows, first, last, 0)
    arcs = [
        Arc(node_indices[word], index, math.log(probability) if probability > 0 else LOG_ZERO)
        for word, row in rows.items()
        for index, probability in enumerate(row)
        if word != last
        and index != node_indices[first]
        and (word, index) != (first, node_indices[last])
    ]
    return Lattice(list(map(Node, node_indices)), arcs)


def _find_reachable(start: int, links: Iterable[tuple[int, int]]) -> set[int]:
    successors = defaultdict(list)
    for source, target in links:
        successors[source].append(target)
    reachable = {start}
    stack = [start]
    while stack:
        new_nodes = set(successors[stack.pop()]) - reachable
        reachable |= new_nodes
        stack += new_nodes
    return reachable


def remove_words(lattice: Lattice, words: Collection[str]) -> Lattice | None:
    """Remove the paths through `words`. Return None if no path is left."""
    first, last = lattice.find_terminals()
    removed = {index for index, node in enumerate(lattice.nodes) if node.word in words}
    arcs = [arc for arc in lattice.arcs if arc.start not in removed and arc.end not in removed]
    kept = _find_reachable(first, ((arc.start, arc.end) for arc in arcs))
    kept &= _find_reachable(last, ((arc.end, arc.start) for arc in arcs))
    if not kept - removed:
        return None
    indices = {old: new for new, old in enumerate(sorted(kept))}
    return Lattice(
        [lattice.nodes[index] for index in indices],
        [
            arc._replace(start=indices[arc.start], end=indices[arc.end])
            for arc in arcs
            if {arc.start, arc.end} <= kept
        ],
    )


def pad_network(lattice: Lattice, word: str) -> Lattice:
    """Add an optional `word`, such as silence, at the start and at the end of `lattice`."""
    first, last = lattice.find_terminals()
    offset = len(lattice.nodes)
    start_arcs = [Arc(offset, offset + 1), Arc(offset + 1, first), Arc(offset, first)]
    end_arcs = [Arc(last, offset + 2), Arc(offset + 2, offset + 3), Arc(last, offset + 3)]
    nodes = [*lattice.nodes, Node(), Node(word), Node(word), Node()]
    return Lattice(nodes, lattice.arcs + start_arcs + end_arcs)
