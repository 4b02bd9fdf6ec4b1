"""`htkav split` and `htkav cross-validate`."""

import logging
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import BadParameter

import htkav
from htkav.cli import options
from htkav.cli.groups import (
    create_feature_config,
    create_reduction_config,
    create_runtime,
    exit_on_failures,
    with_option_groups,
)
from htkav.cli.options import create_option, create_output_option, require_finite
from htkav.cli.train import collect_training_settings
from htkav.utils.choices import DEFAULT_FOLD_COUNT, SplitUnit
lazy from htkav.report.scores import format_cross_validation

_PANEL = "Folds"
_DEFAULT_TEST_FRACTION = 0.2


class _FoldOptions(NamedTuple):
    speakers: str | None
    unit: SplitUnit
    fold_count: int | None  # None leaves one out.
    are_folds_requested: bool


def _create_fold_options(
    speakers: options.Speakers = None,
    by: Annotated[
        SplitUnit | None,
        create_option(
            None,
            "What is never in both training and test data.",
            panel=_PANEL,
            default="speaker with --speakers; otherwise utterance",
        ),
    ] = None,
    folds: Annotated[
        int | None,
        create_option(
            "K",
            "The number of folds.",
            panel=_PANEL,
            default=f"{DEFAULT_FOLD_COUNT} in cross-validate",
            min=2,
        ),
    ] = None,
    leave_one_out: Annotated[
        bool,
        create_option(
            None, "Make a fold of each speaker or utterance.", "--leave-one-out", panel=_PANEL
        ),
    ] = False,
) -> _FoldOptions:
    if folds and leave_one_out:
        raise BadParameter("it cannot be combined with --leave-one-out", param_hint="--folds")
    return _FoldOptions(
        speakers,
        by or (SplitUnit.SPEAKER if speakers else SplitUnit.UTTERANCE),
        None if leave_one_out else folds or DEFAULT_FOLD_COUNT,
        bool(folds or leave_one_out),
    )


@with_option_groups(folds=_create_fold_options)
def run_split(
    sources: options.Sources,
    output: Annotated[Path, create_output_option("DIR", "The directory of lists to write.")],
    test_fraction: Annotated[
        float | None,
        create_option(
            "F",
            "The fraction of the speakers or utterances to test on.",
            default=_DEFAULT_TEST_FRACTION,
            callback=require_finite,
        ),
    ] = None,
    seed: Annotated[int, create_option("N", "The seed of the choice.")] = 0,
    overwrite: options.Overwrite = False,
    *,
    folds: _FoldOptions,
) -> None:
    """Divide a corpus into lists for training and for testing."""
    if test_fraction is not None and folds.are_folds_requested:
        raise BadParameter("it cannot be combined with folds", param_hint="--test-fraction")
    corpus = htkav.Corpus.from_paths(*sources, speakers=folds.speakers)
    if folds.are_folds_requested:
        parts = corpus.split_into_folds(folds.fold_count, by=folds.unit, seed=seed)
        pairs = {f"{name}-": pair for name, pair in parts.items()}
    else:
        fraction = _DEFAULT_TEST_FRACTION if test_fraction is None else test_fraction
        pairs = {"": corpus.split(test_fraction=fraction, by=folds.unit, seed=seed)}
    lists = {
        prefix + name: part
        for prefix, pair in pairs.items()
        for name, part in zip(("train", "test"), pair, strict=True)
    }
    failures = corpus.write_lists(output, lists, overwrite=overwrite)
    for name, part in lists.items():
        print(f"{output / name}.scp: {len(part)} utterances")
    exit_on_failures(failures)


@with_option_groups(
    folds=_create_fold_options,
    settings=collect_training_settings,
    features=create_feature_config,
    reduction=create_reduction_config,
    runtime=create_runtime,
)
def run_cross_validate(
    sources: options.Sources,
    labels: options.Labels,
    output: Annotated[Path, create_output_option("DIR", "The directory for models and rec.mlf.")],
    fold_seed: Annotated[int, create_option("N", "The seed of the folds.", panel=_PANEL)] = 0,
    *,
    folds: _FoldOptions,
    settings: dict[str, Any],
    audio_offset: options.AudioOffset = None,
    features: "htkav.FeatureConfig",
    reduction: "htkav.ReductionConfig",
    runtime: "htkav.Runtime",
) -> None:
    """Recognise each fold of a corpus with a model that is trained on the others."""
    config = htkav.TrainingConfig(**settings, features=features, reduction=reduction)
    corpus = htkav.Corpus.from_paths(
        *sources, labels=labels, speakers=folds.speakers, audio_offset=audio_offset
    )
    result = htkav.cross_validate(
        corpus,
        config,
        fold_count=folds.fold_count,
        by=folds.unit,
        seed=fold_seed,
        output_directory=output,
        runtime=runtime,
    )
    logging.getLogger(__name__).info("The models and the hypotheses are in %s", output)
    word_errors = htkav.compute_wer(corpus, result, keep_alignments=False, runtime=runtime)
    speakers = {u.id: u.speaker for u in corpus if u.speaker}
    print(format_cross_validation(word_errors, result.folds, speakers))
    exit_on_failures(result.training_failures | result.failures)
