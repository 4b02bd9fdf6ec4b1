"""Estimating linear transforms of means, variances or features (Gales, 1998).

`g` and `k` are the paper's statistics G(i) and k(i), stacked over the transform's rows i.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.formats.transforms import AffineMap, RegressionTree, Transform
from htkav.hmm.packed import PackedModels
from htkav.hmm.topology import IntArray
from htkav.hmm.training.accumulate import Posteriors, Statistics

_RANK_TOLERANCE = 1e-10  # Eigenvalues of G below this fraction of the largest are treated as zero.


class TransformConfig(NamedTuple):
    """HAdapt's settings. If `blocks` is empty, matrices are full."""

    kind: str
    base: str
    tree: RegressionTree | None = None
    bias: bool = True
    blocks: tuple[int, ...] = ()
    min_frames: float = 1000.0
    iterations: int = 10
    scale_variances: bool = False


def _group_classes(
    occupancy: FloatArray, config: TransformConfig
) -> Iterator[tuple[list[int], list[int]]]:
    """Yield, for each transform, the classes it is estimated from and the classes it applies to."""
    if not (tree := config.tree):
        for index in np.flatnonzero(occupancy > config.min_frames).tolist():
            yield [index], [index]
        return

    def list_classes(node: int) -> list[int]:
        if node in tree.leaves:
            return [number - 1 for number in tree.leaves[node]]
        return [index for child in tree.children[node] for index in list_classes(child)]

    def has_enough_data(node: int) -> bool:
        return bool(occupancy[list_classes(node)].sum() > config.min_frames)

    def visit_node(node: int) -> Iterator[tuple[list[int], list[int]]]:
        children = tree.children.get(node, [])
        for child in filter(has_enough_data, children):
            yield from visit_node(child)
        back_off_classes = [
            index
            for child in children
            if not has_enough_data(child)
            for index in list_classes(child)
        ]
        if node in tree.leaves:
            yield list_classes(node), list_classes(node)
        elif back_off_classes:
            yield list_classes(node), back_off_classes

    if (max_index := max(list_classes(1))) >= len(occupancy):
        raise HtkavError(
            f"the regression tree refers to class {max_index + 1}, "
            f'but "{tree.base}" has {len(occupancy)} classes',
            7035,
        )
    if has_enough_data(1):
        yield from visit_node(1)


def append_ones[Real: np.floating](vectors: NDArray[Real]) -> NDArray[Real]:
    """Return the extended vectors (N, D + 1) of `vectors` (N, D)."""
    return np.hstack([vectors, np.ones((len(vectors), 1), vectors.dtype)])


def sum_outer_products(vectors: NDArray[np.floating], weights: FloatArray) -> FloatArray:
    """Return G (D, E, E): the outer products of `vectors` (N, E), summed by `weights` (N, D)."""
    return np.array([(vectors * column[:, None]).T @ vectors for column in weights.T])


def _solve_mllr_rows(g: FloatArray, k: FloatArray) -> FloatArray:
    """Return a block's least-squares rows; if G is singular, those nearest to the identity."""
    identity = np.eye(*k.shape)
    residual = k - np.einsum("ij,ijk->ik", identity, g)
    inverses = np.linalg.pinv(g, _RANK_TOLERANCE, hermitian=True)
    return identity + np.einsum("ij,ijk->ik", residual, inverses)


def solve_cmllr_rows(
    inverses: FloatArray, k: FloatArray, occupancy: float, iterations: int
) -> FloatArray:
    """Optimise a block's rows one at a time, with the others fixed. `inverses` are those of G."""
    size = len(k)
    offsets = np.einsum("ij,ijk->ik", k, inverses)
    rows = np.eye(size, k.shape[1])
    for _ in range(iterations):
        inverse = np.linalg.inv(rows[:, :size])
        for i in range(size):
            cofactors = inverse[:, i].copy()
            direction = cofactors @ inverses[i, :size]
            a = float(direction[:size] @ cofactors)
            b = float(direction @ k[i])
            # Of the two stationary points, the root with the sign of b has the higher likelihood.
            root = (math.copysign(math.sqrt(b * b + 4 * a * occupancy), b) - b) / (2 * a)
            row = root * direction + offsets[i]
            change = (row - rows[i])[:size] @ inverse
            inverse -= cofactors[:, None] * (change / (1 + change[i]))  # Sherman-Morrison.
            rows[i] = row
    return rows


