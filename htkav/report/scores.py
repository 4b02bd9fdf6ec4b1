"""Word error counts and their comparisons, as text and as records for JSON."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from htkav.errors import format_list
from htkav.evaluation.comparison import Comparison
from htkav.evaluation.wer import WordErrors
from htkav.formats.results import Counts
from htkav.report.text_tables import format_table
from htkav.tools.hresults.layout import format_alignment, format_summary

_MAX_CONFUSION_COUNT = 20


def _create_count_record(counts: Counts) -> dict[str, float]:
    numerators = {
        "wer": counts.errors,
        "correct": counts.hits,
        "accuracy": counts.hits - counts.insertions,
    }
    percentages = {name: round(counts.to_percent(count), 4) for name, count in numerators.items()}
    return percentages | {"words": counts.words, "errors": counts.errors} | counts._asdict()


def create_score_record(
    word_errors: WordErrors, speaker_counts: Mapping[str, Counts], tags: Mapping[str, str]
) -> dict[str, object]:
    """Return the object that `htkav score --json` prints.

    Args:
        word_errors: The result of scoring.
        speaker_counts: The counts of each speaker. If empty, the key `speakers` is omitted.
        tags: The experiment's metadata. If empty, the key `tags` is omitted.

    Returns:
        The counts, with `wer`, `correct`, `accuracy` and `interval` in per cent.
    """
    record: dict[str, object] = {
        **_create_count_record(word_errors.total),
        "interval": word_errors.compute_interval(),
        "empty": word_errors.empty_ids,
        "unscored_references": word_errors.unscored_reference_count,
    }
    if tags:
        record["tags"] = dict(tags)
    if speaker_counts:
        record["speakers"] = {
            speaker: _create_count_record(counts) for speaker, counts in speaker_counts.items()
        }
    if word_errors.alignments:
        record["alignments"] = word_errors.alignments
        record["confusions"] = [[*pair, count] for pair, count in word_errors.count_confusions()]
        pairs = word_errors.count_pairs().items()
        record["correct_words"] = {word: count for (word, other), count in pairs if word == other}
    return record


def _format_wer(counts: Counts, unit: str) -> str:
    wer = counts.to_percent(counts.errors)
    return f"{wer:6.2f}% ({counts.errors} errors in {counts.words} {unit}s)"


def _format_groups(groups: Mapping[str, Counts], unit: str = "word") -> list[str]:
    width = max(map(len, groups), default=0)
    return [f"{name:<{width}} {_format_wer(counts, unit)}" for name, counts in groups.items()]


def _format_errors(word_errors: WordErrors) -> list[str]:
    """Return the lines of each alignment, and of the most frequent confusions."""
    lines = []
    for utterance_id, alignment in word_errors.alignments.items():
        lines += [utterance_id, *format_alignment(alignment)]
    lines.append("\nThe most frequent errors (reference -> hypothesis):")
    for (reference, hypothesis), count in word_errors.count_confusions()[:_MAX_CONFUSION_COUNT]:
        lines.append(f"{count:6} {reference or '(nothing)'} -> {hypothesis or '(nothing)'}")
    return [*lines, ""]


def format_score(
    word_errors: WordErrors,
    speaker_counts: Mapping[str, Counts],
    unit: str = "word",
    *,
    show_errors: bool = False,
) -> str:
    """Return the text that `htkav score` prints.

    Args:
        word_errors: The result of scoring.
        speaker_counts: The counts of each speaker. May be empty.
        unit: The name of what is counted.
        show_errors: Whether to start with the alignments that have errors.

    Returns:
        Any alignments and speakers, HResults' summary, the word error rate, and the numbers of
        empty hypotheses and unscored references.
    """
    lines = _format_errors(word_errors) if show_errors and word_errors.alignments else []
    lines += _format_groups(speaker_counts, unit)
    lines += format_summary(word_errors.total)
    lines.append(f"{unit.title()} error rate: {_format_wer(word_errors.total, unit).lstrip()}")
    if empty_ids := word_errors.empty_ids:
        lines.append(
            f"{len(empty_ids)} are empty, and count as deletions: {format_list(empty_ids)}"
        )
    if unscored_count := word_errors.unscored_reference_count:
        lines.append(f"{unscored_count} references have no hypothesis, and are not scored.")
    return "\n".join(lines)


def _format_interval(interval: Sequence[float], sign: str = "") -> str:
    return " to ".join(f"{value:{sign}.2f}" for value in interval)


def format_cross_validation(
    word_errors: WordErrors, folds: Mapping[str, str], speakers: Mapping[str, str]
) -> str:
    """Return the errors of each fold, of any speakers, and of all, given both by utterance ID."""
    fold_counts = word_errors.group_by_speaker(folds)
    lines = _format_groups({name: fold_counts[name] for name in folds.values()})
    speaker_counts = word_errors.group_by_speaker(speakers) if speakers else {}
    interval = _format_interval(word_errors.compute_interval())
    return "\n".join(
        [*lines, "", format_score(word_errors, speaker_counts), f"95% interval: {interval}"]
    )


class ScoredSystem(NamedTuple):
    """One of several systems. The first has no `comparison` with the first."""

    name: str
    word_errors: WordErrors
    speaker_counts: Mapping[str, Counts]
    comparison: Comparison | None


def create_comparison_record(systems: Sequence[ScoredSystem]) -> dict[str, object]:
    """Return the object that `htkav score --json` prints for several hypotheses."""
    records = [
        {"name": name}
        | create_score_record(word_errors, speaker_counts, {})
        | ({"comparison": comparison._asdict()} if comparison else {})
        for name, word_errors, speaker_counts, comparison in systems
    ]
    return {"systems": records}


def format_comparison(systems: Sequence[ScoredSystem], unit: str, *, show_errors: bool) -> str:
    """Return any alignments, a table of word error rates, and each system against the first."""
    lines = []
    for system in systems if show_errors else ():
        lines += [f"== {system.name}", *_format_errors(system.word_errors)]
    rows = [[f"{unit.title()} error rate (%)", f"{unit}s", *(system.name for system in systems)]]
    groups = [
        (name, [s.speaker_counts[name] for s in systems]) for name in systems[0].speaker_counts
    ]
    for name, counts in [*groups, ("all", [system.word_errors.total for system in systems])]:
        rates = (f"{item.to_percent(item.errors):.2f}" for item in counts)
        rows.append([name, str(counts[0].words), *rates])
    intervals = (_format_interval(system.word_errors.compute_interval()) for system in systems)
    lines += [format_table([*rows, ["95% interval", "", *intervals]]), ""]
    for name, word_errors, _, comparison in systems:
        if empty_count := len(word_errors.empty_ids):
            lines.append(f"{name}: {empty_count} hypotheses are empty, and count as deletions")
        if comparison:
            lines.append(
                f"{name} less {systems[0].name}: {comparison.difference:+.2f} points "
                f"(95% interval {_format_interval(comparison.interval, '+')}); matched-pairs test: "
                f"p = {comparison.p_value:.2g} over {comparison.segment_count} segments"
            )
    return "\n".join(lines)
