"""Detection error rates from target and impostor scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray


class DetCurve(NamedTuple):
    """Miss and false alarm rates (0 to 1) when scores at or above each threshold are accepted."""

    thresholds: FloatArray
    misses: FloatArray
    false_alarms: FloatArray

    def compute_eer(self) -> tuple[float, float]:
        """Return the equal error rate (0 to 1), by linear interpolation, and its threshold."""
        differences = self.misses - self.false_alarms
        index = int(np.argmax(differences >= 0))
        fraction = differences[index - 1] / (differences[index - 1] - differences[index])
        rate = self.misses[index - 1] + fraction * (self.misses[index] - self.misses[index - 1])
        thresholds = self.thresholds[index - 1 : index + 1]
        return float(rate), float(thresholds[np.isfinite(thresholds)].mean())

    def compute_min_dcf(
        self, *, prior: float = 0.01, miss_cost: float = 10, false_alarm_cost: float = 1
    ) -> float:
        """Compute the minimum of the detection cost function. The defaults are NIST's.

        Args:
            prior: Prior probability of a target trial.
            miss_cost: Cost of a miss.
            false_alarm_cost: Cost of a false alarm.

        Returns:
            The minimum cost, divided by that of always accepting or always rejecting, whichever
            is lower.
        """
        miss_weight = miss_cost * prior
        false_alarm_weight = false_alarm_cost * (1 - prior)
        costs = miss_weight * self.misses + false_alarm_weight * self.false_alarms
        return float(costs.min() / min(miss_weight, false_alarm_weight))


def compute_det_curve(target_scores: ArrayLike, impostor_scores: ArrayLike) -> DetCurve:
    """Return the DET curve, with a threshold at each distinct score and at infinity."""
    targets = np.sort(target_scores, axis=None)
    impostors = np.sort(impostor_scores, axis=None)
    if not (len(targets) and len(impostors)):
        raise HtkavError(
            "a DET curve requires both target and impostor trials, "
            f"but there are {len(targets)} and {len(impostors)}"
        )
    thresholds = np.append(np.unique(np.append(targets, impostors)), np.inf)
    misses = np.searchsorted(targets, thresholds) / len(targets)
    false_alarms = 1 - np.searchsorted(impostors, thresholds) / len(impostors)
    return DetCurve(thresholds, misses, false_alarms)
