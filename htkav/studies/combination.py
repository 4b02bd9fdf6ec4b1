"""Lucey's synthetic experiments on combining classifiers under train/test mismatch (chapter 8)."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from htkav import FusionRule, combine_scores, compute_log_posteriors, search_weights
from htkav.formats.models import FloatArray
from htkav.report.sections import Section, create_chart, write_sections
from htkav.studies.steps import open_results_directory
from htkav.utils.output_guard import OutputGuard

# Section 8.5.2: two classes in two dimensions.
_COVARIANCES = np.array([[[2, 0], [0, 1]], [[1.5, -0.5], [-0.5, 1.5]]])
_TRAIN_MEANS = np.array([[-2.5, 2.5], [2.5, -2.5]])
_TEST_MEANS = np.array([[-1.0, -1], [1, 1]])
_MAX_DOMAIN_COUNT = 10

# Section 8.6.5: five classes in one dimension.
_CLASS_MEANS = np.arange(-4.0, 5, 2)
_CLASS_VARIANCE = 0.25
_MISMATCH_VARIANCE = 4.0
_FIRST_DOMAIN_MISMATCH_PRIOR = 0.5

type Series = dict[str, dict[str, float]]  # y values by series name, and then by x label.


def _compute_error_rate(scores: FloatArray, labels: NDArray[np.intp]) -> float:
    """Return the percentage of `scores` (..., sample_count, class_count) that is misclassified."""
    return 100 * float((scores.argmax(axis=-1) != labels).mean())


def _compute_bivariate_log_posteriors(samples: FloatArray, means: FloatArray) -> FloatArray:
    """Return (..., class_count) for `samples` (..., 2) and `means` (class_count, 2)."""
    residuals = samples[..., None, :] - means
    precisions = np.linalg.inv(_COVARIANCES)
    distances = np.einsum("...ci,cij,...cj->...c", residuals, precisions, residuals)
    return compute_log_posteriors(-0.5 * (distances + np.linalg.slogdet(_COVARIANCES)[1]))


def simulate_mean_shift(sample_count: int = 100_000) -> Series:
    """Run the experiment of section 8.5.2, where the class means differ in training and test.

    Args:
        sample_count: The number of test samples in each observation domain.

    Returns:
        Error rates in per cent, by classifier and then by the number of domains, "1" to "10".
    """
    generator = np.random.default_rng(0)
    labels = np.arange(sample_count) % 2
    noise = generator.normal(size=(_MAX_DOMAIN_COUNT, sample_count, 2))
    residuals = np.einsum("nij,rnj->rni", np.linalg.cholesky(_COVARIANCES)[labels], noise)
    samples = _TEST_MEANS[labels] + residuals
    train_scores = _compute_bivariate_log_posteriors(samples, _TRAIN_MEANS)
    test_scores = _compute_bivariate_log_posteriors(samples, _TEST_MEANS)
    # Equations 8.13 to 8.17, and then 8.18.
    match_probability = np.exp(np.minimum(train_scores, test_scores)).sum(axis=2, keepdims=True)
    compensated_scores = np.log(
        match_probability * np.exp(train_scores) + (1 - match_probability) / 2 + 1e-300
    )

    error_rates: Series = {}
    for domain_count in range(1, _MAX_DOMAIN_COUNT + 1):
        system_scores = {
            "one domain, test models": test_scores[:domain_count],
            "one domain, training models": train_scores[:domain_count],
            "product": combine_scores(FusionRule.PRODUCT, train_scores[:domain_count]),
            "product, mismatch known": combine_scores(
                FusionRule.PRODUCT, compensated_scores[:domain_count]
            ),
        }
        for name, scores in system_scores.items():
            error_rate = _compute_error_rate(scores, labels)
            error_rates.setdefault(name, {})[str(domain_count)] = error_rate
    return error_rates


def _compute_log_density(
    samples: FloatArray, mean: FloatArray | float, variance: float
) -> FloatArray:
    """Return the log density of a univariate Gaussian."""
    return -0.5 * ((samples - mean) ** 2 / variance + np.log(2 * np.pi * variance))


def _search_rule_weights(
    rule: FusionRule, scores: FloatArray, labels: NDArray[np.intp]
) -> FloatArray:
    """Return the two weights that minimise the error rate of `rule`."""
    return search_weights(
        lambda weights: _compute_error_rate(combine_scores(rule, scores, weights), labels)
    )


def simulate_mismatch(sample_count: int = 20_000) -> tuple[Series, Series]:
    """Run the experiment of section 8.6.5, where some samples are independent of their class.

    The mismatch prior is 0.5 in the first observation domain, and varies in the second.

    Args:
        sample_count: The number of test samples in each domain.

    Returns:
        The error rates in per cent by classifier, and the optimal weight of the first domain by
        weighted rule. Each is then keyed by the second domain's prior, "0", "0.1", ..., "1".
    """
    generator = np.random.default_rng(0)
    labels = np.arange(sample_count) % len(_CLASS_MEANS)
    uniform_draws = generator.random((2, sample_count))
    noise = generator.normal(size=(2, sample_count))
    matched_samples = _CLASS_MEANS[labels] + noise * _CLASS_VARIANCE**0.5
    mismatched_samples = noise * _MISMATCH_VARIANCE**0.5

    error_rates: Series = {}
    optimal_weights: Series = {}
    for prior in np.arange(11) / 10:
        priors = np.array([[_FIRST_DOMAIN_MISMATCH_PRIOR], [np.clip(prior, 1e-9, 1 - 1e-9)]])
        samples = np.where(uniform_draws < priors, mismatched_samples, matched_samples)[..., None]
        scores = _compute_log_density(samples, _CLASS_MEANS, _CLASS_VARIANCE)
        mismatch_scores = _compute_log_density(samples, 0, _MISMATCH_VARIANCE)
        exact_scores = np.logaddexp(
            scores + np.log(1 - priors[..., None]), mismatch_scores + np.log(priors[..., None])
        )
        system_scores = {
            "domain 1": scores[0],
            "domain 2": scores[1],
            "error-free product": combine_scores(FusionRule.PRODUCT, exact_scores),
            "product": combine_scores(FusionRule.PRODUCT, scores),
            "sum": combine_scores(FusionRule.SUM, scores),
        }
        for rule in (FusionRule.WEIGHTED_PRODUCT, FusionRule.WEIGHTED_SUM):
            weights = _search_rule_weights(rule, scores, labels)
            system_scores[rule.value] = combine_scores(rule, scores, weights)
            optimal_weights.setdefault(rule.value, {})[f"{prior:g}"] = weights[0]
        for name, fused in system_scores.items():
            error_rates.setdefault(name, {})[f"{prior:g}"] = _compute_error_rate(fused, labels)
    return error_rates, optimal_weights


def _create_sections() -> list[Section]:
    """Run both experiments, and return their figures."""
    error_rates, weights = simulate_mismatch()
    prior_label = "mismatch in domain 2"
    figures = [
        ("Figure 8.3: classes that have moved", simulate_mean_shift(), ("domains", "error (%)")),
        ("Figures 8.6 and 8.7: the rules under mismatch", error_rates, (prior_label, "error (%)")),
        ("Figure 8.8: the best weight of domain 1", weights, (prior_label, "weight")),
    ]
    return [
        create_chart(title, series, labels, "Synthetic data.") for title, series, labels in figures
    ]


def run_combination_study(output_directory: Path, *, overwrite: bool = False) -> None:
    """Run both experiments, and write Figures 8.3 and 8.6 to 8.8 as report sections.

    Args:
        output_directory: The recipe's directory.
        overwrite: Whether to replace an edited or unlisted file.
    """
    with open_results_directory(output_directory, OutputGuard(overwrite=overwrite)) as directory:
        write_sections(directory, "4-combination", _create_sections())
