"""Searching a prefix tree, with traceback to the best path and to a word lattice."""

import math
import threading
from typing import Any, NamedTuple

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.dictionary import Pronunciation
from htkav.formats.lattice import Arc, Lattice, Node
from htkav.formats.parameters import Features
from htkav.hmm import kernels
from htkav.hmm.decoding.expand import Scales, WordEnd
from htkav.hmm.decoding.indexing import find_distinct, list_group_members
from htkav.hmm.decoding.search import SearchPath, WordSpan
from htkav.hmm.decoding.tree.automaton import LanguageAutomaton
from htkav.hmm.decoding.tree.graph import NULL_MODEL, TreeGraph
from htkav.hmm.packed import PackedModels
from htkav.hmm.topology import Topology

_kernel = kernels.load_kernel("tree_search")

_RETRY_COUNT = 3


class TreePruning(NamedTuple):
    """Pruning limits, applied at each frame. A beam is a log score below the best."""

    beam: float = math.inf  # Among all states.
    node_beam: float = math.inf  # Among the histories in one model of the graph.
    word_beam: float = math.inf  # Among the words that enter their last phone.
    boundary_beam: float = math.inf  # Among the tokens between two words.
    max_models: int = 0  # Of active pairs of a model and a history, or 0 for no limit.
    max_tokens: int = 0  # Of histories in one model of the graph, or 0 for no limit.
    lattice_beam: float = 0.0  # Among the paths of the lattice.

    def widen(self) -> TreePruning:
        """Return the limits with twice the main beam and model count, and no others."""
        return TreePruning(
            2 * self.beam, max_models=2 * self.max_models, lattice_beam=self.lattice_beam
        )


def _tabulate_models(topology: Topology) -> tuple[Any, Any]:
    """Return the kernel's row for each node of `topology`, and its graph node for each model."""
    row_count = topology.first_row[-1]
    row_ends = np.repeat(topology.first_row[1:], np.diff(topology.first_row))
    targets = topology.arc_row + topology.arc_step
    is_exit = targets == row_ends[topology.arc_row]
    is_forward = (topology.arc_step == 1) & ~is_exit
    is_loop = topology.arc_step == 0
    weights = np.full((3, row_count), -np.inf)
    weights[0, targets[is_forward]] = topology.arc_weight[is_forward]
    weights[1, targets[is_loop]] = topology.arc_weight[is_loop]
    weights[2, topology.arc_row[is_exit]] = topology.arc_weight[is_exit]
    states = np.empty(len(topology.node_state), _kernel.STATE_DTYPE)
    states["density"] = topology.node_state
    for name, values in zip(("entry_weight", "loop_weight", "exit_weight"), weights, strict=True):
        states[name] = values[topology.node_row]

    irregular_rows = topology.arc_row[~(is_exit | is_forward | is_loop)]
    irregular_matrices = np.searchsorted(topology.first_row, irregular_rows, "right") - 1
    is_linear = ~np.isin(topology.matrix_index, irregular_matrices)
    entries = topology.first_node[:-1]
    nodes = np.zeros(len(entries), _kernel.NODE_DTYPE)
    nodes["first_state"] = entries + 1
    nodes["state_count"] = np.diff(topology.first_node) - 1
    nodes["entry_density"] = np.where(is_linear, topology.node_state[entries + 1], -1)
    nodes["skip_weight"] = states["exit_weight"][entries]
    return states, nodes


class TreeNetwork:
    """A graph with its language model, HMMs and scales. Threads can share it.

    Args:
        graph: The prefix tree.
        language: The language model, over the labels of `graph`.
        packed: The HMMs, which include the physical models of `graph`.
        scales: The scales of the language model and the pronunciations, and the word penalty.
        acoustic_scale: The scale of the log output densities.
        optional_silence: Whether a sentence may lack its first or last silence, or have no words.
    """

    def __init__(
        self,
        graph: TreeGraph,
        language: LanguageAutomaton,
        packed: PackedModels,
        scales: Scales,
        *,
        acoustic_scale: float = 1.0,
        optional_silence: bool = False,
    ) -> None:
        self.graph = graph
        self.language = language
        self.packed = packed
        self.scales = scales
        self.acoustic_scale = acoustic_scale
        self.states, model_nodes = _tabulate_models(packed.topology)
        indices = {hmm.name: index for index, hmm in enumerate(packed.hmms)}
        models = np.array([indices[name] for name in graph.model_names.tolist()])
        self.nodes = model_nodes[models[graph.node_model]]
        self.nodes["state_count"][graph.node_model == NULL_MODEL] = 0
        is_entered = (graph.node_model != NULL_MODEL) & (self.nodes["skip_weight"] == -np.inf)
        densities = np.where(is_entered, self.nodes["entry_density"], -1)
        self.arcs = np.column_stack([graph.arcs, densities[graph.arcs[:, 0]]])
        self.nodes["first_arc"], self.nodes["last_arc"] = graph.arc_ranges.T
        if optional_silence:
            self.nodes["last_arc"][graph.optional_arcs[:, 0]] += graph.optional_arcs[:, 1]

        # A label has the weight of its best pause. Words share a tail if the remainders are equal.
        probabilities = graph.lexicon.probability
        self.log_probabilities = np.log(np.where(probabilities > 0, probabilities, 1))
        weights = np.where(
            probabilities > 0, scales.pronunciation * self.log_probabilities, -np.inf
        )
        self.label_weight = weights.max(axis=1)
        remainders = np.ascontiguousarray(weights - self.label_weight[:, None])
        _, first_rows, classes = np.unique(
            remainders.view(f"V{remainders[0].nbytes}").ravel(), True, True
        )
        self.pause_weights = np.vstack([np.zeros_like(remainders[0]), remainders[first_rows]])
        self.pause_class = (classes + 1).astype(np.intc)
        self._thread_state = threading.local()

    def search(
        self, frames: Features, pruning: TreePruning, adapted: PackedModels | None = None
    ) -> TreeResult | None:
        """Find the best paths. If pruning loses them all, try again with wider limits.

        Args:
            frames: Feature matrix of shape (frame_count, dimension).
            pruning: Pruning limits.
            adapted: An adapted copy of `packed` to score with.

        Returns:
            The traceback, or None if there is no path.
        """
        if not hasattr(self._thread_state, "kernel"):  # Its look-ahead cache outlives a search.
            self._thread_state.kernel = _kernel.TreeSearch(self)
        scorer = (adapted or self.packed).create_scorer(frames)
        for _ in range(1 + _RETRY_COUNT):
            try:
                records, activity = self._thread_state.kernel.run(scorer, len(frames), pruning)
            except MemoryError:
                reason = f"the search runs out of memory with beam={pruning.beam:g}"
                raise HtkavError(f"{reason}; narrow it, or limit the number of models") from None
            if records is not None:
                return TreeResult(self, records, activity)
            pruning = pruning.widen()
        return None


