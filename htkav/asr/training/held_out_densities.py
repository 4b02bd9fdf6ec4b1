"""A trained model's projection and densities, estimated again without the held-out utterances."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched

import numpy as np

from htkav.asr.training.alignment_model import PRIOR_FRAME_COUNT, AlignmentModel
from htkav.asr.training.first_pass import TrainingRun
from htkav.formats.models import Array, FloatArray, Gaussian, Mixture
from htkav.formats.parameters import Features
from htkav.frontend.pipeline import FeaturePipeline
from htkav.frontend.reduction import ClassKind, FrameClasses, fit_visual_projection
from htkav.fusion.rules import compute_log_posteriors
from htkav.hmm.editing.mixtures import smooth_variances
from htkav.hmm.gmm import Gmm
from htkav.subspace.scatter import ClassIndices
from htkav.utils.choices import Modality, ReductionMethod

_BATCH_SIZE = 300  # Utterances whose frames are grouped by state at once.
_MIN_OCCUPANCY = 0.5  # In frames. A component with less is removed.


def refit_projection(
    run: TrainingRun, aligned: AlignmentModel, pipeline: FeaturePipeline, indices: Sequence[int]
) -> FeaturePipeline:
    """Return `pipeline` with its LDA fitted on the utterances `indices` alone.

    Other projections are kept: they are unsupervised, or have too few parameters to overfit.
    """
    reduction = run.config.reduction
    if reduction.base_method is not ReductionMethod.LDA:
        return pipeline
    classes = {ClassKind.STATE: FrameClasses(aligned.get_frame_states, len(aligned.state_indices))}
    unprojected = replace(pipeline, projection=None)
    first, *others = run.get_versions(Modality.VISUAL)
    return fit_visual_projection(
        first, unprojected, reduction, run.failures.add_skipped, indices, classes, others
    )


def _create_gmm(mixture: Mixture) -> Gmm:
    components = mixture.get_active_components()
    return Gmm(
        np.array([mixture.weights[index] for index, _ in components]),
        np.array([gaussian.mean.values for _, gaussian in components]),
        np.array([gaussian.variance.values for _, gaussian in components]),
    )


def _estimate_mixture(statistics: FloatArray) -> tuple[float, Mixture]:
    """Return the occupancy and the mixture for rows of a count, D sums and D sums of squares."""
    counts = statistics[:, 0]
    statistics = statistics[counts >= min(_MIN_OCCUPANCY, counts.max())]
    counts = statistics[:, 0]
    means, squares = np.hsplit(statistics[:, 1:] / counts[:, None], 2)
    variances = np.maximum(squares - means**2, 1e-12)
    components: list[Gaussian | None] = [
        Gaussian(Array(mean), Array(variance))
        for mean, variance in zip(means, variances, strict=True)
    ]
    return counts.sum(), Mixture((counts / counts.sum()).tolist(), components)


def reestimate_mixtures(
    mixtures: Sequence[Mixture], utterances: Iterable[tuple[ClassIndices, Features, Features]]
) -> dict[int, Mixture]:
    """Estimate each state's mixture from `utterances` alone, by single-pass retraining.

    Args:
        mixtures: The density of each state. They only assign frames to components.
        utterances: The state index of each frame, the features that `mixtures` model, and the
            features of the same frames that the result is to model.

    Returns:
        The mixture of each state that has frames, by its index.
    """
    gmms = list(map(_create_gmm, mixtures))
    statistics: dict[int, FloatArray] = {}
    for batch in batched(utterances, _BATCH_SIZE, strict=False):
        states, source, target = (np.concatenate(arrays) for arrays in zip(*batch, strict=True))
        order = np.argsort(states, kind="stable")
        state_indices, starts = np.unique(states[order], return_index=True)
        for state, rows in zip(state_indices.tolist(), np.split(order, starts[1:]), strict=True):
            posteriors = np.exp(compute_log_posteriors(gmms[state].compute_log_joint(source[rows])))
            values = target[rows].astype(float)
            moments = np.column_stack([np.ones(len(rows)), values, values**2])
            statistics[state] = statistics.get(state, 0) + posteriors.T @ moments
    estimates = {state: _estimate_mixture(values) for state, values in statistics.items()}
    smooth_variances(list(estimates.values()), PRIOR_FRAME_COUNT)
    return {state: mixture for state, (_, mixture) in estimates.items()}
