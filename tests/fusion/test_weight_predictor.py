"""The evidence, the fitting and the distortions behind the automatic stream weight."""

import numpy as np
import pytest
from support import compute_density, create_random_hmm

from htkav.fusion.distortions import (
    blend_utterances,
    distort_linearly,
    generate_fluctuating_noise,
    mask_with_noise,
    match_moments,
)
from htkav.fusion.evidence import (
    DISPERSION_MEASURES,
    StreamScorer,
    StreamScores,
    compare_dispersion,
    compute_dispersion,
    compute_score_measures,
)
from htkav.fusion.fitting import Example, estimate_error_rates, fit_predictor
from htkav.fusion.weights import AUDIO_WEIGHTS, WeightPredictor, create_default_predictor
from htkav.visual.degradation import degrade_video

UNCHANGED = dict.fromkeys(DISPERSION_MEASURES, 0.0)


@pytest.mark.parametrize("seed", range(5))
def test_stream_scorer_matches_the_densities_in_their_order(seed):
    rng = np.random.default_rng(seed)
    states = create_random_hmm(rng, 12, [3], 2).states
    frames = rng.normal(size=(7, 3)).astype(np.float32)
    expected = np.log([[compute_density(state, frame) for state in states] for frame in frames])
    scorer = StreamScorer([state.streams[0] for state in states])
    np.testing.assert_allclose(scorer.compute_state_scores(frames), expected, atol=1e-3)
    summary = scorer.summarise_scores(frames)
    assert summary.likelihood == pytest.approx(expected.max(axis=1).mean() / 3, abs=1e-3)
    assert 0 < summary.entropy < np.log(12)


def test_agreement_is_positive_for_equal_posteriors_and_negative_for_disjoint_ones():
    scores, shifted = (StreamScores(0, 0, np.roll(np.eye(10), k, axis=1)) for k in (0, 1))
    assert compute_score_measures(scores, scores)["agreement"] > 2
    assert compute_score_measures(scores, shifted)["agreement"] < -2


@pytest.mark.parametrize("gain", [0.1, 1, 7])
def test_a_gain_shifts_the_dispersion_by_its_logarithm_without_imbalance(gain):
    frames = np.random.default_rng(0).normal(size=(50, 4))
    shifts = compare_dispersion(gain * frames + 3, compute_dispersion(frames))
    assert shifts == pytest.approx([np.log(gain)] * 3 + [0], abs=1e-6)


def test_the_weight_is_the_rounded_logistic_function_of_the_log_odds():
    for log_odds in np.random.default_rng(0).normal(0, 3, 200):
        expected = round(1 / (1 + np.exp(-log_odds)), 1)
        assert WeightPredictor(log_odds, {}).predict_weight({}) == expected


@pytest.mark.parametrize("is_trained_in_noise", [False, True])
def test_the_default_predictor_moves_weight_away_from_an_abnormal_stream(is_trained_in_noise):
    predictor = create_default_predictor(is_trained_in_noise=is_trained_in_noise)
    assert predictor.predict_weight(UNCHANGED) == 0.7
    assert predictor.predict_weight(UNCHANGED | {"audio range": -1.5}) == 0.1
    for shift in (-20, 1):
        assert predictor.predict_weight(UNCHANGED | {"visual deviation": shift}) == 1


def test_estimate_error_rates_counts_segments_with_a_negative_weighted_margin():
    audio = np.array([[900.0, 500], [-700, 800]])
    visual = np.array([[900.0, -4000], [4000, 800]])
    assert estimate_error_rates(audio, visual)[[0, 5, 10]] == pytest.approx([0.5] * 3, abs=1e-6)
    assert estimate_error_rates(audio, abs(visual))[[0, 5, 10]] == pytest.approx(
        [0, 0, 0.5], abs=1e-6
    )


@pytest.mark.parametrize("seed", range(3))
def test_fitting_recovers_the_best_weight_and_keeps_the_prior_elsewhere(seed):
    shifts = np.random.default_rng(seed).uniform(0, 1.5, 200)
    best_weights = 0.9 - 0.5 * shifts
    examples = [
        Example(UNCHANGED | {"audio imbalance": shift}, (AUDIO_WEIGHTS - best) ** 2, 1)
        for shift, best in zip(shifts, best_weights, strict=True)
    ]
    prior = create_default_predictor(is_trained_in_noise=True)
    predictor = fit_predictor(examples, prior)
    weights = [predictor.predict_weight(example.evidence) for example in examples]
    np.testing.assert_allclose(weights, best_weights, atol=0.1)
    assert predictor.curves["visual deviation"] == prior.curves["visual deviation"]


@pytest.mark.parametrize("seed", range(5))
def test_feature_distortions_keep_their_invariants(seed):
    rng = np.random.default_rng(seed)
    frames = rng.normal(2, [1, 10, 0.1], (80, 3)).astype(np.float32)
    distorted = distort_linearly(frames, rng)
    assert not np.allclose(distorted, frames, atol=0.1)
    np.testing.assert_allclose(distorted.mean(axis=0), frames.mean(axis=0), atol=1e-3)
    matched = match_moments(distorted, frames)
    np.testing.assert_allclose(matched.std(axis=0), frames.std(axis=0), rtol=1e-3)
    masked = mask_with_noise(frames, rng)
    np.testing.assert_allclose(masked.mean(axis=0), frames.mean(axis=0), atol=1e-3)
    assert np.diag(np.corrcoef(masked.T, frames.T), 3).mean() < 0.8
    blended = blend_utterances(np.zeros((9, 2)), np.ones((4, 2)), rng)
    assert blended.shape == (9, 2)
    assert 0.3 <= blended.min() == blended.max() <= 1
    assert np.isfinite(match_moments(distort_linearly(frames[:1], rng), frames[:1])).all()


@pytest.mark.parametrize("sample_rate", [8000, 44_100])
def test_the_noise_level_fluctuates_more_with_a_larger_deviation(sample_rate):
    rng = np.random.default_rng(0)
    noises = (generate_fluctuating_noise(2 * sample_rate, sample_rate, d, rng) for d in (0, 1))
    steady, fluctuating = (np.log(noise.reshape(50, -1).std(axis=1)).std() for noise in noises)
    assert fluctuating > 2 * steady


@pytest.mark.parametrize("shape", [(12, 16), (12, 16, 3)])
def test_warping_deforms_every_frame_alike(shape):
    rng = np.random.default_rng(0)
    crops = rng.integers(0, 256, (1, *shape), np.uint8).repeat(3, axis=0)
    warped = degrade_video(crops, "warped", rng)
    assert (warped.shape, warped.dtype) == (crops.shape, crops.dtype)
    assert (warped == warped[0]).all()
    assert (warped != crops).mean() > 0.5
