"""Scatter statistics of labelled vectors, and the transforms fitted to them: PCA, LDA and MLLT."""

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features

ClassIndices = NDArray[np.intp]

_RIDGE = 1e-4  # Relative to the mean variance. Regularises near-singular directions.
# With fewer vectors per dimension than this, LDA overfits the within-class covariance, and the
# overconfident stream dominates the other. The ridge is then increased.
_MIN_VECTORS_PER_DIMENSION = 100
_SMALL_SAMPLE_RIDGE = 30
_MLLT_ITERATION_COUNT = 20


def _compute_leading_eigenvectors(scatter: FloatArray, count: int) -> FloatArray:
    return np.linalg.eigh(scatter)[1][:, ::-1][:, :count]


def _normalise_signs(basis: FloatArray) -> FloatArray:
    return basis * np.sign(basis[abs(basis).argmax(axis=0), np.arange(basis.shape[1])])


class Scatter:
    """Accumulates each class's count and sum, and the sum of outer products.

    Args:
        class_count: The number of classes.
        per_class: Whether to keep the outer products per class, as `fit_mllt` requires.
    """

    def __init__(self, class_count: int = 1, *, per_class: bool = False) -> None:
        self._counts = np.zeros(class_count)
        self._is_per_class = per_class
        self._origin: Features = np.zeros(0, np.float32)
        self._sums, self._outer_products = np.zeros((2, 0, 0))

    def add(self, vectors: Features, classes: ClassIndices | None = None) -> Scatter:
        """Accumulate `vectors` (N, D) with class indices `classes` (N,). Class -1 is skipped."""
        classes = np.zeros(len(vectors), np.intp) if classes is None else classes
        order = np.argsort(classes, kind="stable")[np.count_nonzero(classes < 0) :]
        if not len(order):
            return self
        if not len(self._origin):
            self._origin = vectors.mean(axis=0)
            dimension = vectors.shape[1]
            self._sums = np.zeros((len(self._counts), dimension))
            self._outer_products = np.zeros(
                (len(self._counts) if self._is_per_class else 1, dimension, dimension)
            )
        deviations = vectors[order] - self._origin
        class_indices, starts = np.unique(classes[order], return_index=True)
        self._sums[class_indices] += np.add.reduceat(deviations, starts)
        self._counts[class_indices] += np.diff(starts, append=len(deviations))
        groups = zip(class_indices, np.split(deviations, starts[1:]), strict=True)
        for class_index, group in groups if self._is_per_class else [(0, deviations)]:
            self._outer_products[class_index] += group.T @ group
        return self

    @property
    def mean(self) -> FloatArray:
        """The mean of all the vectors."""
        return self._origin + self._sums.sum(axis=0) / self._counts.sum()

    def compute_covariance(self) -> FloatArray:
        """Return the covariance of all the vectors."""
        if self._counts.any():
            shift = self.mean - self._origin
            covariance = self._outer_products.sum(axis=0) / self._counts.sum() - np.outer(
                shift, shift
            )
            if covariance.trace() > 0:
                return covariance
        raise HtkavError("the features have zero variance, so they cannot be reduced")

    def fit_pca(self, output_dimension: int) -> FloatArray:
        """Return the leading principal components as the columns of (D, output_dimension)."""
        return _normalise_signs(
            _compute_leading_eigenvectors(self.compute_covariance(), output_dimension)
        )

    def fit_lda(self, output_dimension: int, *, pca_dimension: int = 0) -> FloatArray:
        """Fit a linear discriminant analysis.

        Args:
            output_dimension: The maximum number of directions. It is also limited to one fewer
                than the number of observed classes.
            pca_dimension: If not 0, restrict the directions to this many principal components.

        Returns:
            Matrix of shape (D, direction_count), scaled to unit within-class variance.
        """
        covariance = self.compute_covariance()
        is_observed = self._counts > 0
        counts = self._counts[is_observed, None]
        class_means = self._sums[is_observed] / counts + self._origin
        between_factor = (class_means - self.mean) * np.sqrt(counts / counts.sum())
        if pca_dimension:
            pca_basis = self.fit_pca(pca_dimension)
            covariance = pca_basis.T @ covariance @ pca_basis
            between_factor = between_factor @ pca_basis
        eigenvalues, eigenvectors = np.linalg.eigh(covariance - between_factor.T @ between_factor)
        sample_deficit = max(
            (len(covariance) / counts.sum()) ** 2 - _MIN_VECTORS_PER_DIMENSION**-2, 0
        )
        ridge = (
            (_RIDGE + _SMALL_SAMPLE_RIDGE * sample_deficit) * covariance.trace() / len(covariance)
        )
        whitening = eigenvectors / np.sqrt(eigenvalues.clip(0) + ridge)
        between_factor = between_factor @ whitening
        basis = whitening @ _compute_leading_eigenvectors(
            between_factor.T @ between_factor,
            min(output_dimension, max(int(is_observed.sum()) - 1, 1)),
        )
        return _normalise_signs(pca_basis @ basis if pca_dimension else basis)

    def fit_mllt(self) -> FloatArray:
        """Return the (D, D) transform that maximises the likelihood of diagonal class Gaussians."""
        covariance = self.compute_covariance()
        is_observed = self._counts > 0
        counts = self._counts[is_observed]
        means = self._sums[is_observed] / self._counts[is_observed, None]
        class_scatters = (
            self._outer_products[is_observed]
            - counts[:, None, None] * means[:, :, None] * means[:, None, :]
        )
        dimension = len(covariance)
        # Smooth each class covariance with a prior of `dimension` frames of the pooled one.
        pooled = class_scatters.sum(
            axis=0
        ) / counts.sum() + 1e-6 * covariance.trace() / dimension * np.eye(dimension)
        covariances = (class_scatters + dimension * pooled) / (counts + dimension)[:, None, None]
        rows = np.eye(dimension)
        for row in list(range(dimension)) * _MLLT_ITERATION_COUNT:
            weights = counts / (covariances @ rows[row] @ rows[row])
            cofactors = np.linalg.inv(rows)[:, row]
            direction = np.linalg.solve(np.tensordot(weights, covariances, 1), cofactors)
            rows[row] = direction * np.sqrt(counts.sum() / (cofactors @ direction))
        return rows.T
