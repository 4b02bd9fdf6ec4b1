"""A projection's normalisation by the moments of a speaker."""

import numpy as np
import pytest

from htkav.subspace.projection import Projection, SpeakerMoments, read_projection

IDENTITY = Projection(np.zeros(3, "f4"), np.eye(3, dtype="f4"))
FRAMES = np.random.default_rng(0).normal(size=(20, 3)).astype("f4")


def test_variance_normalisation_ignores_gain_and_survives_frozen_video():
    projection = IDENTITY._replace(normalised=True)
    assert projection.apply(7 * FRAMES) == pytest.approx(projection.apply(FRAMES), abs=1e-5)
    assert not projection.apply(0 * FRAMES).any()


@pytest.mark.parametrize(("frame_count", "expected_shift"), [(10, 0), (1000, 1), (10**6, 2)])
def test_speaker_offset_is_shrunk_by_the_amount_of_speech(frame_count, expected_shift):
    IDENTITY._replace(speaker_prior=np.ones(3, "f4")).write("p.npz")
    projection = read_projection("p.npz")
    moments = SpeakerMoments(frame_count, np.full(3, 3, "f4"), np.full(3, 10, "f4"))
    assert projection.apply(FRAMES, moments) == pytest.approx(FRAMES - expected_shift, abs=0.03)
    assert np.array_equal(projection.apply(FRAMES), FRAMES)
    assert projection.fingerprint != IDENTITY.fingerprint


def test_standardisation_removes_the_offset_and_the_gain_of_a_speaker():
    priors = {"speaker_prior": np.zeros(2, "f4"), "prior_variance": np.ones(2, "f4")}
    projection = Projection(np.zeros(2, "f4"), np.eye(2, dtype="f4"), **priors)
    frames = 3 * FRAMES + 5
    moments = SpeakerMoments.measure(frames)._replace(frame_count=10**7)
    standardised = projection.apply(frames, moments)
    assert standardised.mean(axis=0) == pytest.approx([0, 0], abs=1e-3)
    assert standardised.std(axis=0) == pytest.approx([1, 1], abs=1e-3)
    assert projection.apply(frames[:1]) == pytest.approx(frames[:1, :2], rel=0.03)
