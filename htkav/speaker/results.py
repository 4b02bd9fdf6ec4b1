"""The scores of utterances against enrolled speakers, and the decisions that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from htkav.corpus.corpus import Corpus
from htkav.errors import HtkavError, suggest_name
from htkav.formats.models import FloatArray
from htkav.formats.score_tables import ScoreTable
from htkav.scoring.detection import DetCurve, compute_det_curve
from htkav.utils.text import normalise_text


def compute_trial_curve(scores: FloatArray, true_indices: ArrayLike) -> DetCurve:
    """Let each utterance claim each class.

    Args:
        scores: Of shape (utterance_count, class_count).
        true_indices: The true class of each utterance; -1 for one that is not among them.
    """
    is_target = np.arange(scores.shape[1]) == np.asarray(true_indices)[:, None]
    return compute_det_curve(scores[is_target], scores[~is_target])


class Decision(NamedTuple):
    """The claimed speaker, and whether the claim is accepted."""

    speaker: str
    is_accepted: bool


class VerificationErrors(NamedTuple):
    """The figures of all claims by all utterances. Rates are in per cent.

    The false rejections and acceptances are those at the threshold from enrolment.
    """

    curve: DetCurve
    eer: float
    min_dcf: float
    false_rejections: float
    false_acceptances: float


@dataclass(frozen=True, eq=False)
class SpeakerScores:
    """Log likelihood ratios above the threshold of acceptance.

    Attributes:
        corpus: The utterances.
        speakers: The enrolled speakers.
        scores: Of shape (utterance_count, speaker_count); -inf for a failure or a rejection.
        failures: Why an utterance could not be scored, by its ID.
    """

    corpus: Corpus
    speakers: Sequence[str]
    scores: FloatArray
    failures: dict[str, str]

    def to_table(self) -> ScoreTable:
        """Return the scores by utterance and speaker, as late fusion takes them."""
        rows = zip(self.corpus, self.scores.tolist(), strict=True)
        return {utterance.id: dict(zip(self.speakers, row, strict=True)) for utterance, row in rows}

    def get_best_speakers(self) -> dict[str, str]:
        """Return the most likely speaker of each utterance, or "" for a failure."""
        return {
            utterance.id: self.speakers[row.argmax()] if np.isfinite(row).any() else ""
            for utterance, row in zip(self.corpus, self.scores, strict=True)
        }

    def count_errors(self) -> int:
        """Return the number of utterances whose best speaker is not their `speaker`."""
        pairs = zip(self.get_best_speakers().values(), self.corpus.get_speakers(), strict=True)
        return sum(best != true for best, true in pairs)

    def decide_claims(self, claims: str | Mapping[str, str]) -> dict[str, Decision]:
        """Accept or reject the claim of each utterance.

        Args:
            claims: The speaker whom all claim to be; each one's speaker by its ID; or a rule as
                for `Corpus.add_speakers`.
        """
        if not isinstance(claims, str):
            names = [normalise_text(claims[utterance.id]) for utterance in self.corpus]
        elif (name := normalise_text(claims)) in self.speakers:
            names = [name] * len(self.corpus)
        elif "%" in name or name.startswith("folder") or Path(claims).exists():
            names = self.corpus.add_speakers(claims).get_speakers()
        else:
            names = [name]
        if unknown := set(names) - set(self.speakers):
            raise HtkavError(
                f'"{min(unknown)}" is not enrolled{suggest_name(min(unknown), self.speakers)}'
            )
        rows = zip(self.to_table().items(), names, strict=True)
        return {key: Decision(speaker, scores[speaker] >= 0) for (key, scores), speaker in rows}

    def compute_verification_errors(self) -> VerificationErrors:
        """Try every claim. An utterance whose `speaker` was not enrolled is an impostor."""
        indices = {name: index for index, name in enumerate(self.speakers)}
        curve = compute_trial_curve(
            self.scores, [indices.get(n, -1) for n in self.corpus.get_speakers()]
        )
        threshold_index = int(np.searchsorted(curve.thresholds, 0))
        return VerificationErrors(
            curve,
            100 * curve.compute_eer()[0],
            curve.compute_min_dcf(),
            100 * float(curve.misses[threshold_index]),
            100 * float(curve.false_alarms[threshold_index]),
        )
