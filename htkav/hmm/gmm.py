"""Standalone Gaussian mixture models with diagonal covariances."""

from typing import NamedTuple

import numpy as np

from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.hmm.training.kmeans import cluster_frames

_VARIANCE_FLOOR_SCALE = 0.01  # Fraction of the global variance.


class Gmm(NamedTuple):
    """Weights (M,), means (M, D) and variances (M, D) of M components."""

    weights: FloatArray
    means: FloatArray
    variances: FloatArray

    def compute_log_joint(self, points: Features) -> FloatArray:
        """Return log(weight * density) of each component, (N, M), for `points` (N, D)."""
        precisions = 1 / self.variances
        points = np.asarray(points, float)
        constant_terms = np.log(2 * np.pi * self.variances) + self.means**2 * precisions
        constants = np.log(self.weights) - 0.5 * constant_terms.sum(axis=1)
        return constants + points @ (self.means * precisions).T - 0.5 * points**2 @ precisions.T

    def compute_log_density(self, points: Features) -> FloatArray:
        """Return the log density of the mixture, (N,), for `points` (N, D)."""
        log_joint = self.compute_log_joint(points)
        max_log_joint = log_joint.max(axis=1)
        return max_log_joint + np.log(np.exp(log_joint - max_log_joint[:, None]).sum(axis=1))

    def refine(self, points: Features, iterations: int = 10) -> Gmm:
        """Return the mixture after `iterations` EM iterations on `points` (N, D)."""
        gmm = self
        for _ in range(iterations):
            log_joint = gmm.compute_log_joint(points)
            joint = np.exp(log_joint - log_joint.max(axis=1, keepdims=True))
            gmm = estimate_gmm(points, joint / joint.sum(axis=1, keepdims=True))
        return gmm


def estimate_gmm(points: Features, posteriors: FloatArray) -> Gmm:
    """Run the maximisation step of EM.

    Args:
        points: Data of shape (point_count, dimension).
        posteriors: Component posteriors of shape (point_count, component_count).

    Returns:
        The maximum-likelihood mixture, with variances floored at 1% of the global variance.
    """
    counts = posteriors.sum(axis=0)[:, None] + 1e-6
    values = points.astype(float)
    means = posteriors.T @ values / counts
    floor = _VARIANCE_FLOOR_SCALE * values.var(0) + 1e-12
    variances = np.maximum(posteriors.T @ values**2 / counts - means**2, floor)
    return Gmm(counts[:, 0] / counts.sum(), means, variances)


def fit_gmm(points: Features, component_count: int) -> Gmm:
    """Fit a mixture to `points` (N, D) by EM, initialised with k-means."""
    assignments = cluster_frames(points, component_count)
    return estimate_gmm(points, np.eye(component_count)[assignments]).refine(points)
