"""Building a regression class tree over the components of a model set."""

from collections.abc import Collection, Mapping
from itertools import count

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray, Gaussian, ModelSet, State
from htkav.formats.names import quote_name
from htkav.formats.transforms import BaseClasses, RegressionTree
from htkav.hmm.editing.mixtures import PERTURBATION

_MIN_COMPONENTS_PER_DIMENSION = 3  # A smaller class is not split: it cannot determine a matrix.

_Rows = NDArray[np.intp]


class _Components:
    """The components of stream 1 as arrays, weighted by occupancy."""

    def __init__(self, models: ModelSet, occupancy: Mapping[State, float]) -> None:
        self.item_paths: dict[Gaussian, str] = {}
        weights: dict[Gaussian, float] = {}
        first_use = {
            state: (hmm.name, number)
            for hmm in reversed(models.get_hmms())
            for number, state in enumerate(hmm.states, 2)
        }
        for state in models.get_states():
            name, number = first_use[state]
            needs_quotes = any(character in name for character in ".,(){}")
            name = quote_name(name, quote='"' if needs_quotes else "", octal=True)
            for slot, gaussian in state.streams[0].get_active_components():
                self.item_paths.setdefault(gaussian, f"{name}.state[{number}].mix[{slot + 1}]")
                frame_count = occupancy.get(state, 0.0) * state.streams[0].weights[slot]
                weights[gaussian] = weights.get(gaussian, 1e-10) + frame_count
        self.weights = np.array(list(weights.values()))
        self.means = np.array([gaussian.mean.values for gaussian in weights])
        self.variances = np.array([gaussian.variance.values for gaussian in weights])

    def compute_centroid(self, rows: _Rows) -> FloatArray:
        return np.average(self.means[rows], axis=0, weights=self.weights[rows])

    def compute_distortion(self, rows: _Rows) -> float:
        """Return the weighted sum of the means' Euclidean distances from their centroid."""
        residuals = self.means[rows] - self.compute_centroid(rows)
        return float(self.weights[rows] @ np.linalg.norm(residuals, axis=1))

    def split_cluster(self, rows: _Rows) -> list[_Rows]:
        """Partition `rows` in two by weighted k-means. One part is empty if they are inseparable.

        The loop ends when an assignment repeats, which must happen: there are finitely many. Each
        change lowers the weighted squared error, so the repeat is a fixed point, unless rounding
        causes a cycle.
        """
        means = self.means[rows]
        centroid = self.compute_centroid(rows)
        second_moments = self.variances[rows] + (means - centroid) ** 2
        offset = PERTURBATION * np.average(second_moments, axis=0, weights=self.weights[rows])
        centroids = [centroid + offset, centroid - offset]
        previous_assignments: set[bytes] = set()
        while True:
            distances = [((means - centroid) ** 2).sum(axis=1) for centroid in centroids]
            is_second = distances[1] < distances[0]
            clusters = [rows[~is_second], rows[is_second]]
            assignment = is_second.tobytes()
            if assignment in previous_assignments or not all(map(len, clusters)):
                return clusters
            previous_assignments.add(assignment)
            centroids = [self.compute_centroid(cluster) for cluster in clusters]


def build_regression_tree(
    models: ModelSet,
    occupancy: Mapping[State, float],
    leaf_count: int,
    base: str,
    non_speech: Collection[Gaussian] = (),
) -> tuple[RegressionTree, BaseClasses]:
    """Cluster components by repeatedly splitting the class with the greatest distortion.

    Args:
        models: A single-stream model set.
        occupancy: Occupancy of each state, in frames.
        leaf_count: Number of classes. There are fewer if no class can be split further.
        base: Name of the base class macro that the tree refers to.
        non_speech: Components that form one class, which is never split.

    Returns:
        The tree, and the base classes of its leaves.
    """
    if len(models.widths) > 1:
        raise HtkavError(
            f"a regression tree requires single-stream models, but these have "
            f"{len(models.widths)} streams",
            2640,
        )
    components = _Components(models, occupancy)
    node_numbers = count(2)
    tree = RegressionTree(base, {}, {})
    leaves = {1: np.arange(len(components.item_paths))}
    distortions = {1: components.compute_distortion(leaves[1])}  # Of leaves that may be split.

    def split_leaf(node: int, clusters: list[_Rows]) -> None:
        del distortions[node]
        if all(map(len, clusters)):
            del leaves[node]
            tree.children[node] = [next(node_numbers), next(node_numbers)]
            for child, rows in zip(tree.children[node], clusters, strict=True):
                leaves[child] = rows
                distortions[child] = components.compute_distortion(rows)

    if non_speech:
        is_non_speech = np.array([gaussian in non_speech for gaussian in components.item_paths])
        split_leaf(1, [np.flatnonzero(is_non_speech), np.flatnonzero(~is_non_speech)])
        distortions.pop(2, None)
    min_size = _MIN_COMPONENTS_PER_DIMENSION * models.widths[0]
    while len(leaves) < leaf_count:
        candidates = [node for node in distortions if len(leaves[node]) > min_size]
        if not candidates:
            break
        node = max(candidates, key=distortions.__getitem__)
        split_leaf(node, components.split_cluster(leaves[node]))
    item_paths = list(components.item_paths.values())
    tree.leaves.update({node: [number] for number, node in enumerate(sorted(leaves), 1)})
    item_lists = [",".join(item_paths[row] for row in leaves[node]) for node in sorted(leaves)]
    return tree, BaseClasses(item_lists)
