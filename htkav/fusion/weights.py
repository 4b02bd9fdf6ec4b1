"""Predicting an utterance's audio stream weight from the evidence of its two streams."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from htkav.fusion.evidence import DISPERSION_MEASURES, SCORE_MEASURES

CLEAN_AUDIO_WEIGHT = 0.7
AUDIO_WEIGHTS = np.arange(11) / 10  # Decoding runs HVite once for each.
# The log odds at which the rounded weight changes.
WEIGHT_THRESHOLDS = -np.log(2 / (AUDIO_WEIGHTS[1:] + AUDIO_WEIGHTS[:-1]) - 1)
KNOTS = (-5, -3, -1.5, -0.8, -0.4, -0.15, 0, 0.15, 0.4, 0.8, 1.5, 3, 5)


@dataclass(frozen=True)
class WeightPredictor:
    """An additive model of the log odds of the audio weight.

    Attributes:
        bias: The log odds for an utterance whose measures equal those of training.
        curves: What each measure adds at `KNOTS`. It is linear between them and constant outside.
        score_references: The `SCORE_MEASURES` in training. If empty, no densities are evaluated.
    """

    bias: float
    curves: dict[str, list[float]]
    score_references: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := self.score_references.keys() - set(SCORE_MEASURES):
            raise ValueError(f'score_references has the unknown measure "{min(unknown)}"')
        if not np.isfinite([self.bias, *self.score_references.values()]).all():
            raise ValueError("bias and score_references must be finite")
        for name, curve in self.curves.items():
            if name not in (*DISPERSION_MEASURES, *self.score_references):
                raise ValueError(f'curves has "{name}", which is not a measure with a reference')
            if len(curve) != len(KNOTS) or not np.isfinite(curve).all():
                raise ValueError(f'the curve "{name}" must have {len(KNOTS)} finite values')

    def compute_log_odds(self, evidence: Mapping[str, float]) -> float:
        """Return log(audio weight / visual weight) for the result of `collect_evidence`."""
        terms = (np.interp(evidence[name], KNOTS, curve) for name, curve in self.curves.items())
        return self.bias + float(sum(terms))

    def predict_weight(self, evidence: Mapping[str, float]) -> float:
        """Return one of `AUDIO_WEIGHTS`. The visual weight is 1 minus this."""
        index = np.searchsorted(WEIGHT_THRESHOLDS, self.compute_log_odds(evidence))
        return float(AUDIO_WEIGHTS[index])


def create_default_predictor(
    *, is_trained_in_noise: bool, score_references: dict[str, float] | None = None
) -> WeightPredictor:
    """Return the prior of fitting, which is also the predictor of a model that has no fitted one.

    The curves were set on held-out GRID training sentences. Any noise reduces the audio range.
    Stationary noise reduces the deviation too and does less harm, most of all to a model that was
    trained in it. Frozen or covered video has a low dispersion; dark video or another face has a
    high one, and a low likelihood. If the video is sound and the streams disagree entirely, the
    audio is of other speech. These last two measures are used only with `score_references`.
    """
    stationary = [2.1, 2.1, 0.3] if is_trained_in_noise else [0, 1.3, 0.3]
    visual = [5.0, 5, 5, 3, 0, 0, 0, 0, 0, 3, 5, 5, 5]
    curves = {
        "audio deviation": [-3, -3, -1, *stationary, 0, 0, 0, 0, 0, 0, 0],
        "audio range": [-3, -3, -3, -1.2, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        "visual deviation": visual,
        "visual delta deviation": visual,
    }
    if score_references:
        curves["visual likelihood"] = [9, 9, 7, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0]
        curves["agreement"] = [-4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    bias = math.log(CLEAN_AUDIO_WEIGHT / (1 - CLEAN_AUDIO_WEIGHT))
    return WeightPredictor(bias, curves, score_references or {})