class TreeResult:
    """The traceback of a search. `mean_active_models` counts a model once per history."""

    def __init__(self, network: TreeNetwork, records: Any, activity: float) -> None:
        self._network = network
        self._records = records
        self._scores = np.append(records["score"], 0.0)  # The start is at index -1.
        self._times = np.pad(records["time"], (0, 1))
        self.mean_active_models = activity

    def find_best_path(self) -> SearchPath:
        """Return the best path, with its start word and its end word."""
        network = self._network
        lexicon = network.graph.lexicon
        records = self._records
        final_index = index = records["winner"][-1]
        spans = []
        while index >= 0:
            identified = records[records["previous"][index]]
            label = identified["label"]
            pause = -1 - records["label"][index]
            word = WordEnd(
                int(label),
                str(lexicon.word[label]),
                int(lexicon.variant[label, pause]),
                Pronunciation((), str(lexicon.output[label])),
                network.scales.pronunciation * float(network.log_probabilities[label, pause]),
            )
            previous = identified["previous"]
            start, end = self._times[[previous, index]].tolist()
            score = float(self._scores[index] - self._scores[previous])
            language = network.scales.language * float(identified["language"])
            spans.append(WordSpan(word, start, end, score, language, []))
            index = previous
        return SearchPath(spans[::-1], float(self._scores[final_index]))

    def build_lattice(self, frame_period: float) -> Lattice:
        """Build the word lattice, with unscaled scores. `frame_period` is in seconds.

        A node is the end of a pronunciation, with its pause. Nodes are in topological order.
        """
        network = self._network
        lexicon = network.graph.lexicon
        scales = network.scales
        records = self._records
        winners = records["winner"]
        # A word hypothesis pairs the record of a word's end with an identification before it.
        ends = np.flatnonzero(records["label"] < 0)
        best = records["previous"][ends]
        rows, identified = list_group_members(winners, best)
        ends = ends[rows]
        labels = records["label"][identified]
        pauses = -1 - records["label"][ends]
        sources = records["previous"][identified]
        scores = self._scores
        language = records["language"][identified]
        pronunciation = network.log_probabilities[labels, pauses]
        acoustic = scores[ends] - scores[best[rows]] + scores[identified] - scores[sources]
        acoustic -= scales.language * language + scales.pronunciation * pronunciation
        acoustic -= scales.word_penalty
        if not scales.pronunciation:
            pronunciation = np.zeros(len(labels))

        variants = lexicon.variant[labels, pauses]
        first_rows, targets = find_distinct(winners[ends], labels, variants)
        node_records = np.insert(winners[ends[first_rows]], 0, -1)
        node_columns = (
            lexicon.word[labels[first_rows]],
            self._times[node_records[1:]] * frame_period,
            variants[first_rows],
        )
        nodes = [
            Node(None, 0.0),
            *map(Node, *(column.tolist() for column in node_columns), strict=True),
        ]
        rows, starts = list_group_members(node_records + 1, sources + 1)
        # Two pauses of one variant can end together. Only the better is kept.
        order = np.argsort(-acoustic[rows], kind="stable")
        order = order[find_distinct(targets[rows[order]], starts[order])[0]]
        columns = (targets + 1, language, acoustic, pronunciation)
        arc_columns = (starts[order], *(column[rows[order]] for column in columns))
        return Lattice(
            nodes, list(map(Arc, *(column.tolist() for column in arc_columns), strict=True))
        )
