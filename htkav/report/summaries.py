"""The tables and charts that summarise an experiment's scores and models."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from htkav.asr.model import INDEX_NAME, ModelIndex
from htkav.errors import HtkavError
from htkav.report.results import ExperimentScore
from htkav.report.sections import Section, create_chart, create_table
from htkav.utils.choices import Modality

_MAX_LISTED_ERRORS = 10
_MAX_MATRIX_COUNT = 3
_SNR_LABEL = "SNR"
_NO_WORD = "(none)"


def _create_confusion_matrix(score: ExperimentScore) -> Section:
    rows = [
        [reference or _NO_WORD, hypothesis or _NO_WORD, count]
        for reference, hypothesis, count in score.confusions[:_MAX_LISTED_ERRORS]
    ]
    header = "reference", "hypothesis", "count"
    note = "The table lists the most frequent errors."
    hits = [(word, word, count) for word, count in score.correct_words.items()]
    section = create_table(f"Confusions: {score.name}, {score.snr_name}", header, rows, note)
    return section | {"confusions": [*score.confusions, *hits]}


def _create_wer_chart(
    title: str, axis_label: str, scores: Iterable[tuple[str, str, ExperimentScore]]
) -> Section:
    """Chart word error rates with their intervals, given each score's series and step."""
    series: dict[str, dict[str, float]] = defaultdict(dict)
    intervals: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for name, step, score in scores:
        series[name][step] = score.wer
        intervals[name][step] = score.interval
    note = "Word error rates in per cent. The chart shows their 95% bootstrap intervals."
    chart = create_chart(title, series, (axis_label, "word error rate (%)"), note)
    return chart | {"intervals": intervals, "bars": axis_label != _SNR_LABEL}


def _get_step_sort_key(score: ExperimentScore) -> tuple[bool, float]:
    """Order named steps first, as they are, and then falling SNRs or rising integers."""
    if score.step and score.step.isdecimal():
        return True, float(score.step)
    if score.snr is not None:
        return True, -score.snr
    return False, 0


def _create_step_charts(title: str, scores: Sequence[ExperimentScore]) -> Iterator[Section]:
    """Yield charts of the words correct, and of the word error rate, at each step."""
    steps = [(s.series_name, s.step or "", s) for s in sorted(scores, key=_get_step_sort_key)]
    axis_label = _SNR_LABEL if any(score.snr is not None for score in scores) else ""
    series: dict[str, dict[str, float]] = defaultdict(dict)
    for name, step, score in steps:
        series[name][step] = score.percent_correct
    labels = axis_label, "words correct (%)"
    chart = create_chart(title, series, labels, "Words correct, in per cent.")
    yield chart | {"main": True, "bars": not axis_label}
    yield _create_wer_chart(f"{title}: word error rate", axis_label, steps)


def _create_count_table(title: str, scores: Sequence[ExperimentScore]) -> Section:
    """Tabulate the counts of one named condition, or of the main comparison."""
    has_several_noises = len({score.noise for score in scores} - {None}) > 1
    rows = []
    for score in scores:
        name = score.name if score.condition else f"{score.name}, {score.snr_name}"
        if has_several_noises and score.noise:
            name += f", {score.noise}"
        interval = " to ".join(f"{value:.1f}" for value in score.interval)
        counts = score.counts
        error_counts = counts.substitutions, counts.deletions, counts.insertions
        rows.append([name, score.wer, interval, score.percent_correct, counts.words, *error_counts])
    header = ["system", "error %", "interval", "correct %", "words"]
    header += ["substituted", "deleted", "inserted"]
    note = "The intervals are 95% bootstrap intervals, from 1,000 resamplings of the utterances."
    return create_table(title, header, rows, note)


def _create_snr_charts(scores: Sequence[ExperimentScore]) -> Iterator[Section]:
    """Yield a chart of the word error rate against the SNR for each noise."""
    noises = list(dict.fromkeys(score.noise for score in scores if not score.is_clean)) or [None]
    for noise in noises:
        steps = [(s.name, s.snr_name, s) for s in scores if s.is_clean or s.noise == noise]
        suffix = f" in {noise} noise" if noise and len(noises) > 1 else ""
        axis_label = _SNR_LABEL if len({step for _, step, _ in steps}) > 1 else ""
        yield _create_wer_chart(f"Word error rate{suffix}", axis_label, steps)


def summarise_scores(scores: Sequence[ExperimentScore]) -> Iterator[Section]:
    """Summarise the scores of an experiment.

    Args:
        scores: In the order of `read_scores`.

    Yields:
        The main comparison's charts and counts, a chart or a table for each named condition, and
        the confusion matrices of the first systems on clean audio.
    """
    if main_scores := [score for score in scores if not score.condition]:
        yield from _create_snr_charts(main_scores)
        yield _create_count_table("Counts", main_scores)
    scores_by_title = defaultdict(list)
    for score in scores:
        if score.condition:
            scores_by_title[score.condition.replace("_", " ")].append(score)
    for title, condition_scores in scores_by_title.items():
        if all(score.step for score in condition_scores):
            yield from _create_step_charts(title, condition_scores)
        else:
            # An untagged score has its degradation only in its name.
            steps = [(*s.name.partition(", ")[::2], s) for s in condition_scores]
            chart = _create_wer_chart(title, "", steps)
            yield chart | _create_count_table(title, condition_scores) | {"main": True}
    clean_scores = [score for score in scores if score.is_clean and score.confusions]
    yield from map(_create_confusion_matrix, clean_scores[:_MAX_MATRIX_COUNT])


def _format_features(index: ModelIndex) -> str:
    settings = []
    if audio_stream := index.streams.get(Modality.AUDIO):
        settings.append(audio_stream.kind)
    if (front_end := index.front_end) and Modality.VISUAL in front_end.modalities:
        settings += [front_end.visual, front_end.mouth, front_end.crop]
    return " ".join(settings)


def summarise_models(model_root: Path) -> Iterator[Section]:
    """Summarise the models of an experiment.

    Args:
        model_root: Contains the model directories. An unreadable one is skipped.

    Yields:
        A table of each model's engine, features and training options, if there is any model.
    """
    rows = []
    for path in sorted(model_root.glob(f"*/{INDEX_NAME}")):
        try:
            index = ModelIndex.read(path)
        except HtkavError:
            continue
        options = dict(index.made_by)
        engine = options.pop("engine", "")
        training = ", ".join(f"{name} {value}" for name, value in options.items())
        rows.append([path.parent.name, engine, _format_features(index), training])
    if rows:
        header = ("model", "engine", "features", "training")
        yield create_table("Settings", header, rows) | {"plain": True}
