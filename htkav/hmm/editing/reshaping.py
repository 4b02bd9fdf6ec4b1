"""Changing the transitions, streams and variance floors of models."""

from collections.abc import Mapping, Sequence

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.kinds import Kind, get_stream_columns
from htkav.formats.models import Array, FloatArray, Gaussian, Mixture, ModelSet, State


def set_transition(matrix: Array, source: int, target: int, probability: float) -> None:
    """Set the transition from `source` to `target` (counted from 1), and renormalise its row."""
    state_count = len(matrix.values)
    if not (1 <= source < state_count and 2 <= target <= state_count):
        raise HtkavError(
            f"a model of {state_count} states has no transition from {source} to {target}", 2632
        )
    row = matrix.values[source - 1]
    row[target - 1] = 0
    if not 0 <= probability <= 1 or not (row.any() or probability):
        raise HtkavError(
            f"with probability {probability}, the transitions from state {source} "
            "are not a probability distribution",
            2632,
        )
    row *= (1 - probability) / (row.sum() or 1)
    row[target - 1] = probability
    row /= row.sum()


def _list_all_states(models: ModelSet) -> list[State]:
    """Return the states of the models, and any state macros that no model uses."""
    macros = [part for part in models.macros.values() if isinstance(part, State)]
    return list(dict.fromkeys(models.get_states() + macros))


def split_streams(models: ModelSet, widths: Sequence[int]) -> None:
    """Split the one stream into `widths`, copying the mixture weights and untying Gaussians."""
    if len(models.widths) != 1 or sum(widths) != models.widths[0] or min(widths) < 1:
        raise HtkavError(
            f"stream widths {models.widths} cannot be split into {tuple(widths)}", 2640
        )
    streams = get_stream_columns(models.kind or Kind("USER"), widths)

    def select_columns(gaussian: Gaussian, columns: list[int]) -> Gaussian:
        mean = gaussian.mean.values
        variance = gaussian.variance.values
        return Gaussian(Array(mean[columns]), Array(variance[columns]))

    for state in _list_all_states(models):
        (mixture,) = state.streams
        state.weights = None
        state.streams = [
            Mixture(
                mixture.weights.copy(),
                [g and select_columns(g, columns) for g in mixture.components],
            )
            for columns in streams
        ]
    floor = models.get_variance_floor(0)
    models.macros = {key: part for key, part in models.macros.items() if key[0] not in "muvw"}
    models.widths = tuple(widths)
    if floor is not None:
        set_floors(models, [floor[columns] for columns in streams])


def set_stream_width(models: ModelSet, stream: int, width: int) -> None:
    """Truncate `stream` (zero-based) to `width`, or pad its means with 0 and variances with 1."""
    if not 0 <= stream < len(models.widths) or width < 1:
        raise HtkavError(f"cannot set the width of stream {stream + 1} to {width}", 2632)

    def resize_vector(vector: Array, fill_value: float) -> None:
        vector.values = np.append(vector.values, np.full(width, fill_value))[:width]

    for state in _list_all_states(models):
        for gaussian in filter(None, state.streams[stream].components):
            resize_vector(gaussian.mean, 0.0)
            resize_vector(gaussian.variance, 1.0)
    if isinstance(floor := models.macros.get(("v", f"varFloor{stream + 1}")), Array):
        resize_vector(floor, 1.0)
    models.widths = (*models.widths[:stream], width, *models.widths[stream + 1 :])


def set_floors(models: ModelSet, floors: Sequence[FloatArray]) -> None:
    """Define or replace the `varFloorN` macros."""
    for stream, floor in enumerate(floors, 1):
        models.define_macro("v", f"varFloor{stream}", Array(floor))


def apply_floors(models: ModelSet) -> None:
    """Floor every variance at its stream's `varFloorN` macro."""
    for stream, gaussian in models.gaussians():
        if (floor := models.get_variance_floor(stream)) is not None:
            gaussian.variance.values = np.maximum(gaussian.variance.values, floor)


def floor_at_percentile(models: ModelSet, percentile: float) -> None:
    """Floor each dimension's variances at their `percentile` (0 to 100)."""
    for stream in range(len(models.widths)):
        vectors = list(
            dict.fromkeys(g.variance for index, g in models.gaussians() if index == stream)
        )
        sorted_variances = np.sort([vector.values for vector in vectors], axis=0)
        floor = sorted_variances[
            min(int(len(sorted_variances) * percentile / 100), len(sorted_variances) - 1)
        ]
        for vector in vectors:
            vector.values = np.maximum(vector.values, floor)


def average_variances(models: ModelSet, occupancy: Mapping[State, float]) -> list[FloatArray]:
    """Return each stream's occupancy-weighted mean component variance, of shape (width,)."""
    averages = []
    for stream in range(len(models.widths)):
        pairs = [
            (frame_count * state.streams[stream].weights[slot], gaussian.variance.values)
            for state, frame_count in occupancy.items()
            for slot, gaussian in state.streams[stream].get_active_components()
        ]
        weights, variances = zip(*pairs, strict=True)
        averages.append(np.average(variances, axis=0, weights=weights))
    return averages
