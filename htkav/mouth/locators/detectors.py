"""Classifiers of image patches as target or background, with the six scores of Lucey 5.1.6."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.hmm.gmm import Gmm, fit_gmm
from htkav.subspace.scatter import Scatter

SCORE_NAMES = ("OS-L1", "OS-L2", "RS-L1", "OS+RS-L1", "CS-L2", "DS-L2")
DEFAULT_SCORE = SCORE_NAMES[-1]

_SUBSPACE_DIMENSION = 30
_REDUCED_DIMENSION = 5  # Of the subspace for the scores that use the residual.
_TARGET_COMPONENTS = 8
_BACKGROUND_COMPONENTS = 16


class Detector(NamedTuple):
    """A linear subspace, and the class densities in it.

    Attributes:
        mean: Origin of the subspace, of shape (input_dimension,).
        basis: Matrix of shape (input_dimension, subspace_dimension).
        target: Density of the target class, or None to omit that term.
        background: Density of the background class, or None to omit that term.
        residual_variance: Variance outside the subspace, or 0 to omit that term.
    """

    mean: Features
    basis: Features
    target: Gmm | None = None
    background: Gmm | None = None
    residual_variance: float = 0.0

    def score(self, patches: Features) -> FloatArray:
        """Score normalised `patches` of shape (N, input_dimension). Targets score higher."""
        projections = patches @ self.basis - self.mean @ self.basis
        scores = np.zeros(len(patches))
        if self.target:
            scores += self.target.compute_log_density(projections)
        if self.background:
            scores -= self.background.compute_log_density(projections)
        if self.residual_variance:
            squared_residuals = ((patches - self.mean) ** 2).sum(1) - (projections**2).sum(1)
            scores -= squared_residuals / (2 * self.residual_variance)
        return scores

    def to_arrays(self, prefix: str) -> dict[str, Any]:
        """Return the parameters, under keys that begin with `prefix`."""
        arrays = {"mean": self.mean, "basis": self.basis, "residual": self.residual_variance}
        for class_name, gmm in (("target", self.target), ("background", self.background)):
            if gmm:
                arrays |= {f"{class_name}.{key}": array for key, array in gmm._asdict().items()}
        return {f"{prefix}.{key}": array for key, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], prefix: str) -> Detector:
        """Create a detector from the result of `to_arrays`."""

        def read_gmm(class_name: str) -> Gmm | None:
            if f"{prefix}.{class_name}.means" not in arrays:
                return None
            return Gmm(*(arrays[f"{prefix}.{class_name}.{field}"] for field in Gmm._fields))

        return cls(
            arrays[f"{prefix}.mean"],
            arrays[f"{prefix}.basis"],
            read_gmm("target"),
            read_gmm("background"),
            float(arrays[f"{prefix}.residual"]),
        )


def fit_two_class_detector(
    targets: Features, backgrounds: Features, basis: FloatArray, component_counts: tuple[int, int]
) -> Detector:
    """Fit a GMM to each class in a subspace.

    Args:
        targets: Samples of shape (target_count, input_dimension).
        backgrounds: Samples of shape (background_count, input_dimension).
        basis: Matrix of shape (input_dimension, subspace_dimension).
        component_counts: The sizes of the target GMM and of the background GMM.
    """
    mean = targets.mean(axis=0)
    axes = basis.astype(np.float32)
    target_gmm = fit_gmm((targets - mean) @ axes, component_counts[0])
    background_gmm = fit_gmm((backgrounds - mean) @ axes, component_counts[1])
    return Detector(mean, axes, target_gmm, background_gmm)


def _fit_discriminant_basis(
    targets: Features, backgrounds: Features, target_basis: FloatArray
) -> FloatArray:
    """Run LDA on clusters within each class, which yields more than one direction (5.1.5)."""
    component_counts = _TARGET_COMPONENTS, _BACKGROUND_COMPONENTS
    background_basis = Scatter().add(backgrounds).fit_pca(_SUBSPACE_DIMENSION)
    joint_basis = np.linalg.qr(np.hstack([target_basis, background_basis]))[0]
    clusters = fit_two_class_detector(targets, backgrounds, joint_basis, component_counts)
    assert clusters.target
    assert clusters.background
    projections = (np.vstack([targets, backgrounds]) - clusters.mean) @ clusters.basis
    target_scores = clusters.target.compute_log_joint(projections[: len(targets)])
    background_scores = clusters.background.compute_log_joint(projections[len(targets) :])
    cluster_indices = np.append(
        target_scores.argmax(axis=1), background_scores.argmax(axis=1) + _TARGET_COMPONENTS
    )
    cluster_count = sum(component_counts)
    scatter = Scatter(cluster_count).add(projections, cluster_indices)
    return joint_basis @ scatter.fit_lda(cluster_count - 1)


def train_detectors(targets: Features, backgrounds: Features) -> dict[str, Detector]:
    """Train a detector for each of `SCORE_NAMES`, on patches of shape (count, pixel_count)."""
    component_counts = _TARGET_COMPONENTS, _BACKGROUND_COMPONENTS
    target_scatter = Scatter().add(targets)
    target_basis = target_scatter.fit_pca(_SUBSPACE_DIMENSION)
    common_basis = Scatter().add(np.vstack([targets, backgrounds])).fit_pca(_SUBSPACE_DIMENSION)
    discriminant_basis = _fit_discriminant_basis(targets, backgrounds, target_basis)

    object_detector = fit_two_class_detector(targets, backgrounds, target_basis, component_counts)
    mean = object_detector.mean
    reduced_basis = object_detector.basis[:, :_REDUCED_DIMENSION]
    reduced_gmm = fit_gmm((targets - mean) @ reduced_basis, _TARGET_COMPONENTS)
    residual_axis = target_basis[:, _REDUCED_DIMENSION]
    residual_variance = float(
        residual_axis @ target_scatter.compute_covariance() @ residual_axis / 2
    )
    detectors = (
        object_detector._replace(background=None),
        object_detector,
        Detector(mean, reduced_basis, residual_variance=residual_variance),
        Detector(mean, reduced_basis, reduced_gmm, residual_variance=residual_variance),
        fit_two_class_detector(targets, backgrounds, common_basis, component_counts),
        fit_two_class_detector(targets, backgrounds, discriminant_basis, component_counts),
    )
    return dict(zip(SCORE_NAMES, detectors, strict=True))
