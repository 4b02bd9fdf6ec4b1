import numpy as np
import pytest
from support import create_random_hmm

from htkav.fusion.multistream import join_asynchronous, join_synchronous
from htkav.fusion.rules import RULES, combine_scores
from htkav.fusion.search import scale_weights, search_weights
from htkav.hmm.decoding.sentences import WordModels
from htkav.scoring.detection import compute_det_curve


def compute_log_likelihood(hmm, frames):
    hmm.name = "w"
    return WordModels([hmm]).score(["w"], frames.astype(np.float32))


@pytest.mark.parametrize("seed", range(25))
def test_the_asynchronous_model_is_the_weighted_product_rule(seed):
    rng = np.random.default_rng(seed)
    audio, visual = (
        create_random_hmm(rng, rng.integers(1, 5), [w], 2, ergodic=seed % 2) for w in (3, 2)
    )
    frames = rng.normal(size=(12, 5))
    weight = [0, 1, rng.random()][min(seed, 2)]
    expected = weight * compute_log_likelihood(audio, frames[:, :3]) + (
        1 - weight
    ) * compute_log_likelihood(visual, frames[:, 3:])
    assert compute_log_likelihood(
        join_asynchronous(audio, visual, weight), frames
    ) == pytest.approx(expected, abs=1e-4)
    if len(audio.states) == len(visual.states):
        assert (
            compute_log_likelihood(join_synchronous(audio, visual, weight), frames)
            <= expected + 1e-4
        )


def test_rules_match_worked_examples():
    posteriors = np.array([[[0.7, 0.2, 0.1]], [[0.1, 0.5, 0.4]], [[0.2, 0.5, 0.3]]])
    expected = {
        "product": np.array([0.014, 0.05, 0.012]) / 0.076,
        "sum": np.array([1.0, 1.2, 0.8]) / 3,
        "weighted-sum": [0.4, 0.35, 0.25],
        "weighted-product": np.sqrt([0.07, 0.1, 0.04]) / np.sqrt([0.07, 0.1, 0.04]).sum(),
        "max": [0.7, 0.5, 0.4],
        "min": [0.1, 0.2, 0.1],
        "median": [0.2, 0.5, 0.3],
    }
    for rule, values in expected.items():
        np.testing.assert_allclose(
            np.exp(combine_scores(rule, np.log(posteriors) - 50, [0.5, 0.5, 0])[0]), values
        )
    assert combine_scores("vote", np.log(posteriors))[0].argsort().tolist() == [2, 0, 1]


@pytest.mark.parametrize("rule", ["hybrid", "smooth"])
def test_hybrid_rules_reduce_to_sum_or_product_at_extreme_thresholds(rule):
    scores = np.random.default_rng(0).normal(size=(2, 5, 4))
    for threshold, expected_rule in ((1e-3, "weighted-product"), (1e3, "sum")):
        actual = combine_scores(rule, scores, [0.8, 0.2], threshold=threshold)
        np.testing.assert_allclose(
            actual, combine_scores(expected_rule, scores, [0.8, 0.2]), atol=1e-5
        )


@pytest.mark.parametrize("rule", RULES)
def test_zero_probability_class_is_never_selected(rule):
    scores = np.array([[[-np.inf, -3, -2]], [[-np.inf, -9, -1]]])
    assert combine_scores(rule, scores, [1, 0]).argmax() == 2


def test_search_weights_and_scale_weights():
    assert search_weights(lambda w: abs(w - [0.2, 0.5, 0.3]).sum(), 3) == pytest.approx(
        [0.2, 0.5, 0.3]
    )
    assert scale_weights([0.6, 0.4], [[1, 0.5], [1, 1]])[0] == pytest.approx([0.6, 3 / 7])


def test_eer_and_min_dcf_of_two_gaussians():
    rng = np.random.default_rng(0)
    curve = compute_det_curve(rng.normal(2, 1, 50_000), rng.normal(0, 1, 50_000))
    assert curve.compute_eer() == pytest.approx((0.1587, 1), abs=0.02)
    separable = compute_det_curve([2, 3], [0, 1])
    assert separable.compute_eer()[0] == separable.compute_min_dcf() == 0
