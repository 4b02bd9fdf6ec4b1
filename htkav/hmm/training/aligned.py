"""One Gaussian for each state, from the frames that a fixed alignment gives it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from htkav.formats.models import Array, FloatArray, Gaussian, Mixture
from htkav.formats.parameters import Features
from htkav.subspace.scatter import ClassIndices


class StateGaussians(NamedTuple):
    """Each state's frame count (state_count,) and density, and the variance floor (dimension,)."""

    frame_counts: FloatArray
    mixtures: list[Mixture]
    variance_floor: FloatArray


def estimate_state_gaussians(
    state_count: int, utterances: Iterable[tuple[ClassIndices, Features]], floor_fraction: float
) -> StateGaussians:
    """Estimate the maximum-likelihood Gaussians. A state without frames gets that of all of them.

    Args:
        state_count: The number of states.
        utterances: The state index of each frame (frame_count,), and the frames
            (frame_count, dimension).
        floor_fraction: The variance floor, as a fraction of the variance of all the frames.
    """
    totals: FloatArray = np.zeros(0)
    for states, frames in utterances:
        values = frames.astype(float)
        moments = np.column_stack([np.ones(len(values)), values, values**2])
        if not totals.size:
            totals = np.zeros((state_count, moments.shape[1]))
        starts = np.flatnonzero(np.diff(states, prepend=-1))
        np.add.at(totals, states[starts], np.add.reduceat(moments, starts))
    overall: FloatArray = totals.sum(axis=0) / totals[:, 0].sum()
    totals[totals[:, 0] == 0] = overall
    overall_mean, overall_power = np.split(overall[1:], 2)
    floor = floor_fraction * np.maximum(overall_power - overall_mean**2, 1e-10)
    means, powers = np.hsplit(totals[:, 1:] / totals[:, :1], 2)
    variances = np.maximum(powers - means**2, floor)
    mixtures = [
        Mixture([1.0], [Gaussian(Array(mean), Array(variance))])
        for mean, variance in zip(means, variances, strict=True)
    ]
    return StateGaussians(totals[:, 0], mixtures, floor)
