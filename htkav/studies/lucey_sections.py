"""The tables and figures of Lucey's chapter 9, as report sections."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from htkav import FusionRule, combine_scores
from htkav.formats.models import FloatArray
from htkav.report.sections import Section, create_chart, create_det_chart, create_table
from htkav.studies.isolated import Target
from htkav.studies.lucey_features import CLEAN, format_condition
from htkav.studies.lucey_fusion import FusionExperiment

_WEIGHTED_RULES = FusionRule.WEIGHTED_PRODUCT, FusionRule.WEIGHTED_SUM
_STREAM_NAMES = "audio", "video"
_OCCUPANCY_WORD_COUNT = 2
_NOISY_TABLE_SNR = 20
_WEIGHT_SWEEP_SNR = 0
_ORACLE_NOTE = (
    "An oracle weight is chosen on the test set, as in the thesis; the others on a held-out take."
)

type _System = Callable[[str], FloatArray]  # Returns the fused scores in a noise condition.
type _Metric = Callable[[FloatArray], float]


def _get_named_streams(experiment: FusionExperiment, condition: str) -> dict[str, FloatArray]:
    """Return the scores of the audio stream and, if there is one, of the visual stream."""
    return dict(zip(_STREAM_NAMES, experiment.get_stream_scores(condition), strict=False))


def _create_clean_sections(experiment: FusionExperiment) -> list[Section]:
    """Return Table 9.1 for words, or Table 9.3 and Figure 9.7 for speakers."""
    task = experiment.task
    system_scores = _get_named_streams(experiment, CLEAN)
    oracle_scores = {}
    if experiment.dataset.has_video:
        system_scores["early"] = experiment.score_early_fusion()
        system_scores |= experiment.score_fusion_levels(CLEAN, oracle=False)
        oracle_scores = experiment.score_fusion_levels(CLEAN, oracle=True)

    metrics: dict[str, _Metric] = {"error %": experiment.compute_error_rate}
    if task.target is Target.SPEAKER:
        metrics["EER %"] = experiment.compute_eer
    header = ["system", *metrics]
    if oracle_scores:
        header += [f"{name}, oracle" for name in metrics]
    rows = []
    for name, scores in system_scores.items():
        row: list[object] = [name, *(metric(scores) for metric in metrics.values())]
        if name in oracle_scores:
            row += [metric(oracle_scores[name]) for metric in metrics.values()]
        rows.append(row + [""] * (len(header) - len(row)))
    note = _ORACLE_NOTE if oracle_scores else ""

    if task.target is Target.WORD:
        return [create_table("Table 9.1: words, clean", header, rows, note)]
    curves = {
        name: task.compute_det_curve(scores, experiment.dataset.test_indices)
        for name, scores in system_scores.items()
    }
    return [
        create_table("Table 9.3: speakers, clean", header, rows, note),
        create_det_chart("Figure 9.7: verification, clean", curves),
    ]


def _create_noisy_table(experiment: FusionExperiment) -> Section:
    """Return Table 9.2."""
    system_scores = experiment.score_fusion_levels(format_condition(_NOISY_TABLE_SNR), oracle=True)
    rows = [[name, experiment.compute_error_rate(scores)] for name, scores in system_scores.items()]
    title = f"Table 9.2: words at {_NOISY_TABLE_SNR} dB, oracle weights"
    return create_table(title, ("system", "error %"), rows)


def _create_occupancy_table(experiment: FusionExperiment, word: str) -> Section:
    """Return Table 9.4 for `word`, with the last visual state in the first row."""
    occupancy = experiment.compute_state_occupancy(word)
    header = ["state", *(f"audio {index + 1}" for index in range(occupancy.shape[1]))]
    rows = [[f"video {index + 1}", *fractions] for index, fractions in enumerate(occupancy)]
    return create_table(f"Table 9.4: the states of the word {word}", header, rows[::-1])


def _create_weight_sweep_figure(experiment: FusionExperiment) -> Section:
    """Return Figure 9.3."""
    series = {}
    for rule in _WEIGHTED_RULES:
        for condition in (CLEAN, format_condition(_WEIGHT_SWEEP_SNR)):
            scores = experiment.get_stream_scores(condition)
            series[f"{rule}, {condition}"] = {
                f"{weight:g}": experiment.compute_error_rate(
                    combine_scores(rule, scores, [weight, 1 - weight])
                )
                for weight in np.arange(11) / 10
            }
    target = experiment.task.target
    title = f"Figure 9.3: the audio weight, for {target}s"
    return create_chart(title, series, ("alpha", f"{target} error (%)"))


def _create_reliability_figure(experiment: FusionExperiment) -> Section:
    """Return Figure 9.4."""
    conditions = list(experiment.dataset.audio)
    series = {
        "cepstral shrinkage": {
            condition: experiment.compute_variance_ratio(condition) for condition in conditions
        },
        "score dispersion": {
            condition: experiment.compute_mean_dispersion_ratio(condition)
            for condition in conditions
        },
    }
    title = f"Figure 9.4: the reliability of the audio, for {experiment.task.target}s"
    return create_chart(title, series, ("snr", "beta"))


def _create_snr_figure(
    experiment: FusionExperiment,
    title: str,
    systems: Mapping[str, _System],
    *,
    verification: bool = False,
) -> Section:
    """Plot each stream and each of `systems` by condition: the EER, or else the error rate."""
    metric = experiment.compute_eer if verification else experiment.compute_error_rate
    y_label = "EER (%)" if verification else f"{experiment.task.target} error (%)"
    series: dict[str, dict[str, float]] = {}
    for condition in experiment.dataset.audio:
        system_scores = _get_named_streams(experiment, condition)
        if experiment.dataset.has_video:
            system_scores |= {name: system(condition) for name, system in systems.items()}
        for name, scores in system_scores.items():
            series.setdefault(name, {})[condition] = metric(scores)
    return create_chart(title, series, ("snr", y_label))


def _create_tuned_systems(experiment: FusionExperiment, *, oracle: bool) -> dict[str, _System]:
    """Return the weighted rules, tuned on each test condition if `oracle`, or on clean data."""
    suffix = "oracle" if oracle else "clean weight"
    return {
        f"{rule}, {suffix}": partial(experiment.fuse_with_tuned_weights, rule=rule, oracle=oracle)
        for rule in _WEIGHTED_RULES
    }


def _fuse_by_dispersion(
    experiment: FusionExperiment, rule: FusionRule, condition: str
) -> FloatArray:
    reliabilities = experiment.compute_dispersion_ratios(condition)
    return experiment.fuse_with_reliability(condition, rule, reliabilities)


def _fuse_by_variance(experiment: FusionExperiment, rule: FusionRule, condition: str) -> FloatArray:
    reliability = experiment.compute_variance_ratio(condition)
    return experiment.fuse_with_reliability(condition, rule, reliability)


def _create_tuning_figures(experiment: FusionExperiment) -> list[Section]:
    """Return Figures 9.5 and 9.6."""
    rule = FusionRule.WEIGHTED_PRODUCT
    oracle_systems = _create_tuned_systems(experiment, oracle=True)
    estimators: dict[str, _System] = {
        "exhaustive search, oracle": oracle_systems[f"{rule}, oracle"],
        "cepstral shrinkage": partial(_fuse_by_variance, experiment, rule),
        "score dispersion": partial(_fuse_by_dispersion, experiment, rule),
    }
    tuned_systems = oracle_systems | _create_tuned_systems(experiment, oracle=False)
    suffix = f"for {experiment.task.target}s"
    return [
        _create_snr_figure(experiment, f"Figure 9.5: estimating the weight, {suffix}", estimators),
        _create_snr_figure(
            experiment, f"Figure 9.6: narrow and broad tuning, {suffix}", tuned_systems
        ),
    ]


def _create_unknown_noise_figures(experiment: FusionExperiment) -> list[Section]:
    """Return Figure 9.8 for words, or Figures 9.9 and 9.10 for speakers."""
    systems = _create_tuned_systems(experiment, oracle=False)
    for rule in (FusionRule.HYBRID, FusionRule.SMOOTH):
        systems[rule.value] = partial(_fuse_by_dispersion, experiment, rule)
    if experiment.task.target is Target.WORD:
        return [_create_snr_figure(experiment, "Figure 9.8: words in unknown noise", systems)]
    return [
        _create_snr_figure(experiment, "Figure 9.9: speakers in unknown noise", systems),
        _create_snr_figure(
            experiment, "Figure 9.10: verification in unknown noise", systems, verification=True
        ),
    ]


def create_fusion_sections(experiment: FusionExperiment) -> list[Section]:
    """Compute the tables and figures of chapter 9 for one task.

    Args:
        experiment: The trained classifiers. With video, it needs conditions at 20 dB and 0 dB.

    Returns:
        The sections in report order. Without video, only those that apply to audio alone.
    """
    has_video = experiment.dataset.has_video
    sections = _create_clean_sections(experiment)
    if has_video and experiment.task.target is Target.WORD:
        sections.append(_create_noisy_table(experiment))
        words = experiment.task.classes[:_OCCUPANCY_WORD_COUNT]
        sections += [_create_occupancy_table(experiment, word) for word in words]
    if has_video:
        sections.append(_create_weight_sweep_figure(experiment))
    sections.append(_create_reliability_figure(experiment))
    if has_video:
        sections += _create_tuning_figures(experiment)
    return sections + _create_unknown_noise_figures(experiment)
