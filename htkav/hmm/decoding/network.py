"""A graph of models, compiled to the node and arc arrays of the token-passing kernel."""

from enum import IntEnum

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.models import Hmm
from htkav.formats.ngrams.model import IndexArray
from htkav.hmm.decoding.expand import END, Graph, WordEnd
from htkav.hmm.decoding.indexing import expand_ranges
from htkav.hmm.packed import PackedModels
from htkav.hmm.topology import IntArray, compute_offsets


class Detail(IntEnum):
    """The granularity of a search's traceback. Each level includes the previous one."""

    WORDS = 0
    LANGUAGE = 1  # The language model part of each word's score.
    MODELS = 2
    STATES = 3


def _compute_levels(
    targets: IndexArray, first_link: IntArray, level_spans: IndexArray
) -> IndexArray:
    """Return topological levels of the vertices' entry nodes, over paths that consume no frame.

    `level_spans` is the number of levels that each vertex occupies, or 0 if it consumes a frame.
    """
    link_counts = first_link[1:] - first_link[:-1]
    is_skippable = level_spans > 0
    in_degrees = np.bincount(targets[is_skippable.repeat(link_counts)], minlength=len(level_spans))
    levels = np.full(len(level_spans), 2)
    vertices = np.flatnonzero(is_skippable & (in_degrees == 0))
    while len(vertices):
        rows, links = expand_ranges(first_link[vertices], link_counts[vertices])
        reached = targets[links]
        np.maximum.at(levels, reached, (levels[vertices] + level_spans[vertices])[rows])
        np.subtract.at(in_degrees, reached, 1)
        reached = reached[is_skippable[reached] & (in_degrees[reached] == 0)]
        reached.sort()
        is_first = np.ones(len(reached), bool)
        is_first[1:] = reached[1:] != reached[:-1]
        vertices = reached[is_first]
    if in_degrees.any():
        raise HtkavError("the network has a cycle of tee models that consumes no frames", 8232)
    return levels


class Network:
    """A model is an entry node, its emitting nodes and an exit node; other vertices are one node.

    Searches do not modify a network, so threads can share it.
    """

    def __init__(self, packed: PackedModels, graph: Graph, detail: Detail = Detail.WORDS) -> None:
        self.packed = packed
        self.graph = graph
        self.detail = detail
        topology = packed.topology
        content_models = [packed.hmm_index[c] if isinstance(c, Hmm) else -1 for c in graph.contents]
        models = np.array(content_models, np.intc)[graph.vertex_content]
        is_model = models >= 0
        sizes = np.where(is_model, np.diff(topology.first_node)[models] + 1, 1)
        offsets = compute_offsets(sizes)
        node_count = offsets[-1]
        entries = offsets[:-1]
        exits = offsets[1:] - 1
        self.vertex = np.repeat(np.arange(len(sizes), dtype=np.intc), sizes)
        self.index_in_vertex = np.arange(node_count, dtype=np.intc) - entries[self.vertex]

        is_internal = np.ones(node_count, bool)
        is_internal[exits] = False
        first_nodes = topology.first_node[models][self.vertex]
        topology_nodes = (first_nodes + self.index_in_vertex) * is_internal
        self.state = np.where(is_internal, topology.node_state[topology_nodes], -1).astype(np.intc)
        rows = topology.node_row[topology_nodes]
        self.first_arc = topology.first_arc[rows]
        self.last_arc = topology.first_arc[rows + 1]

        order = np.argsort(graph.link_source * len(sizes) + graph.link_target, kind="stable")
        sources = graph.link_source[order]
        targets = graph.link_target[order]
        first_link = compute_offsets(np.bincount(sources, minlength=len(sizes)).astype(np.intc))
        self.first_arc[exits] = first_link[:-1] + len(topology.arc_step)
        self.last_arc[exits] = first_link[1:] + len(topology.arc_step)
        self.arc_step = np.concatenate([topology.arc_step, entries[targets] - exits[sources]])
        self.arc_weight = np.concatenate([topology.arc_weight, graph.link_weight[order]])

        is_tee = is_model & (topology.min_duration[models] == 0)
        levels = _compute_levels(targets, first_link, np.where(is_model, 2 * is_tee, 1))
        self.level = np.zeros(node_count, np.intc)
        self.level[exits] = np.where(is_tee, levels + 1, 1)
        self.level[entries] = levels
        self.level_starts = compute_offsets(np.bincount(self.level).astype(np.intc))[:-1]

        self.word = np.full(node_count, -1, np.intc)
        is_word_end = np.array([isinstance(content, WordEnd) for content in graph.contents])
        self.word[exits] = np.where(is_word_end[graph.vertex_content], graph.vertex_content, -1)
        self.word[END] = np.iinfo(np.intc).max
        is_recorded = self.word >= 0
        is_recorded[entries[graph.word_starts]] |= detail >= Detail.LANGUAGE
        is_recorded |= is_model[self.vertex] & (
            detail >= np.where(self.state < 0, Detail.MODELS, Detail.STATES)
        )
        self.is_recorded = is_recorded.view(np.uint8)
