"""Isolated-unit training of one model: initialisation (HInit), then Baum-Welch (HRest)."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray, ModelSet
from htkav.formats.parameters import Features
from htkav.hmm.packed import PackedModels
from htkav.hmm.training.accumulate import Example, Statistics, accumulate_statistics
from htkav.hmm.training.kmeans import cluster_frames
from htkav.hmm.training.update import UpdateConfig, update_models
from htkav.utils.parallel import map_in_threads

_BATCH_FRAMES = 4000


class Iteration(NamedTuple):
    """The mean log likelihood, before the update, of the `segment_count` segments with a path."""

    log_likelihood: float
    segment_count: int
    converged: bool


def segment_uniformly(models: ModelSet, segments: Sequence[Features], update: UpdateConfig) -> None:
    """Initialise a model in place by uniform segmentation and k-means within each state.

    Args:
        models: A set of exactly one model.
        segments: Training examples, each of shape (frame_count, dimension).
        update: The parameters to estimate.
    """
    (hmm,) = models.get_hmms()
    for _, gaussian in models.gaussians():  # A prototype's values are placeholders, possibly 0.
        if not (gaussian.variance.values > 0).all():
            gaussian.variance.values = np.ones_like(gaussian.variance.values)
    packed = PackedModels(models)
    frames = packed.reorder_columns(np.concatenate(segments))
    state_count = np.float32(len(hmm.states))
    positions = [
        np.arange(len(segment), dtype=np.float32) / (np.float32(len(segment)) / state_count)
        for segment in segments
    ]
    states = np.array([packed.state_index[state] for state in hmm.states])
    alignment = states[np.concatenate(positions).astype(int)]

    statistics = Statistics.create_empty(packed)
    statistics.example_counts += len(segments)
    for mixture_index in range(len(packed.mixtures)):
        state, stream = divmod(mixture_index, len(models.widths))
        state_frames = frames[alignment == state, slice(*packed.first_column[stream : stream + 2])]
        width = state_frames.shape[1]
        first_row, end_row = packed.first_component[mixture_index : mixture_index + 2]
        try:
            assignments = cluster_frames(state_frames, end_row - first_row)
        except HtkavError as error:
            raise HtkavError(f'state {state + 2} of "{hmm.name}": {error}', 7120) from None
        for row in range(first_row, end_row):
            residuals: FloatArray = state_frames[assignments == row - first_row].astype(float)
            residuals -= packed.means[row, :width]
            statistics.occupancy[row] = len(residuals)
            statistics.sums[row, :width] = residuals.sum(axis=0)
            statistics.squares[row, :width] = (residuals**2).sum(axis=0)
    update_models(packed, statistics, update)


def reestimate_model(
    models: ModelSet,
    segments: Sequence[Features],
    update: UpdateConfig,
    *,
    viterbi: bool,
    iterations: int = 20,
    tolerance: float = 1e-4,
) -> Iterator[Iteration]:
    """Re-estimate a model in place until it converges.

    Args:
        models: A set of exactly one model.
        segments: Training examples, each of shape (frame_count, dimension).
        update: The parameters to re-estimate.
        viterbi: Use Viterbi training (HInit) instead of Baum-Welch (HRest).
        iterations: Maximum number of iterations.
        tolerance: Stop when the mean log likelihood per segment changes by less than this.

    Yields:
        The result of each iteration.
    """
    batch_size = max(1, _BATCH_FRAMES * len(segments) // sum(map(len, segments)))
    example_batches = list(
        batched((Example(segment, (0,)) for segment in segments), batch_size, strict=False)
    )
    previous_log_likelihood = -np.inf
    for _iteration in range(iterations):
        packed = PackedModels(models)
        is_single_gaussian = len(models.widths) == 1 and packed.max_component_count == 1
        accumulate_batch = partial(
            accumulate_statistics,
            packed,
            viterbi=viterbi,
            use_stream_weights=viterbi or is_single_gaussian,
            min_posterior=1e-9,
        )
        total = Statistics.create_empty(packed)
        for statistics, _ in map_in_threads(accumulate_batch, example_batches):
            total.add(statistics)
        if not (segment_count := int(total.example_counts[0])):
            raise HtkavError(f'no example has a path through "{packed.hmms[0].name}"', 2226)
        log_likelihood = total.log_likelihood / segment_count
        converged = abs(log_likelihood - previous_log_likelihood) < tolerance
        if not (converged and viterbi):
            update_models(packed, total, update)
        yield Iteration(log_likelihood, segment_count, converged)
        if converged:
            return
        previous_log_likelihood = log_likelihood
