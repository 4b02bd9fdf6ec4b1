"""Late fusion: combining the scores of several classifiers (Lucey 8.6 and 9.3).

Scores are (classifiers, utterances, classes): mean log likelihoods per frame. Weights are
(classifiers,) or (classifiers, utterances), and sum to 1. Class priors are uniform.
"""

import numpy as np
from numpy.typing import ArrayLike

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray

WEIGHTED_RULES = ("weighted-product", "weighted-sum", "hybrid", "smooth")
RULES = ("product", "sum", "max", "min", "median", "vote", *WEIGHTED_RULES)


def compute_log_posteriors(scores: FloatArray) -> FloatArray:
    """Apply Bayes' rule along the last axis (9.6)."""
    total = np.logaddexp.reduce(scores, axis=-1, keepdims=True)
    return scores - np.where(np.isfinite(total), total, 0)


def compute_score_dispersion(scores: FloatArray) -> FloatArray:
    """Return the standard deviation of each utterance's finite scores (9.35)."""
    return np.ma.masked_invalid(scores).std(axis=-1).filled(0)


def _apply_product_rule(log_posteriors: FloatArray, weights: FloatArray) -> FloatArray:
    return compute_log_posteriors((np.where(weights > 0, log_posteriors, 0) * weights).sum(axis=0))


def _apply_sum_rule(log_posteriors: FloatArray, weights: FloatArray) -> FloatArray:
    with np.errstate(divide="ignore"):
        return np.logaddexp.reduce(log_posteriors + np.log(weights), axis=0)


def combine_scores(
    rule: str, scores: FloatArray, weights: ArrayLike = 1.0, *, threshold: float = 3
) -> FloatArray:
    """Combine the classifiers' scores by `rule`.

    Args:
        rule: One of `RULES`. "hybrid" uses the weighted product where the first classifier's
            score dispersion reaches `threshold`, and otherwise the sum (9.38). "smooth"
            interpolates between the two around `threshold`.
        scores: Log likelihoods of shape (classifiers, utterances, classes).
        weights: Used by `WEIGHTED_RULES`. A scalar means uniform weights.
        threshold: The dispersion at which "hybrid" and "smooth" switch rules.

    Returns:
        Log confidences of shape (utterances, classes).
    """
    log_posteriors = compute_log_posteriors(scores)
    uniform = np.full((len(scores), 1, 1), 1 / len(scores))
    weight_array = np.asarray(weights, float)
    weight_array = weight_array.reshape(len(weight_array), -1, 1) if weight_array.ndim else uniform
    match rule:
        case "product" | "weighted-product":
            return _apply_product_rule(
                log_posteriors, weight_array if rule in WEIGHTED_RULES else np.ones_like(uniform)
            )
        case "sum" | "weighted-sum":
            return _apply_sum_rule(
                log_posteriors, weight_array if rule in WEIGHTED_RULES else uniform
            )
        case "max" | "min":
            return getattr(log_posteriors, rule)(axis=0)
        case "median":
            middle = np.sort(log_posteriors, axis=0)[
                [(len(log_posteriors) - 1) // 2, len(log_posteriors) // 2]
            ]
            return np.logaddexp(*middle) - np.log(2)
        case "vote":  # The sum breaks ties.
            votes = (log_posteriors == log_posteriors.max(axis=2, keepdims=True)) & np.isfinite(
                log_posteriors
            )
            totals = (
                votes.sum(axis=0) + 0.5 * np.exp(_apply_sum_rule(log_posteriors, uniform)) + 1e-300
            )
            return np.log(totals / (len(log_posteriors) + 0.5))
        case "hybrid" | "smooth":
            ratio = compute_score_dispersion(scores[0])[:, None] / threshold
            product_weight = (ratio >= 1) * 1.0 if rule == "hybrid" else ratio**4 / (1 + ratio**4)
            rule_scores = np.array(
                [
                    _apply_product_rule(log_posteriors, weight_array),
                    _apply_sum_rule(log_posteriors, uniform),
                ]
            )
            return _apply_sum_rule(rule_scores, np.array([product_weight, 1 - product_weight]))
    raise HtkavError(f'"{rule}" is not a fusion rule: expected {", ".join(RULES)}')
