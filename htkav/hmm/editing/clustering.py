"""Agglomerative clustering of states, with complete linkage."""

from collections.abc import Sequence

import numpy as np

from htkav.formats.models import FloatArray, Mixture, State


def _compute_log_density(mixture: Mixture, points: FloatArray) -> FloatArray:
    scores = [
        np.log(mixture.weights[slot])
        - 0.5 * (g.gconst + ((points - g.mean.values) ** 2 / g.variance.values).sum(axis=1))
        for slot, g in mixture.get_active_components()
    ]
    return np.asarray(np.logaddexp.reduce(scores, axis=0), float)


def _compute_stream_distances(mixtures: list[Mixture]) -> FloatArray:
    components = [[g for _, g in mixture.get_active_components()] for mixture in mixtures]
    means = np.array([gaussian.mean.values for gaussians in components for gaussian in gaussians])
    if len(means) == len(mixtures):
        deviations = np.sqrt([gaussians[0].variance.values for gaussians in components])
        return np.sqrt(
            [
                ((mean - means) ** 2 / (deviation * deviations)).mean(axis=1)
                for mean, deviation in zip(means, deviations, strict=True)
            ]
        )
    counts = np.array([len(gaussians) for gaussians in components])
    scores = np.array([_compute_log_density(mixture, means) for mixture in mixtures])
    asymmetric_distances = -np.add.reduceat(scores, counts.cumsum() - counts, axis=1) / counts
    return asymmetric_distances + asymmetric_distances.T


def cluster_states(
    states: Sequence[State],
    occupancy: Sequence[float],
    *,
    count: int = 1,
    threshold: float = np.inf,
    occupancy_floor: float = 0.0,
) -> list[list[int]]:
    """Cluster states by repeatedly merging the nearest pair of clusters (HHEd's NC and TC).

    Args:
        states: The states to cluster.
        occupancy: Occupancy of each state, in frames.
        count: Stop merging at this number of clusters.
        threshold: Stop merging when no two clusters are nearer than this.
        occupancy_floor: Minimum occupancy. Afterwards, a cluster with less joins its nearest.

    Returns:
        Each cluster's indices into `states`.
    """
    streams = zip(*(state.streams for state in states), strict=True)
    distances = np.mean([_compute_stream_distances(list(mixtures)) for mixtures in streams], axis=0)
    np.fill_diagonal(distances, np.inf)
    clusters = {index: [index] for index in range(len(states))}

    def merge_clusters(*pair: int) -> None:
        target, source = sorted(pair)
        clusters[target] += clusters.pop(source)
        distances[target] = distances[:, target] = np.maximum(distances[target], distances[source])
        distances[source] = distances[:, source] = np.inf

    while len(clusters) > count and distances.min() < threshold:
        merge_clusters(*divmod(int(distances.argmin()), len(distances)))
    while len(clusters) > 1:
        min_occupancy, index = min(
            (sum(occupancy[member] for member in members), index)
            for index, members in clusters.items()
        )
        if min_occupancy >= occupancy_floor:
            break
        merge_clusters(index, int(distances[index].argmin()))
    return list(clusters.values())
