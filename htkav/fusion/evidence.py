"""Measures of how reliable each stream of an utterance is: its dispersion and its state scores."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from htkav.formats.models import FloatArray, Mixture
from htkav.formats.parameters import Features
from htkav.fusion.rules import compute_log_posteriors
from htkav.hmm.packed import PackedModels

DISPERSION_MEASURES = tuple(
    f"{stream} {measure}"
    for stream in ("audio", "visual")
    for measure in ("deviation", "delta deviation", "range", "imbalance")
)
SCORE_MEASURES = (
    "audio likelihood",
    "audio entropy",
    "visual likelihood",
    "visual entropy",
    "agreement",
)

_SCORED_FRAME_COUNT = 64  # For each utterance, so the cost does not grow with its length.
_POSTERIOR_SCALE = 0.25  # Unscaled, diagonal Gaussians give posteriors of nearly 0 or 1.
_AGREEMENT_FLOOR = 0.1  # Relative to chance.


def compute_dispersion(frames: Features) -> FloatArray:
    """Return three log dispersion measures of each column.

    Args:
        frames: Feature matrix of shape (frame_count, dimension).

    Returns:
        Array of shape (3, dimension): the log standard deviation, the log standard deviation of
        the first difference, and the log range between the 25th and 95th percentiles.
    """
    differences = np.diff(frames, axis=0, prepend=frames[:1])
    low, high = np.sort(frames, axis=0)[[len(frames) // 4, len(frames) * 19 // 20]]
    deviations = (values.std(axis=0, dtype=float) for values in (frames, differences))
    return np.log(np.array([*deviations, high - low]) + 1e-9)


def compare_dispersion(frames: Features, reference: FloatArray) -> list[float]:
    """Return one stream's four `DISPERSION_MEASURES`, relative to `reference` (3, dimension).

    Stationary noise reduces the deviation of all cepstra (Lucey 9.33), so deviations are averaged
    over the columns. A fluctuating noise fills the pauses and reduces only the range of the energy,
    so the range is the minimum. Another speaker changes the columns unequally: the imbalance is the
    standard deviation of their changes.
    """
    deviation, delta_deviation, value_range = compute_dispersion(frames) - reference
    measures = deviation.mean(), delta_deviation.mean(), value_range.min(), deviation.std()
    return list(map(float, measures))


class StreamScores(NamedTuple):
    """How one stream's densities score a sample of an utterance's frames.

    Attributes:
        likelihood: The mean log density of the best state, divided by the dimension.
        entropy: The mean entropy of `posteriors`, in nats.
        posteriors: Of the states under a uniform prior, of shape (frame_count, state_count).
    """

    likelihood: float
    entropy: float
    posteriors: FloatArray


class StreamScorer:
    """Scores one stream with `mixtures`, the output density of each state."""

    def __init__(self, mixtures: Sequence[Mixture]) -> None:
        self._packed, self._columns = PackedModels.from_mixtures(mixtures)

    def compute_state_scores(self, frames: Features) -> Features:
        """Return the log densities (frame_count, state_count) of `frames`."""
        return self._packed.compute_state_scores(frames)[:, self._columns]

    def summarise_scores(self, frames: Features) -> StreamScores:
        """Score evenly spaced rows of `frames` (frame_count, dimension)."""
        count = min(len(frames), _SCORED_FRAME_COUNT)
        scores = self.compute_state_scores(frames[np.arange(count) * len(frames) // count])
        log_posteriors = compute_log_posteriors(_POSTERIOR_SCALE * scores.astype(float))
        posteriors = np.exp(log_posteriors)
        entropy = -np.vdot(posteriors, log_posteriors) / count
        likelihood = scores.max(axis=1).mean() / frames.shape[1]
        return StreamScores(float(likelihood), float(entropy), posteriors)


def compute_score_measures(audio: StreamScores, visual: StreamScores) -> dict[str, float]:
    """Return the `SCORE_MEASURES` of an utterance.

    The agreement is the mean log probability that both streams draw the same state, relative to
    chance.
    """
    overlap = np.vecdot(audio.posteriors, visual.posteriors) * audio.posteriors.shape[1]
    agreement = float(np.log(overlap + _AGREEMENT_FLOOR).mean())
    values = audio.likelihood, audio.entropy, visual.likelihood, visual.entropy, agreement
    return dict(zip(SCORE_MEASURES, values, strict=True))


def collect_evidence(
    dispersion_shifts: Sequence[Sequence[float]],
    scores: Sequence[StreamScores],
    score_references: Mapping[str, float],
) -> dict[str, float]:
    """Return an utterance's measures by name, each minus its value in training.

    Args:
        dispersion_shifts: `compare_dispersion` of the audio stream and of the visual one.
        scores: The scores of the two streams. They may be omitted if there are no references.
        score_references: The `SCORE_MEASURES` in training. If empty, those are left out.
    """
    values = (value for shifts in dispersion_shifts for value in shifts)
    evidence = dict(zip(DISPERSION_MEASURES, values, strict=True))
    if score_references:
        measures = compute_score_measures(*scores)
        evidence |= {name: measures[name] - value for name, value in score_references.items()}
    return evidence
