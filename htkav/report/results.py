"""The scores of several systems under several conditions."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from htkav.errors import HtkavError, prefix_errors
from htkav.formats.results import Counts
from htkav.report.confusions import Confusion
from htkav.report.tags import CLEAN_CONDITION, infer_missing_tags, parse_snr
from htkav.utils.choices import Modality
from htkav.utils.files import decode_text, read_bytes


class _ScoreDetails(BaseModel):
    """The optional fields of `htkav score --json` that the report uses."""

    interval: list[float] = []
    confusions: list[Confusion] = []
    correct_words: dict[str, int] = {}
    tags: dict[str, str] = {}


@dataclass(frozen=True)
class ExperimentScore:
    """One system's error counts under one test condition.

    Attributes:
        system: The name of the recogniser.
        condition: The name of the table or chart that the score belongs to. None is the main
            comparison, of clean audio and of SNRs.
        noise: The kind of noise that was added.
        snr: The signal-to-noise ratio, in dB.
        degradation: The simulated fault of the video.
        step: The score's label on the x-axis of its condition's chart.
        counts: The error counts.
        interval: The 95% confidence interval of the word error rate, in per cent. May be empty.
        confusions: The errors, the most frequent first.
        correct_words: The number of times that each word is correct.
    """

    system: str
    condition: str | None
    noise: str | None
    snr: float | None
    degradation: str | None
    step: str | None
    counts: Counts
    interval: list[float]
    confusions: list[Confusion]
    correct_words: dict[str, int]

    @property
    def series_name(self) -> str:
        """The system, with any degradation."""
        return f"{self.system}, {self.degradation}" if self.degradation else self.system

    @property
    def name(self) -> str:
        """The series name, with any step. It identifies the score within its condition."""
        return f"{self.series_name}@{self.step}" if self.step else self.series_name

    @property
    def snr_name(self) -> str:
        """The SNR as a label such as `10dB`, or `clean`."""
        return CLEAN_CONDITION if self.snr is None else _format_snr(self.snr)

    @property
    def is_clean(self) -> bool:
        """Whether it is a score of the main comparison, without noise."""
        return self.condition is None and self.snr is None

    @property
    def wer(self) -> float:
        """The word error rate, in per cent."""
        return self.counts.to_percent(self.counts.errors)

    @property
    def percent_correct(self) -> float:
        """The percentage of reference words that are correct. Insertions do not lower it."""
        return self.counts.to_percent(self.counts.hits)


def _format_snr(snr: float) -> str:
    return f"{snr:g}dB"


def _read_score(path: Path) -> ExperimentScore:
    text = decode_text(read_bytes(path))
    try:
        record = json.loads(text)
        counts = Counts(*(int(record[name]) for name in Counts._fields))
        details = _ScoreDetails.model_validate(record)
    except ValueError, KeyError, TypeError:
        raise HtkavError(f"{path}: is not the output of htkav score --json") from None
    tags = infer_missing_tags(details.tags, path)
    with prefix_errors(path):
        snr = parse_snr(tags)
    condition = None if tags.get("condition") == CLEAN_CONDITION else tags.get("condition")
    step = tags.get("step")
    if condition and snr is not None and not step:
        step = _format_snr(snr)
    return ExperimentScore(
        system=tags["system"],
        condition=condition,
        noise=tags.get("noise"),
        snr=snr,
        degradation=tags.get("degradation"),
        step=step,
        counts=counts,
        interval=details.interval,
        confusions=details.confusions,
        correct_words=details.correct_words,
    )


def _get_natural_sort_key(path: Path) -> list[str]:
    return [part.zfill(9) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def _get_report_sort_key(score: ExperimentScore) -> tuple[bool, bool, float, int]:
    """Order by clean, falling SNR and named conditions, and then by modality."""
    modalities = list[str](Modality)
    rank = modalities.index(score.name) if score.name in modalities else len(modalities)
    if score.condition:
        return True, True, 0, rank
    return False, score.snr is not None, -(score.snr or 0), rank


def read_scores(score_directory: Path) -> list[ExperimentScore]:
    """Read the outputs of `htkav score --json`.

    Args:
        score_directory: Contains the files as `*/*.json`.

    Returns:
        The main comparison from clean to noisy, and then the named conditions.
    """
    paths = sorted(score_directory.glob("*/*.json"), key=_get_natural_sort_key)
    return sorted(map(_read_score, paths), key=_get_report_sort_key)
