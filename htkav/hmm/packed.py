"""A model set as flat arrays, and the scores of its states."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.kinds import Kind, get_stream_columns
from htkav.formats.models import Array, FloatArray, Gaussian, Hmm, Mixture, ModelSet, State
from htkav.formats.parameters import Features
from htkav.hmm import kernels
from htkav.hmm.topology import IntArray, Topology, compute_offsets

_gaussians = kernels.load_kernel(next(iter(kernels.list_supported_variants()), "gaussians"))


class StreamTransform(NamedTuple):
    """The affine transform `matrix @ frame[columns] + bias` of one stream."""

    columns: slice
    matrix: FloatArray
    bias: FloatArray


class PackedModels:
    """A snapshot of a model set. A tied state appears once, so it is scored once.

    Mixture `m = state * stream_count + stream` has the rows `first_component[m]` up to
    `first_component[m + 1]` of `means` and `precisions`. Rows are as wide as the widest stream.
    A component reads `width[row]` columns of a frame from `column[row]`. Adaptation adds
    `stream_transforms`, whose outputs are appended to each frame as further columns.
    """

    def __init__(self, models: ModelSet) -> None:
        self.models = models
        self.hmms = models.get_hmms()
        if not self.hmms:
            raise HtkavError("the model set contains no models", 7030)
        self.hmm_index = {hmm: index for index, hmm in enumerate(self.hmms)}
        self.states = models.get_states()
        self.state_index = {state: index for index, state in enumerate(self.states)}
        self.topology = Topology(self.hmms, self.state_index)

        widths = models.widths
        self.first_column = compute_offsets(list(widths))
        streams = get_stream_columns(models.kind or Kind("USER"), widths)
        self.column_order = [column for stream in streams for column in stream]
        self.stream_weights = np.ones((len(self.states), len(widths)), np.float32)
        for index, state in enumerate(self.states):
            if state.weights:
                self.stream_weights[index] = state.weights.values

        self.mixtures: list[Mixture] = [m for state in self.states for m in state.streams]
        active_components = [mixture.get_active_components() for mixture in self.mixtures]
        component_counts = [len(components) for components in active_components]
        self.first_component = compute_offsets(component_counts)
        self.max_component_count = max(component_counts)
        self.gaussians: list[Gaussian] = [
            gaussian for components in active_components for _, gaussian in components
        ]
        mixture_streams = np.arange(len(self.mixtures)) % len(widths)
        self.stream_index = np.repeat(mixture_streams, component_counts)
        weights = [
            mixture.weights[slot]
            for mixture, components in zip(self.mixtures, active_components, strict=True)
            for slot, _ in components
        ]
        self.column = self.first_column[self.stream_index]
        self.width = np.diff(self.first_column)[self.stream_index]
        self.stream_transforms: list[StreamTransform] = []
        self._pack_gaussians()
        self.constants = (self.log_normalisers + np.log(weights)).astype(np.float32)

    @classmethod
    def from_mixtures(cls, mixtures: Sequence[Mixture]) -> tuple[PackedModels, IntArray]:
        """Pack the densities of one stream. Also return the packed state index of each."""
        states = [State([mixture]) for mixture in mixtures]
        dimension = len(mixtures[0].get_active_components()[0][1].mean.values)
        models = ModelSet(None, (dimension,))
        transitions = Array(np.eye(3, k=1))
        for index, state in enumerate(states):
            models.define_macro("h", str(index), Hmm([state], transitions))
        packed = cls(models)
        return packed, np.array([packed.state_index[state] for state in states], np.intc)

    def _pack_gaussians(self) -> None:
        shape = len(self.gaussians), max(self.models.widths)
        self.means, self.precisions = np.zeros((2, *shape), np.float32)
        self.log_normalisers = np.empty(shape[0], np.float32)  # The log density at the mean.
        for stream, width in enumerate(self.models.widths):
            rows = np.flatnonzero(self.stream_index == stream)
            gaussians = [self.gaussians[row] for row in rows.tolist()]
            means = np.array([gaussian.mean.values for gaussian in gaussians])
            variances = np.array([gaussian.variance.values for gaussian in gaussians])
            is_valid = (np.isfinite(means + variances) & (variances > 1e-30)).all(axis=1)
            if not is_valid.all():
                raise self._create_invalid_gaussian_error(int(rows[np.argmin(is_valid)]))
            self.means[rows, :width] = means
            self.precisions[rows, :width] = 0.5 / variances
            gconsts = width * math.log(2 * math.pi) + np.log(variances).sum(1)
            self.log_normalisers[rows] = -0.5 * gconsts

    @cached_property
    def distance_terms(self) -> Features:
        """Interleaved pairs (a, b) per row: sum((a * x - b) ** 2) is the row's distance from x."""
        scales = np.sqrt(self.precisions)
        return np.stack([scales, scales * self.means], axis=2).reshape(len(scales), -1)

    def _create_invalid_gaussian_error(self, row: int) -> HtkavError:
        mixture_index = int(np.searchsorted(self.first_component, row, side="right")) - 1
        state = self.states[mixture_index // len(self.models.widths)]
        hmm = next(hmm for hmm in self.hmms if state in hmm.states)
        location = f'state {hmm.states.index(state) + 2} of the model "{hmm.name}"'
        return HtkavError(f"{location} has a variance that is not positive, or a NaN", 7031)

    def reorder_columns(self, frames: Features) -> Features:
        """Validate `frames` (T, D), and return them as float32 with each stream contiguous."""
        dimension = len(self.column_order)
        if frames.ndim != 2 or frames.shape[1] != dimension:
            raise HtkavError(
                f"frames have shape {frames.shape}, but the models' vector size is {dimension}",
                7032,
            )
        if not np.isfinite(frames).all():
            raise HtkavError("the frames contain NaN or infinity", 6350)
        if self.column_order != sorted(self.column_order):
            frames = frames[:, self.column_order]
        return np.ascontiguousarray(frames, np.float32)

    def prepare_frames(self, frames: Features) -> Features:
        """Reorder the columns of `frames` (T, D), and append the outputs of `stream_transforms`."""
        frames = self.reorder_columns(frames)
        outputs = [
            frames[:, columns] @ matrix.T + bias for columns, matrix, bias in self.stream_transforms
        ]
        return np.hstack([frames, *outputs], dtype=np.float32) if outputs else frames

    def create_scorer(self, frames: Features, *, use_stream_weights: bool = True) -> Any:
        """Return a `GaussianScorer` kernel for `frames` (T, D)."""
        weights = self.stream_weights if use_stream_weights else np.ones_like(self.stream_weights)
        return _gaussians.GaussianScorer(self, self.prepare_frames(frames), weights)

    def compute_state_scores(self, frames: Features) -> Features:
        """Return the log output densities (T, state_count) for `frames` (T, D)."""
        scores = np.empty((len(frames), len(self.states)), np.float32)
        self.create_scorer(frames).score_all(scores)
        return scores
