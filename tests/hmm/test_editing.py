from pathlib import Path

import numpy as np
import pytest
from support import create_file, create_random_models, run_tool_line

from htkav.formats.model_reader import read_models
from htkav.formats.model_writer import write_models
from htkav.formats.models import Array, Gaussian, Mixture
from htkav.formats.script import read_hmm_list
from htkav.hmm.adaptation.regression import build_regression_tree
from htkav.hmm.editing.mixtures import merge_gaussians, split_mixture


def run_hhed(models, script, error_code=None):
    """Return the edited models or, if `error_code` is expected, the command's result."""
    write_models("in", models)
    create_file("list", "\n".join(models.logical))
    create_file("script", script)
    result = run_tool_line("HHEd -H in -w out script list", error_code)
    return result if error_code else read_models("out")


def compute_mixture_mean(mixture):
    components = [(mixture.weights[slot], g) for slot, g in mixture.get_active_components()]
    return merge_gaussians(components).mean.values


def test_splitting_and_merging_preserve_mixture_mean():
    models = create_random_models(np.random.default_rng(0), {"a": 1}, components=3)
    expected_mean = compute_mixture_mean(models.logical["a"].states[0].streams[0])
    for command, expected_count in (("MU 7", 7), ("MU +1", 4), ("MU 2", 3), ("MD 2", 2)):
        mixture = run_hhed(models, command + " {a.state[2].mix}").logical["a"].states[0].streams[0]
        assert len(mixture.get_active_components()) == expected_count
        np.testing.assert_allclose(compute_mixture_mean(mixture), expected_mean, atol=1e-5)


@pytest.mark.parametrize(
    ("min_gconst", "expected_weights"),
    [
        (-np.inf, [0.375, 0.125, 0.375, 0.125]),
        (0.0, [0.75, 0.0625, 0.125, 0.0625]),
        (np.inf, [0.375, 0.125, 0.375, 0.125]),
    ],
    ids=["no outlier", "one outlier", "only outliers"],
)
def test_gconst_outlier_is_split_only_without_other_candidates(min_gconst, expected_weights):
    gaussians = [Gaussian(Array(np.zeros(1)), Array(np.full(1, value))) for value in (1e-3, 1.0)]
    mixture = Mixture([0.75, 0.25], gaussians)
    split_mixture(mixture, 4, min_gconst=min_gconst)
    assert mixture.weights == expected_weights


@pytest.mark.parametrize("seed", range(4))
def test_regression_class_split_is_kmeans_fixed_point(seed):
    models = create_random_models(np.random.default_rng(seed), {"a": 1}, components=60)
    state = models.logical["a"].states[0]
    mixture = state.streams[0]
    _, classes = build_regression_tree(models, {state: 100.0}, 2, "base")
    first_class = classes.members[0].split(",")
    is_first = np.array([f"a.state[2].mix[{number}]" in first_class for number in range(1, 61)])
    means = np.array([gaussian.mean.values for gaussian in mixture.components])
    weights = np.array(mixture.weights)
    first_distances, second_distances = (
        np.linalg.norm(means - np.average(means[mask], axis=0, weights=weights[mask]), axis=1)
        for mask in (is_first, ~is_first)
    )
    np.testing.assert_array_equal(first_distances < second_distances, is_first)


def test_regression_class_of_identical_means_is_not_split():
    models = create_random_models(np.random.default_rng(0), {"a": 1}, components=20)
    for _, gaussian in models.gaussians():
        gaussian.mean.values[:] = 1
    _, classes = build_regression_tree(models, {}, 4, "base")
    assert len(classes.members) == 1


@pytest.mark.parametrize(
    "command",
    ["QS nasal {m-*,n-*}\nQS front {m-*,p-*}\nTB 50 a_ {*-a.state[2]}", "TC 1 a_ {*.state[2]}"],
)
def test_clustering_recovers_known_clusters(command):
    models = create_random_models(np.random.default_rng(0), {f"{left}-a": 1 for left in "mnpt"})
    for name, hmm in models.logical.items():
        gaussian = hmm.states[0].streams[0].components[0]
        gaussian.mean.values[:] = 5 if name[0] in "mn" else 0
        gaussian.variance.values[:] = 1
    create_file("stats", "".join(f'1 "{name}" 9 100.0\n' for name in models.logical))
    tied_models = run_hhed(models, f"RO 10 stats\nTI transitions {{*.transP}}\n{command}\nCO tied")
    physical = read_hmm_list("tied")
    assert physical["m-a"] == physical["n-a"] != physical["p-a"] == physical["t-a"]
    assert len(tied_models.get_hmms()) == 2


def test_saved_trees_synthesise_unseen_models():
    models = create_random_models(np.random.default_rng(0), {"m-a": 1, "p-a": 1})
    create_file("stats", '1 "m-a" 9 100.0\n2 "p-a" 9 100.0\n')
    script = "LS stats\nQS 'nasal' {m-*,n-*}\nTB 0.001 a_ {*.state[2]}\nST trees"
    tied_models = run_hhed(models, script)
    create_file("all", "m-a\nn-a\np-a\nt-a\n")
    all_models = run_hhed(tied_models, "LT trees\nAU all")
    states = {name: hmm.states[0] for name, hmm in all_models.logical.items()}
    assert states["n-a"] is states["m-a"] is not states["p-a"] is states["t-a"]


@pytest.mark.parametrize(
    ("script", "error_code", "expected_message"),
    [
        ("TR 1\nFC", 2650, "script line 2: the command FC (full covariances) is not supported"),
        ("MU 2 {a.transP}", 7231, "MU needs items"),
        ("AT 9 2 0.1 {a.transP}", 2632, "has no transition from 9 to 2"),
        ("TB 1 x {a.state[2]}", 2655, "needs the statistics"),
    ],
)
def test_invalid_script_writes_no_output(script, error_code, expected_message):
    models = create_random_models(np.random.default_rng(0), {"a": 1})
    assert expected_message in run_hhed(models, script, error_code).err
    assert not Path("out").exists()
