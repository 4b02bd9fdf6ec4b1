"""The CMLLR transform of a speaker, and the Gaussians of a fixed alignment."""

import numpy as np
import pytest

from htkav.formats.models import Array, Gaussian, Mixture
from htkav.hmm.adaptation.cmllr import CmllrEstimator, transform_frames
from htkav.hmm.training.aligned import estimate_state_gaussians

DIMENSION = 4
STATE_COUNT = 8


def sample_speaker(seed, frame_count):
    """Return mixtures of two components, and states and frames that are drawn from them."""
    rng = np.random.default_rng(seed)
    means = rng.normal(0, 3, (STATE_COUNT, 2, DIMENSION))
    variances = rng.uniform(0.5, 2, means.shape)
    mixtures = [
        Mixture([0.5, 0.5], [Gaussian(Array(m), Array(v)) for m, v in zip(*pair, strict=True)])
        for pair in zip(means, variances, strict=True)
    ]
    states = rng.integers(STATE_COUNT, size=frame_count)
    components = states, rng.integers(2, size=frame_count)
    frames = rng.normal(means[components], np.sqrt(variances[components]))
    return mixtures, states, frames.astype("f4")


def distort_frames(frames, seed):
    rng = np.random.default_rng(seed + 100)
    matrix = np.eye(DIMENSION) + rng.normal(0, 0.15, (DIMENSION, DIMENSION))
    return (frames @ matrix + rng.normal(0, 0.5, DIMENSION)).astype("f4")


@pytest.mark.parametrize("seed", range(3))
def test_the_transform_inverts_an_affine_distortion(seed):
    mixtures, states, frames = sample_speaker(seed, 5000)
    distorted = distort_frames(frames, seed)
    transform = CmllrEstimator(mixtures, 1).estimate_transform(distorted, states, 5)
    assert np.square(distorted - frames).mean() > 0.3
    assert np.square(transform_frames(distorted, transform) - frames).mean() < 0.01


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("frame_count", [0, 1, 3])
def test_the_prior_keeps_the_transform_of_few_frames_near_the_identity(seed, frame_count):
    mixtures, states, frames = sample_speaker(seed, frame_count)
    transform = CmllrEstimator(mixtures, 300).estimate_transform(frames, states, 2)
    tolerance = 0.05 if frame_count else 1e-6
    assert transform.matrix == pytest.approx(np.eye(DIMENSION), abs=tolerance)
    assert transform.bias == pytest.approx(0, abs=tolerance)


def test_constant_frames_give_a_finite_transform():
    mixtures, states, frames = sample_speaker(0, 1000)
    transform = CmllrEstimator(mixtures, 300).estimate_transform(0 * frames, states, 2)
    assert np.isfinite(transform_frames(frames, transform)).all()


def test_state_gaussians_are_the_moments_of_their_frames():
    _, states, frames = sample_speaker(0, 400)
    utterances = zip(np.split(states, 4), np.split(frames, 4), strict=True)
    estimates = estimate_state_gaussians(STATE_COUNT + 1, utterances, 0.01)
    assert estimates.frame_counts[:-1].tolist() == np.bincount(states).tolist()
    groups = [*(frames[states == state] for state in range(STATE_COUNT)), frames]
    for mixture, group in zip(estimates.mixtures, groups, strict=True):
        assert mixture.components[0].mean.values == pytest.approx(group.mean(axis=0), abs=1e-4)
        assert mixture.components[0].variance.values == pytest.approx(group.var(axis=0), rel=1e-4)
