import numpy as np
import pytest
from support import compute_density, create_random_models, enumerate_paths

from htkav.hmm import kernels
from htkav.hmm.packed import PackedModels
from htkav.hmm.training.accumulate import Example, accumulate_statistics
from htkav.hmm.training.accumulator_file import read_accumulators, write_accumulators
from htkav.hmm.training.isolated import reestimate_model
from htkav.hmm.training.update import UpdateConfig, update_models


def create_test_case(seed):
    rng = np.random.default_rng(seed)
    widths = [(2,), (2, 1), (1, 1, 1), (1, 1, 1, 1)][seed % 4]
    models = create_random_models(
        rng, {"a": 2, "t": 1}, widths, 1 + seed % 3, "t", ergodic=seed > 5
    )
    chain = [models.logical[name] for name in ("a", "t", "a")]
    packed = PackedModels(models)
    frames = rng.normal(size=(5, sum(widths))).astype(np.float32)
    return packed, chain, Example(frames, [packed.hmm_index[hmm] for hmm in chain])


@pytest.mark.parametrize("seed", range(12))
def test_forward_backward_matches_sum_over_all_paths(seed):
    """Covers a repeated model, a tee model between its occurrences, and one to four streams."""
    packed, chain, example = create_test_case(seed)
    paths = list(enumerate_paths(chain, example.frames))
    total = sum(probability for probability, _ in paths)
    statistics, scores = accumulate_statistics(packed, [example], min_posterior=0)
    assert scores[0] == pytest.approx(np.log(total), abs=1e-4)
    expected = [sum(p * states.count(s) for p, states in paths) / total for s in packed.states]
    np.testing.assert_allclose(statistics.compute_state_occupancy(packed), expected, atol=1e-3)
    viterbi_score = accumulate_statistics(packed, [example], viterbi=True)[1][0]
    assert viterbi_score == pytest.approx(np.log(max(p for p, _ in paths)), abs=1e-4)


@pytest.mark.parametrize("variant", kernels.list_supported_variants())
def test_kernel_variant_matches_reference_density(variant):
    rng = np.random.default_rng(1)
    packed = PackedModels(create_random_models(rng, {"a": 3}, (5, 2), 7))
    frames = rng.normal(0, 2, (37, 7)).astype(np.float32)
    scores = np.empty((37, 3), np.float32)
    kernel = kernels.load_kernel(variant)
    kernel.GaussianScorer(packed, frames, packed.stream_weights).score_all(scores)
    expected = np.log(
        [[compute_density(state, frame) for state in packed.states] for frame in frames]
    )
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_single_state_estimates_match_sample_statistics():
    rng = np.random.default_rng(2)
    models = create_random_models(rng, {"a": 1})
    frames = rng.normal(3, 2, (4000, 2)).astype("f4")
    packed = PackedModels(models)
    examples = [Example(segment, [0]) for segment in np.split(frames, 2)]
    update_models(packed, accumulate_statistics(packed, examples)[0], UpdateConfig())
    np.testing.assert_allclose(packed.gaussians[0].mean.values, frames.mean(axis=0), rtol=1e-4)
    np.testing.assert_allclose(packed.gaussians[0].variance.values, frames.var(axis=0), rtol=1e-4)
    assert models.logical["a"].transitions.values[1, 2] == pytest.approx(1 / 2000, rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_baum_welch_likelihood_is_non_decreasing(seed):
    rng = np.random.default_rng(seed)
    models = create_random_models(rng, {"a": 3}, (2, 1), 2)
    segments = [np.sort(rng.normal(size=(30, 3)), axis=0).astype("f4") for _ in range(8)]
    iterations = reestimate_model(
        models, segments, UpdateConfig(min_variance=1e-3), viterbi=False, iterations=8
    )
    gains = np.diff([iteration.log_likelihood for iteration in iterations])
    assert gains.min() > -1e-3 < 1 < gains.sum()


@pytest.mark.parametrize("seed", range(4))
def test_accumulator_file_round_trip(seed):
    packed, _, example = create_test_case(seed)
    statistics, _ = accumulate_statistics(packed, [example])
    write_accumulators("acc", packed, statistics, UpdateConfig())
    for name, value in vars(read_accumulators("acc", packed, UpdateConfig())).items():
        np.testing.assert_allclose(value, getattr(statistics, name), rtol=1e-5, atol=1e-7)
