"""The maximisation step of training: new parameters from statistics."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from htkav.formats.models import MIN_WEIGHT, Array, FloatArray, Hmm
from htkav.hmm.packed import PackedModels
from htkav.hmm.training.accumulate import Statistics


@dataclass(frozen=True)
class UpdateConfig:
    """The parameters to re-estimate, and their floors."""

    means: bool = True
    variances: bool = True
    weights: bool = True
    transitions: bool = True
    min_variance: float = 0.0  # Applies to the streams that have no varFloor macro.
    min_weight: float = 0.0
    min_examples: int = 1
    prior_frames: float = 0.0  # MAP's tau: the weight of the current parameters, in frames.


def update_models(packed: PackedModels, statistics: Statistics, update: UpdateConfig) -> list[Hmm]:
    """Re-estimate `packed.models` in place. The arrays of `packed` are stale afterwards.

    Args:
        packed: The models that `statistics` were accumulated with.
        statistics: Sufficient statistics.
        update: The parameters to re-estimate.

    Returns:
        The models skipped for having fewer than `update.min_examples` examples. A part that such a
        model shares with an updated one is still updated, from the data of both.
    """
    topology = packed.topology
    model_mask = statistics.example_counts >= max(update.min_examples, 1)
    updated_hmms = [packed.hmms[index] for index in np.flatnonzero(model_mask).tolist()]
    state_mask = np.zeros(len(packed.states), bool)
    state_mask[[packed.state_index[state] for hmm in updated_hmms for state in hmm.states]] = True
    mixture_mask = np.repeat(state_mask, len(packed.models.widths))
    if update.transitions:
        for matrix_index in set(topology.matrix_index[model_mask].tolist()):
            counts = topology.build_count_matrix(matrix_index, statistics.arc_counts)
            totals = counts.sum(axis=1, keepdims=True)
            matrix = topology.matrices[matrix_index]
            matrix.values = np.divide(counts, totals, out=matrix.values.copy(), where=totals > 0)
    if update.weights:
        _update_weights(packed, statistics.occupancy, mixture_mask, update)
    component_mask = np.repeat(mixture_mask, np.diff(packed.first_component))
    for stream in range(len(packed.models.widths)):
        _update_gaussians(packed, statistics, stream, component_mask, update)
    return [packed.hmms[index] for index in np.flatnonzero(~model_mask).tolist()]


def _update_weights(
    packed: PackedModels,
    occupancy: FloatArray,
    mixture_mask: NDArray[np.bool_],
    update: UpdateConfig,
) -> None:
    all_counts = occupancy.tolist()
    first_component = packed.first_component.tolist()
    floor = update.min_weight
    for index in np.flatnonzero(mixture_mask).tolist():
        mixture = packed.mixtures[index]
        counts = all_counts[first_component[index] : first_component[index + 1]]
        if update.prior_frames and any(counts):
            prior = update.prior_frames * int(packed.width[first_component[index]])
            old_weights = (mixture.weights[slot] for slot, _ in mixture.get_active_components())
            counts = [
                count + max(prior * weight - 1, 0)
                for count, weight in zip(counts, old_weights, strict=True)
            ]
        if len(counts) == 1 or not (total := sum(counts)):
            continue
        weights = [count / total if count > MIN_WEIGHT * total else 0.0 for count in counts]
        if floor and (below_floor := [weight for weight in weights if weight < floor]):
            scale = (1 - floor * len(below_floor)) / (1 - sum(below_floor))
            weights = [floor if weight < floor else weight * scale for weight in weights]
        for (slot, _), weight in zip(mixture.get_active_components(), weights, strict=True):
            mixture.weights[slot] = weight


class _TiedVectors:
    """Groups the components that share a mean or variance vector, to pool their statistics."""

    def __init__(self, vectors: list[Array]) -> None:
        indices: dict[Array, int] = {}
        self.group = np.array([indices.setdefault(vector, len(indices)) for vector in vectors])
        self.vectors = list(indices)

    def sum_by_group(self, values: FloatArray) -> FloatArray:
        if len(self.vectors) == len(self.group):
            return values
        totals = np.zeros((len(self.vectors), *values.shape[1:]))
        np.add.at(totals, self.group, values)
        return totals

    def average_by_group(
        self,
        values: FloatArray,
        occupancy: FloatArray,
        prior_frames: float,
        prior_value: FloatArray | float,
    ) -> FloatArray:
        """Average over each group's frames and `prior_frames` frames of `prior_value`."""
        frame_counts = np.maximum(self.sum_by_group(occupancy) + prior_frames, 1e-300)
        return (self.sum_by_group(values) + prior_frames * prior_value) / frame_counts[:, None]

    def assign_values(self, values: FloatArray, mask: FloatArray, occupancy: FloatArray) -> None:
        """Set the vector of each group that has a component in `mask` and nonzero occupancy."""
        indices = np.flatnonzero(self.sum_by_group(mask) * self.sum_by_group(occupancy))
        for index in indices.tolist():
            self.vectors[index].values = values[index]


def _update_gaussians(
    packed: PackedModels,
    statistics: Statistics,
    stream: int,
    component_mask: NDArray[np.bool_],
    update: UpdateConfig,
) -> None:
    rows = np.flatnonzero(packed.stream_index == stream)
    width = packed.models.widths[stream]
    gaussians = [packed.gaussians[row] for row in rows.tolist()]
    mask = component_mask[rows].astype(float)
    occupancy = statistics.occupancy[rows]
    sums = statistics.sums[rows, :width]
    squares = statistics.squares[rows, :width]
    means = _TiedVectors([gaussian.mean for gaussian in gaussians])
    variances = _TiedVectors([gaussian.variance for gaussian in gaussians])
    if update.means:
        shifts = means.average_by_group(sums, occupancy, update.prior_frames, 0)
        old_means = np.array([vector.values for vector in means.vectors], np.float32)
        means.assign_values(old_means + shifts, mask, occupancy)
        # As in HTK, a variance that several Gaussians share is estimated about the old means.
        use_counts = Counter(gaussian.variance for gaussian in set(gaussians))
        is_untied = np.array([[use_counts[gaussian.variance] == 1] for gaussian in gaussians])
        shifts = shifts[means.group] * is_untied
        squares = squares + shifts * (occupancy[:, None] * shifts - 2 * sums)
    if update.variances:
        floor = packed.models.get_variance_floor(stream)
        old_variances = np.array([vector.values for vector in variances.vectors])
        values = variances.average_by_group(squares, occupancy, update.prior_frames, old_variances)
        values = np.maximum(values, update.min_variance if floor is None else floor)
        # Without a floor, a component with one frame has zero variance; it keeps the old one.
        values = np.where(values > 1e-12 * old_variances, values, old_variances)
        variances.assign_values(values, mask, occupancy)
