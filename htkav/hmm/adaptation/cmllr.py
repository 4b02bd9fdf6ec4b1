"""One CMLLR transform of a speaker's features, from a state alignment and with a prior.

HERest's estimate has no prior, so it needs minutes of speech for a full matrix. Here the statistics
also get frames that are distributed as the model is, whose own best transform is the identity.
"""

from collections.abc import Sequence

import numpy as np

from htkav.formats.models import FloatArray, Mixture
from htkav.formats.parameters import Features
from htkav.formats.transforms import AffineMap
from htkav.hmm.adaptation.mllr import append_ones, solve_cmllr_rows, sum_outer_products
from htkav.hmm.packed import PackedModels
from htkav.subspace.scatter import ClassIndices

_MIN_POSTERIOR = 0.02
_ROW_ITERATION_COUNT = 8
_BLOCK_FRAME_COUNT = 2048  # The sums of a block are in single precision.


def transform_frames(frames: Features, transform: AffineMap | None) -> Features:
    """Return `frames` (frame_count, dimension) under `transform`, if there is one."""
    if transform is None:
        return frames
    assert transform.bias is not None
    return frames @ transform.matrix.T.astype(np.float32) + transform.bias.astype(np.float32)


class CmllrEstimator:
    """Estimates the transforms under which frames are most likely in their aligned states.

    Args:
        mixtures: The density of each state.
        prior_frame_count: The weight of the identity transform, in frames.
    """

    def __init__(self, mixtures: Sequence[Mixture], prior_frame_count: float) -> None:
        self._packed, self._state_indices = PackedModels.from_mixtures(mixtures)
        self._prior_frame_count = prior_frame_count
        packed = self._packed
        precisions = 2 * packed.precisions.astype(float)
        means = packed.means.astype(float)
        self._row_terms = np.hstack([precisions, precisions * means], dtype=np.float32)
        mixture_weights = np.exp(packed.constants - packed.log_normalisers, dtype=float)
        weights = (
            precisions * (prior_frame_count * mixture_weights / mixture_weights.sum())[:, None]
        )
        self._prior_g = sum_outer_products(append_ones(means), weights)
        diagonal = np.arange(means.shape[1])
        self._prior_g[:, diagonal, diagonal] += weights.T @ (1 / precisions)
        self._prior_k = (weights * means).T @ append_ones(means)

    def _weight_frames(self, frames: Features, states: ClassIndices) -> FloatArray:
        """Return each frame's expected precisions, and those times the means: (frame_count, 2D)."""
        packed = self._packed
        threshold = min(_MIN_POSTERIOR, 0.5 / packed.max_component_count)  # Keeps the best one.
        frame_indices, rows, posteriors = packed.create_scorer(frames).compute_component_posteriors(
            np.arange(len(frames), dtype=np.intc),
            self._state_indices[states],
            np.ones(len(frames)),
            packed.constants,
            False,
            threshold,
        )
        starts = np.searchsorted(frame_indices, np.arange(len(frames)))
        posteriors /= np.add.reduceat(posteriors, starts)[frame_indices]
        terms = self._row_terms[rows] * posteriors.astype(np.float32)[:, None]
        return np.add.reduceat(terms, starts)

    def estimate_transform(
        self, frames: Features, states: ClassIndices, iteration_count: int
    ) -> AffineMap:
        """Estimate a full matrix and a bias by EM, starting from the identity.

        Args:
            frames: The speaker's features, of shape (frame_count, dimension).
            states: The index into `mixtures` of each frame, of shape (frame_count,).
            iteration_count: How often the frames are assigned to the components of their states.
        """
        dimension = frames.shape[1]
        transform = AffineMap(np.eye(dimension), np.zeros(dimension), (dimension,))
        for _ in range(iteration_count):
            g = self._prior_g.copy()
            k = self._prior_k.copy()
            for start in range(0, len(frames), _BLOCK_FRAME_COUNT):
                block = slice(start, start + _BLOCK_FRAME_COUNT)
                terms = self._weight_frames(
                    transform_frames(frames[block], transform), states[block]
                )
                vectors = append_ones(frames[block])
                g += sum_outer_products(vectors, terms[:, :dimension])
                k += terms[:, dimension:].T @ vectors
            occupancy = len(frames) + self._prior_frame_count
            rows = solve_cmllr_rows(np.linalg.inv(g), k, occupancy, _ROW_ITERATION_COUNT)
            transform = AffineMap(rows[:, :dimension], rows[:, dimension], (dimension,))
        return transform