class TransformEstimator:
    """Accumulates one speaker's statistics, and estimates a transform from them.

    Args:
        packed: The models, with any parent transform already applied.
        classes: Zero-based base class of each packed component.
        class_count: Number of base classes.
        config: The kind and structure of the transform.
    """

    def __init__(
        self, packed: PackedModels, classes: IntArray, class_count: int, config: TransformConfig
    ) -> None:
        self._packed = packed
        self._classes = classes
        self._class_count = class_count
        self._config = config
        self._statistics = Statistics.create_empty(packed)
        self._moments: dict[int, list[FloatArray]] = {}  # CMLLR's G and k, for each class.

    def add(self, posteriors: Posteriors, frames: Features) -> None:
        """Accumulate `frames` (T, D), weighted by their component `posteriors`."""
        packed = self._packed
        posteriors.add_to(self._statistics, packed, frames)
        if self._config.kind != "CMLLR":
            return
        features = packed.prepare_frames(frames)
        classes = self._classes[posteriors.rows]
        for class_index in np.unique(classes).tolist():
            mask = classes == class_index
            frame_indices = posteriors.frame_indices[mask]
            rows = posteriors.rows[mask]
            values = posteriors.values[mask]
            width = self._get_common_width(rows)
            offsets = frame_indices.astype(np.int64) * features.shape[1] + packed.column[rows]
            offsets, vector_indices = np.unique(offsets, return_inverse=True)
            observations = features.ravel()[offsets[:, None] + np.arange(width)]
            vectors = append_ones(observations.astype(float))
            weights = 2 * values[:, None] * packed.precisions[rows, :width]
            vector_weights = np.zeros((len(offsets), width))
            np.add.at(vector_weights, vector_indices, weights)
            g = sum_outer_products(vectors, vector_weights)
            k = (weights * packed.means[rows, :width]).T @ vectors[vector_indices]
            previous_g, previous_k = self._moments.get(class_index, [np.zeros(1)] * 2)
            self._moments[class_index] = [previous_g + g, previous_k + k]

    def _get_common_width(self, rows: IntArray) -> int:
        if len(widths := np.unique(self._packed.width[rows])) > 1:
            raise HtkavError(
                f"components of different widths {widths.tolist()} cannot share a transform", 7035
            )
        return int(widths[0])

    def _estimate_linear(self, classes: Sequence[int], rows: IntArray) -> AffineMap:
        config = self._config
        width = self._get_common_width(rows)
        occupancy = self._statistics.occupancy[rows]
        if sum(blocks := config.blocks or (width,)) != width:
            raise HtkavError(
                f"BLOCKSIZE sums to {sum(blocks)}, but the vector size is {width}", 7035
            )
        if config.kind == "CMLLR":
            moments = (self._moments[index] for index in classes if index in self._moments)
            g, k = (np.sum(terms, axis=0) for terms in zip(*moments, strict=True))
        else:
            means = self._packed.means[rows, :width]
            weights = 2 * self._packed.precisions[rows, :width]
            vectors = append_ones(means.astype(float))
            sums = self._statistics.sums[rows, :width]
            g = sum_outer_products(vectors, occupancy[:, None] * weights)
            k = (weights * (sums + occupancy[:, None] * means)).T @ vectors
        matrix = np.zeros((width, width + 1))
        frame_count = occupancy.sum()
        for block_size, end in zip(blocks, np.cumsum(blocks).tolist(), strict=True):
            block = slice(end - block_size, end)
            columns = list(range(end - block_size, end))
            if config.bias:
                columns.append(width)
            block_g = g[block][:, columns][:, :, columns]
            block_k = k[block][:, columns]
            if config.kind != "CMLLR":
                matrix[block, columns] = _solve_mllr_rows(block_g, block_k)
            elif frame_count <= 2 * len(columns):
                raise HtkavError(
                    f"a CMLLR transform requires more than {2 * len(columns)} frames, "
                    f"but there are {frame_count:.0f}",
                    7035,
                )
            else:
                inverses = np.linalg.pinv(block_g, _RANK_TOLERANCE, hermitian=True)
                matrix[block, columns] = solve_cmllr_rows(
                    inverses, block_k, frame_count, config.iterations
                )
        return AffineMap(matrix[:, :width], matrix[:, width] if config.bias else None, blocks)

    def _estimate_variance_scale(self, rows: IntArray, linear: AffineMap) -> AffineMap:
        width = len(linear.matrix)
        statistics = self._statistics
        means = self._packed.means[rows, :width]
        occupancy = statistics.occupancy[rows, None]
        shifts = means @ linear.matrix.T + (0 if linear.bias is None else linear.bias) - means
        squares = statistics.squares[rows, :width]
        squares = squares + shifts * (occupancy * shifts - 2 * statistics.sums[rows, :width])
        scale = (2 * self._packed.precisions[rows, :width] * squares).sum(axis=0) / occupancy.sum()
        return AffineMap(np.diag(scale), None, (1,) * width)

    def estimate_transform(self, parent: str | None) -> Transform:
        """Estimate the transform from the accumulated statistics.

        Args:
            parent: Name of the parent transform, if there is one.

        Returns:
            The transform. A class with at most `min_frames` frames backs off to its nearest
            ancestor in the regression tree with more, or else is not transformed.
        """
        config = self._config
        occupancy = self._statistics.occupancy
        class_occupancy = np.bincount(self._classes, occupancy, self._class_count).astype(float)
        class_to_linear = [0] * self._class_count
        affine_maps = []
        variance_scales = []
        for source_classes, target_classes in _group_classes(class_occupancy, config):
            mask = np.isin(self._classes, source_classes) & (occupancy > 0)
            rows = np.flatnonzero(mask).astype(np.intc)
            affine_maps.append(self._estimate_linear(source_classes, rows))
            if config.scale_variances:
                variance_scales.append(self._estimate_variance_scale(rows, affine_maps[-1]))
            for class_index in target_classes:
                class_to_linear[class_index] = len(affine_maps)
        transform = Transform(
            config.kind, config.base, affine_maps, class_to_linear, bool(config.tree), parent
        )
        if variance_scales:
            return transform._replace(kind="MLLRVAR", affine_maps=variance_scales, parent=transform)
        return transform
