"""Expanding a word network, through a dictionary, into a graph of models."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from htkav.errors import HtkavError, format_list, suggest_name
from htkav.formats.dictionary import Dictionary, Pronunciation
from htkav.formats.lattice import LOG_ZERO, Lattice
from htkav.formats.models import FloatArray, Hmm
from htkav.formats.ngrams.model import IndexArray
from htkav.hmm.decoding.contexts import Context, ContextExpander
from htkav.hmm.decoding.indexing import expand_ranges
from htkav.hmm.decoding.pieces import WORD_END, Contexts, Piece, PieceFactory

START = 0
END = 1
MAX_MODELS = 3_000_000


class Scales(NamedTuple):
    """The language model scale, the pronunciation scale and the word insertion log probability."""

    language: float = 1.0
    pronunciation: float = 1.0
    word_penalty: float = 0.0


class WordEnd(NamedTuple):
    """The end of one pronunciation (`variant` counts from 1) of the word at a network node."""

    node: int
    word: str
    variant: int
    pronunciation: Pronunciation
    weight: float  # The scaled log probability of the pronunciation.


class Graph(NamedTuple):
    """Vertices, of which the first two are START and END, and weighted links between them.

    Attributes:
        contents: Models, word ends, and None for null nodes.
        vertex_content: Each vertex's index into `contents`.
        link_source: The vertex that each link leaves.
        link_target: The vertex that it enters.
        link_weight: Its log probability, scaled.
        word_starts: The first vertices of words.
    """

    contents: list[Hmm | WordEnd | None]
    vertex_content: IndexArray
    link_source: IndexArray
    link_target: IndexArray
    link_weight: FloatArray
    word_starts: IndexArray


def _propagate_contexts(
    lattice: Lattice, dictionary: Dictionary, contexts: ContextExpander, origin: int, step: int
) -> list[Contexts]:
    """Return each node's possible left contexts if `step` is 1, or its right ones if it is -1."""
    nodes = lattice.nodes
    if not contexts.cross_word:
        return [(None,)] * len(nodes)
    successors = defaultdict(list)
    for arc in lattice.arcs:
        source, target = arc[:2][::step]
        successors[source].append(target)
    # Equal sets are one object, as most nodes of a large network have the same contexts.
    shared: dict[frozenset[Context], frozenset[Context]] = {}
    node_contexts: list[frozenset[Context]] = [frozenset()] * len(nodes)
    node_contexts[origin] = frozenset([None])
    pending = set(range(len(nodes)))
    while pending:
        node = pending.pop()
        word = nodes[node].word
        outgoing: set[Context] = set()
        for entry in [Pronunciation(())] if word is None else dictionary[word]:
            if indices := contexts.find_context_phones(entry.phones):
                outgoing.add(entry.phones[indices[::step][-1]])
            else:
                outgoing |= node_contexts[node]
        for target in successors[node]:
            if not outgoing <= node_contexts[target]:
                union = node_contexts[target] | outgoing
                node_contexts[target] = shared.setdefault(union, union)
                pending.add(target)
    ordered = {members: tuple(sorted(members, key=str)) for members in set(node_contexts)}
    return [ordered[members] for members in node_contexts]


class _Table(NamedTuple):
    """Rows of two columns for each distinct piece, which start at `offsets`."""

    first: IndexArray
    second: IndexArray
    offsets: IndexArray
    sizes: IndexArray

    @classmethod
    def from_pairs(cls, pairs: Sequence[list[int]]) -> _Table:
        values = np.fromiter(chain.from_iterable(pairs), np.intp)
        sizes = np.array(list(map(len, pairs))) // 2
        return cls(values[::2], values[1::2], sizes.cumsum() - sizes, sizes)

    def list_rows(self, pieces: IndexArray) -> tuple[IndexArray, IndexArray]:
        """Return a pair of an index into `pieces` and a row, for each row of each of them."""
        return expand_ranges(self.offsets[pieces], self.sizes[pieces])


