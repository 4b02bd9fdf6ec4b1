"""K-means with cluster splitting, as HInit initialises mixtures."""

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features

MIN_CLUSTER_SIZE = 3
_MAX_ITERATIONS = 11


def _split_centroid(centroids: FloatArray, source: int, target: int) -> None:
    perturbation = np.maximum(0.01 * abs(centroids[source]), 1e-4)
    centroid = centroids[source].copy()
    centroids[source] = centroid + perturbation
    centroids[target] = centroid - perturbation


def _assign_points(
    points: FloatArray, centroids: FloatArray
) -> tuple[NDArray[np.intp], FloatArray]:
    """Return each point's nearest centroid and its distance, reseeding undersized clusters."""
    for _ in range(2 * len(centroids)):
        costs = (centroids**2).sum(axis=1) - 2 * points @ centroids.T
        assignments = costs.argmin(axis=1)
        sizes = np.bincount(assignments, minlength=len(centroids))
        if sizes.min() >= MIN_CLUSTER_SIZE:
            return assignments, np.linalg.norm(points - centroids[assignments], axis=1)
        largest = int(sizes.argmax())
        centroids[largest] = points[assignments == largest].mean(axis=0)
        _split_centroid(centroids, largest, int(sizes.argmin()))
    raise HtkavError(
        f"cannot partition {len(points)} frames into {len(centroids)} clusters "
        f"of at least {MIN_CLUSTER_SIZE}",
        7120,
    )


def cluster_frames(frames: Features, cluster_count: int) -> NDArray[np.intp]:
    """Cluster frames, repeatedly splitting the cluster with the greatest mean distance.

    Args:
        frames: Feature matrix of shape (frame_count, dimension).
        cluster_count: Number of clusters.

    Returns:
        The cluster index of each frame, of shape (frame_count,).
    """
    if not len(frames):
        raise HtkavError("there are no frames to cluster", 7120)
    assignments = np.zeros(len(frames), np.intp)
    if cluster_count == 1:
        return assignments
    points = frames.astype(float)
    centroids = points.mean(axis=0, keepdims=True)
    distances = np.linalg.norm(points - centroids, axis=1)
    for count in range(2, cluster_count + 1):
        sizes = np.bincount(assignments)
        mean_distances = np.bincount(assignments, distances) / sizes
        widest = int(np.where(sizes >= 2 * MIN_CLUSTER_SIZE, mean_distances, 0).argmax())
        centroids = np.vstack([centroids, centroids[:1]])
        _split_centroid(centroids, widest, count - 1)
        previous_cost = np.inf
        for _ in range(_MAX_ITERATIONS):
            assignments, distances = _assign_points(points, centroids)
            centroids = np.array(
                [points[assignments == index].mean(axis=0) for index in range(count)]
            )
            if distances.sum() > 0.999 * previous_cost:
                break
            previous_cost = distances.sum()
    return assignments
