"""Fitting a weight predictor by minimising a smooth estimate of the error rate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from htkav.formats.models import FloatArray
from htkav.fusion.weights import AUDIO_WEIGHTS, KNOTS, WEIGHT_THRESHOLDS, WeightPredictor

_MARGIN_SCALE = 5.0  # The log likelihood margin at which a segment counts as 0.27 errors.
_LOG_ODDS_SPREAD = 0.3  # Fitting assumes logistic noise of this scale in each prediction.
_PRIOR_PRECISION = 0.008  # The cost of a curve's integrated squared change in slope.
_ITERATION_COUNT = 300
_INITIAL_STEP_SIZE = 0.1


class Example(NamedTuple):
    """One degraded version of a held-out utterance.

    Attributes:
        evidence: The result of `collect_evidence`.
        error_rates: The expected error rate with each of `AUDIO_WEIGHTS`.
        importance: Its weight in the objective. Those of one utterance sum to 1.
    """

    evidence: Mapping[str, float]
    error_rates: FloatArray
    importance: float


def estimate_error_rates(audio_margins: FloatArray, visual_margins: FloatArray) -> FloatArray:
    """Return a smoothed fraction of misclassified segments for each of `AUDIO_WEIGHTS`.

    Args:
        audio_margins: The audio log likelihood of the correct model minus that of each competitor,
            of shape (segment_count, competitor_count).
        visual_margins: The same for the visual stream.
    """
    weights = AUDIO_WEIGHTS[:, None, None]
    margins = (weights * audio_margins + (1 - weights) * visual_margins).min(axis=2)
    return _compute_sigmoid(-margins / _MARGIN_SCALE).mean(axis=1)


def _compute_sigmoid(values: FloatArray) -> FloatArray:
    return 0.5 + 0.5 * np.tanh(values / 2)


def _compute_ramps(values: FloatArray) -> FloatArray:
    """Return the basis functions (..., len(KNOTS) - 1) of curves that pass through the origin.

    Each rises across one knot interval, away from 0, and its squared slope integrates to 1.
    """
    knots = np.array(KNOTS)
    is_positive = knots[:-1] >= 0
    inner = np.where(is_positive, knots[:-1], knots[1:])
    outer = np.where(is_positive, knots[1:], knots[:-1])
    return ((values[..., None] - inner) / (outer - inner)).clip(0, 1) * np.sqrt(np.diff(knots))


def _minimise_objective(
    compute_gradient: Callable[[FloatArray], FloatArray], size: int
) -> FloatArray:
    """Run RMSProp with momentum from zero. Importing SciPy's optimisers takes longer than this."""
    values = np.zeros(size)
    momentum = np.zeros(size)
    mean_square = compute_gradient(values) ** 2
    for step_size in np.linspace(_INITIAL_STEP_SIZE, 0, _ITERATION_COUNT):
        gradient = compute_gradient(values)
        momentum += 0.1 * (gradient - momentum)
        mean_square += 0.05 * (gradient**2 - mean_square)
        values -= step_size * momentum / np.sqrt(mean_square + 1e-12)
    return values


def fit_predictor(examples: Sequence[Example], prior: WeightPredictor) -> WeightPredictor:
    """Return the predictor with the fewest expected errors, regularised towards `prior`.

    Args:
        examples: At least one. All have the same measures.
        prior: Few examples move the result little from it. The result has its score references.
    """
    names = list(examples[0].evidence)
    ramps = _compute_ramps(np.array([[e.evidence[name] for name in names] for e in examples]))
    design = np.column_stack([np.ones(len(examples)), ramps.reshape(len(examples), -1)])
    prior_log_odds = np.array([prior.compute_log_odds(e.evidence) for e in examples])
    error_steps = np.array([e.importance * np.diff(e.error_rates) for e in examples])

    def compute_gradient(changes: FloatArray) -> FloatArray:
        log_odds = prior_log_odds + design @ changes
        exceedance = _compute_sigmoid((log_odds[:, None] - WEIGHT_THRESHOLDS) / _LOG_ODDS_SPREAD)
        slopes = np.vecdot(error_steps, exceedance * (1 - exceedance)) / _LOG_ODDS_SPREAD
        return slopes @ design + 2 * _PRIOR_PRECISION * changes

    changes = _minimise_objective(compute_gradient, design.shape[1])
    curve_changes = changes[1:].reshape(len(names), -1) @ _compute_ramps(np.array(KNOTS)).T
    curves = {
        name: np.round(change + prior.curves.get(name, 0), 3).tolist()
        for name, change in zip(names, curve_changes, strict=True)
    }
    return replace(prior, bias=round(prior.bias + float(changes[0]), 3), curves=curves)
