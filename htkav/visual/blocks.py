"""Block-matching motion estimation, vectorised over all blocks of all frames."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from htkav.formats.parameters import Features

SEARCH_RANGE = 7  # In pixels, in each direction.

_Indices = NDArray[np.intp]
_CROSS = ((0, 1), (0, -1), (1, 0), (-1, 0))
_CORNERS = ((1, 1), (1, -1), (-1, 1), (-1, -1))
_DIAMOND = (*((2 * x, 2 * y) for x, y in _CROSS), *_CORNERS)
_WIDE_HEXAGON = ((2, 0), (-2, 0), *((x, 2 * y) for x, y in _CORNERS))
_TALL_HEXAGON = tuple((y, x) for x, y in _WIDE_HEXAGON)


class _Search:
    """Search state. `vectors` (block_count, 2) is each block's (x, y) displacement."""

    def __init__(self, previous: NDArray[np.uint8], current: NDArray[np.uint8], size: int) -> None:
        self.shape = len(current), current.shape[1] // size, current.shape[2] // size
        self._frame_indices, rows, columns = np.indices(self.shape).reshape(3, -1)
        self._corners = np.column_stack([columns, rows]) * size + SEARCH_RANGE
        padding = (0, 0), (SEARCH_RANGE, SEARCH_RANGE), (SEARCH_RANGE, SEARCH_RANGE)
        self._windows, current_windows = (
            sliding_window_view(
                np.pad(x, padding, mode="edge").astype(np.int16), (size, size), (1, 2)
            )
            for x in (previous, current)
        )
        self._blocks = current_windows[
            self._frame_indices, self._corners[:, 1], self._corners[:, 0]
        ]
        self.block_indices = np.arange(len(rows))
        self.vectors = np.zeros((len(rows), 2), np.intp)
        self._costs = self._compute_costs(self.block_indices, self.vectors)

    def _compute_costs(self, indices: _Indices, vectors: _Indices) -> _Indices:
        x, y = (self._corners[indices] - vectors).T
        differences = self._windows[self._frame_indices[indices], y, x] - self._blocks[indices]
        return np.einsum("nij->n", np.abs(differences, out=differences), dtype=np.intp)

    def apply_pattern(
        self, indices: _Indices, pattern: Sequence[tuple[int, int] | _Indices]
    ) -> _Indices:
        """Move blocks to their lowest-cost offset in `pattern`. Return the indices that moved."""
        centres = self.vectors[indices]
        for offset in pattern:
            candidates = (centres + offset).clip(-SEARCH_RANGE, SEARCH_RANGE)
            is_better = (costs := self._compute_costs(indices, candidates)) < self._costs[indices]
            self.vectors[indices[is_better]] = candidates[is_better]
            self._costs[indices[is_better]] = costs[is_better]
        return indices[(self.vectors[indices] != centres).any(axis=1)]

    def apply_until_converged(self, indices: _Indices, pattern: Sequence[tuple[int, int]]) -> None:
        while len(indices):
            indices = self.apply_pattern(indices, pattern)


def _search_variable_shape(search: _Search) -> None:
    """Apply a diamond, then a hexagon along the dominant axis, then a cross."""
    moved_indices = search.apply_pattern(search.block_indices, _DIAMOND)
    horizontal, vertical = abs(search.vectors[moved_indices]).T
    search.apply_until_converged(moved_indices[horizontal >= vertical], _WIDE_HEXAGON)
    search.apply_until_converged(moved_indices[horizontal < vertical], _TALL_HEXAGON)
    search.apply_until_converged(search.block_indices, _CROSS)


def _search_three_step(search: _Search) -> None:
    for size in (4, 2, 1):
        search.apply_pattern(
            search.block_indices, [(size * x, size * y) for x, y in _CROSS + _CORNERS]
        )


def _search_adaptive_rood(search: _Search) -> None:
    """Predict each block's vector, and its first rood's arm length, from its left neighbour."""
    prediction = np.full((search.shape[0] * search.shape[1], 2), 2)
    for column in search.block_indices.reshape(-1, search.shape[2]).T:
        arm_lengths = abs(prediction).max(axis=1, keepdims=True)
        search.apply_pattern(column, [prediction, *(arm_lengths * offset for offset in _CROSS)])
        search.apply_until_converged(column, _CROSS)
        prediction = search.vectors[column]


SEARCH_FUNCTIONS = {
    "vss": _search_variable_shape,
    "tss": _search_three_step,
    "arps": _search_adaptive_rood,
}


def compute_block_motion(
    previous: NDArray[np.uint8], current: NDArray[np.uint8], *, size: int = 8, method: str = "vss"
) -> Features:
    """Estimate the motion of each block between pairs of greyscale frames.

    Args:
        previous: The earlier frames, of shape (frame_count, height, width).
        current: The later frames, of the same shape.
        size: The side of a block, in pixels.
        method: "vss" (variable shape), "tss" (three-step) or "arps" (adaptive rood pattern).

    Returns:
        Rightward and downward displacements in pixels, of shape
        (2, frame_count, height // size, width // size).
    """
    SEARCH_FUNCTIONS[method](search := _Search(previous, current, size))
    return search.vectors.T.reshape(2, *search.shape).astype(np.float32)