def _match_ports(
    near: _Table, far: _Table, near_pieces: IndexArray, far_pieces: IndexArray, boundary_count: int
) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Look up each port of `near_pieces` in `far_pieces`. Return the index and the two vertices."""
    keys = np.repeat(np.arange(len(far.sizes)) * boundary_count, far.sizes) + far.first
    order = keys.argsort()
    keys = keys[order]
    indices, rows = near.list_rows(near_pieces)
    queries = far_pieces[indices] * boundary_count + near.first[rows]
    starts = keys.searchsorted(queries)
    matches, positions = expand_ranges(starts, keys.searchsorted(queries, "right") - starts)
    return indices[matches], near.second[rows[matches]], far.second[order[positions]]


class _GraphBuilder:
    """Lists copies of pieces and the joints between them, and then expands all of them at once."""

    def __init__(self, boundary_count: int) -> None:
        self.boundary_count = boundary_count
        self.piece_numbers: dict[Piece, int] = {}
        self.copy_pieces: list[int] = []
        self.copy_words: list[int] = []  # For each copy, the index of the next of `word_ends`.
        self.word_ends: list[WordEnd] = []
        self.joints: list[int] = []  # Pairs of copies.
        self.joint_weights: list[float] = []

    def add_pieces(self, pieces: Sequence[Piece], word_end: WordEnd | None) -> tuple[int, int]:
        """Add a joined copy of each of `pieces`. Return the first and the last."""
        copies = range(len(self.copy_pieces), len(self.copy_pieces) + len(pieces))
        for piece in pieces:
            self.copy_pieces.append(self.piece_numbers.setdefault(piece, len(self.piece_numbers)))
            self.copy_words.append(len(self.word_ends))
        for joint in pairwise(copies):
            self.joints += joint
            self.joint_weights.append(0.0)
        if word_end:
            self.word_ends.append(word_end)
        return copies[0], copies[-1]

    def add_joints(self, sources: Sequence[int], targets: Sequence[int], weight: float) -> None:
        for source in sources:
            for target in targets:
                self.joints += source, target
                self.joint_weights.append(weight)

    def link_ports(
        self, outputs: _Table, inputs: _Table, pieces: IndexArray, offsets: IndexArray
    ) -> list[tuple[IndexArray, IndexArray, FloatArray]]:
        """Return the links of the joints. Each is resolved from its side that has fewer ports."""
        sources, targets = np.array(self.joints).reshape(-1, 2).T
        weights = np.array(self.joint_weights)
        is_forward = outputs.sizes[pieces[sources]] <= inputs.sizes[pieces[targets]]
        links = []
        for step, is_selected in ((1, is_forward), (-1, ~is_forward)):
            if is_selected.any():
                near, far = (outputs, inputs)[::step]
                copies = (sources[is_selected], targets[is_selected])[::step]
                joints, near_vertices, far_vertices = _match_ports(
                    near, far, pieces[copies[0]], pieces[copies[1]], self.boundary_count
                )
                near_vertices += offsets[copies[0][joints]]
                far_vertices += offsets[copies[1][joints]]
                link_sources, link_targets = (near_vertices, far_vertices)[::step]
                links.append((link_sources, link_targets, weights[is_selected][joints]))
        return links

    def build(self, word_penalty: float) -> Graph:
        distinct = list(self.piece_numbers)
        pieces = np.array(self.copy_pieces)
        piece_sizes = np.array([len(piece.vertices) for piece in distinct])
        sizes = piece_sizes[pieces]
        if sizes.sum() > MAX_MODELS:
            raise HtkavError(f"the network expands to over {MAX_MODELS} models", 8232)
        offsets = sizes.cumsum() - sizes
        contents = [content for piece in distinct for content in piece.vertices]
        copies, vertex_content = expand_ranges((piece_sizes.cumsum() - piece_sizes)[pieces], sizes)
        is_word_end = np.array([content is WORD_END for content in contents])[vertex_content]
        words = np.array(self.copy_words)[copies[is_word_end]]
        vertex_content[is_word_end] = len(contents) + words
        entry_weights = np.zeros(len(vertex_content))
        word_weights = np.array([word_penalty + end.weight for end in self.word_ends])
        entry_weights[is_word_end] = word_weights[words]

        inputs = _Table.from_pairs([piece.inputs for piece in distinct])
        outputs = _Table.from_pairs([piece.outputs for piece in distinct])
        inner = _Table.from_pairs([piece.links for piece in distinct])
        copies, rows = inner.list_rows(pieces)
        targets = offsets[copies] + inner.second[rows]
        links = [(offsets[copies] + inner.first[rows], targets, entry_weights[targets])]
        links += self.link_ports(outputs, inputs, pieces, offsets)
        first_copies = np.flatnonzero(np.array([piece.starts_word for piece in distinct])[pieces])
        indices, rows = inputs.list_rows(pieces[first_copies])
        link_source, link_target, link_weight = map(np.concatenate, zip(*links, strict=True))
        return Graph(
            [*(None if isinstance(item, str) else item for item in contents), *self.word_ends],
            vertex_content,
            link_source,
            link_target,
            link_weight,
            offsets[first_copies[indices]] + inputs.second[rows],
        )


def expand_network(
    lattice: Lattice, dictionary: Dictionary, factory: PieceFactory, scales: Scales
) -> Graph:
    """Replace each word of `lattice` by the models of its pronunciations."""
    if missing := [word for word in lattice.get_words() if word not in dictionary]:
        hint = suggest_name(missing[0], dictionary)
        other_words = f"; nor are {format_list(missing[1:])}" if missing[1:] else ""
        raise HtkavError(f'"{missing[0]}" is not in the dictionary{hint}{other_words}', 8251)
    first, last = lattice.find_terminals()
    lefts = _propagate_contexts(lattice, dictionary, factory.contexts, first, 1)
    rights = _propagate_contexts(lattice, dictionary, factory.contexts, last, -1)
    builder = _GraphBuilder(factory.boundary_count)
    for is_start in (True, False):
        builder.add_pieces([factory.get_terminal(is_start=is_start)], None)
    entries: list[list[int]] = []
    exits: list[list[int]] = []
    for node, (word, *_) in enumerate(lattice.nodes):
        contexts = lefts[node], rights[node]
        if word is None:
            ends = [builder.add_pieces(factory.list_pieces("", None, *contexts), None)]
        else:
            ends = []
            for variant, entry in enumerate(dictionary[word], 1):
                weight = scales.pronunciation * math.log(entry.probability)
                pieces = factory.list_pieces(word, entry.phones, *contexts)
                ends.append(builder.add_pieces(pieces, WordEnd(node, word, variant, entry, weight)))
        entries.append([copy for copy, _ in ends])
        exits.append([copy for _, copy in ends])
    builder.add_joints([START], entries[first], 0.0)
    builder.add_joints(exits[last], [END], 0.0)
    for start, end, language, *_ in lattice.arcs:
        if language > LOG_ZERO / 2:
            builder.add_joints(exits[start], entries[end], scales.language * language)
    return builder.build(scales.word_penalty)
