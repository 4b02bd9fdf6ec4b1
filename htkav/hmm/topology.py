"""The transition structure of a model set, as arrays for the search kernels."""

import numpy as np
from numpy.typing import NDArray

from htkav.formats.models import Array, FloatArray, Hmm, State

IntArray = NDArray[np.intc]

_UNREACHABLE = 1 << 20  # The minimum duration of a model whose exit state is unreachable.


def compute_offsets(sizes: list[int] | IntArray) -> IntArray:
    """Return the start offsets of consecutive ranges of `sizes`, followed by the total size."""
    offsets = np.zeros(len(sizes) + 1, np.intc)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def compute_min_duration(transitions: FloatArray) -> int:
    """Return the minimum number of frames from entry state to exit state: 0 for a tee model."""
    is_allowed = transitions > 0
    is_reachable = is_allowed[0]
    for frame_count in range(len(transitions) - 1):
        if is_reachable[-1]:
            return frame_count
        is_reachable = is_allowed[is_reachable].any(axis=0)
    return _UNREACHABLE


class Topology:
    """The nodes of each model (its entry, then its emitting states), and the arcs of each matrix.

    Each node has a row of arcs, shared between models with a tied transition matrix. An arc stores
    its target relative to its source (`arc_step`), so it is valid at any position in a network.
    `min_duration` is each model's minimum duration in frames.
    """

    def __init__(self, hmms: list[Hmm], state_index: dict[State, int]) -> None:
        self.matrices: list[Array] = list(dict.fromkeys(hmm.transitions for hmm in hmms))
        self.first_row = compute_offsets([len(matrix.values) - 1 for matrix in self.matrices])
        rows = []
        steps = []
        probabilities = []
        for first_row, matrix in zip(self.first_row, self.matrices, strict=False):
            sources, targets = np.nonzero(matrix.values[:-1, 1:])
            rows.append(first_row + sources)
            steps.append(targets + 1 - sources)
            probabilities.append(matrix.values[sources, targets + 1])
        self.arc_row = np.concatenate(rows)
        self.arc_step = np.concatenate(steps).astype(np.intc)
        self.arc_weight = np.log(np.concatenate(probabilities))
        arcs_per_row = np.bincount(self.arc_row, minlength=self.first_row[-1])
        self.first_arc = compute_offsets(arcs_per_row.tolist())

        indices = {matrix: index for index, matrix in enumerate(self.matrices)}
        self.matrix_index = np.array([indices[hmm.transitions] for hmm in hmms])
        min_durations = [compute_min_duration(matrix.values) for matrix in self.matrices]
        self.min_duration = np.array(min_durations, np.intc)[self.matrix_index]
        self.first_node = compute_offsets([len(hmm.states) + 1 for hmm in hmms])
        node_states = [
            index for hmm in hmms for index in (-1, *(state_index[state] for state in hmm.states))
        ]
        self.node_state = np.array(node_states, np.intc)
        row_offsets = self.first_row[self.matrix_index] - self.first_node[:-1]
        row_offsets = np.repeat(row_offsets, np.diff(self.first_node))
        self.node_row = (np.arange(len(node_states)) + row_offsets).astype(np.intc)

    def get_arcs(self, matrix_index: int | np.integer) -> tuple[slice, IntArray, IntArray]:
        """Return a matrix's slice of the arc arrays, and those arcs' rows and columns in it."""
        first_row, end_row = self.first_row[matrix_index : matrix_index + 2]
        arcs = slice(self.first_arc[first_row], self.first_arc[end_row])
        sources = self.arc_row[arcs] - first_row
        return arcs, sources, sources + self.arc_step[arcs]

    def build_count_matrix(
        self, matrix_index: int | np.integer, arc_counts: FloatArray
    ) -> FloatArray:
        """Return a matrix's entries of `arc_counts` (arc_count,), in the shape of that matrix."""
        arcs, sources, targets = self.get_arcs(matrix_index)
        counts = np.zeros_like(self.matrices[matrix_index].values)
        counts[sources, targets] = arc_counts[arcs]
        return counts
