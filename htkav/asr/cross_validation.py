"""Recognising every utterance of a corpus with a model that was trained without it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from htkav.asr.decoding.results import DecodingResult
from htkav.asr.features import extract_features
from htkav.asr.model import read_model
from htkav.asr.training.config import TrainingConfig
from htkav.asr.training.data import prepare_training_data
from htkav.asr.training.train import train_recogniser
from htkav.corpus.corpus import Corpus
from htkav.corpus.failures import Failures
from htkav.engine.runtime import Runtime
from htkav.errors import HtkavError, prefix_errors
from htkav.frontend.config import FeatureConfig
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.preparation import Data, create_feature_set, prepare_training_features
from htkav.utils.choices import DEFAULT_FOLD_COUNT, Modality, SplitUnit
from htkav.utils.files import PathLike
from htkav.utils.output_directory import OutputDirectory
from htkav.utils.parallel import get_job_count

HYPOTHESES_NAME = "rec.mlf"


@dataclass(frozen=True, eq=False)
class CrossValidationResult(DecodingResult):
    """The words of every utterance by its ID, each from the model of its fold.

    Attributes:
        folds: The name of the fold that tested each utterance, by its ID.
        training_failures: Why an utterance was skipped in training, by its ID.
    """

    folds: dict[str, str] = field(default_factory=dict)
    training_failures: dict[str, str] = field(default_factory=dict)


class _Fold(NamedTuple):
    model_directory: Path
    train: FeatureSet
    test: FeatureSet


def _run_fold(
    config: TrainingConfig, runtime: Runtime, fold: _Fold
) -> tuple[DecodingResult, dict[str, str]]:
    """Return the hypotheses of the fold's test set, and the failures of its training."""
    with prefix_errors(fold.model_directory.name):
        recogniser = train_recogniser(
            fold.train, config, output_directory=fold.model_directory, runtime=runtime
        )
        test = fold.test
        if config.features.has_network_kind:
            test = extract_features(test, like=recogniser.pipeline, runtime=runtime)
        return recogniser.decode(test, runtime=runtime), recogniser.failures


def _extract_shared_features(
    source: FeatureSet, config: TrainingConfig, directory: OutputDirectory, runtime: Runtime
) -> tuple[FeatureSet, TrainingConfig]:
    """Return the features that no fold fits, and `config` without the settings that made them."""
    if source.pipeline.projection and config.modality is not Modality.AUDIO:
        raise HtkavError(
            f"{source.origin}: its visual features are reduced by a projection that may have been "
            "fitted on the test folds; give the recordings, or features without --reduce"
        )
    if source.corpus.has_features:
        return source, config
    shared = config.features
    remaining = FeatureConfig()
    if shared.has_network_kind:  # The folds' networks share the crops.
        remaining = FeatureConfig(visual=shared.visual)
        shared = replace(shared, visual=None)
    feature_set, _ = prepare_training_features(source, config.modality, shared, directory, runtime)
    return feature_set, replace(config, features=remaining)


def _run_folds(
    folds: Sequence[_Fold], config: TrainingConfig, runtime: Runtime
) -> list[tuple[DecodingResult, dict[str, str]]]:
    """Give each fold one core or worker or, if cores would be idle, all cores in turn."""
    is_spread = runtime.engine.scheduler or len(folds) >= get_job_count()
    fold_runtime = Runtime(
        runtime.engine._replace(scheduler=None),
        runtime.templates,
        1 if is_spread else runtime.job_count,
        overwrite=runtime.overwrite,
    )
    run_fold = partial(_run_fold, config, fold_runtime)
    results = runtime.engine.map(run_fold, folds) if is_spread else map(run_fold, folds)
    return list(runtime.progress(results, len(folds), "Folds"))


def cross_validate(
    data: Data,
    config: TrainingConfig = TrainingConfig(),
    *,
    fold_count: int | None = DEFAULT_FOLD_COUNT,
    by: SplitUnit | str = SplitUnit.UTTERANCE,
    seed: int = 0,
    output_directory: PathLike | None = None,
    runtime: Runtime | None = None,
) -> CrossValidationResult:
    """Train on all folds but one and recognise that one, for each fold.

    Features are extracted once. Projections, networks and language models are fitted in each fold.

    Args:
        data: Recordings or features, with transcripts.
        config: What to train.
        fold_count: The number of folds. None leaves out one speaker or utterance at a time.
        by: "speaker" keeps each speaker's utterances in one fold.
        seed: The seed of the folds.
        output_directory: Gets `features`, the model directories `fold1`, `fold2`, ..., and
            `rec.mlf`. An interrupted run resumes there.
        runtime: Runs the HTK tools, and spreads the folds over cores or a cluster.
    """
    runtime = runtime or Runtime()
    source = create_feature_set(data)
    corpus = source.corpus
    partitions = corpus.split_into_folds(fold_count, by=by, seed=seed)
    guide = read_model(Path(config.guide)) if config.guide else None
    prepare_training_data(corpus, config, guide, Failures())  # Its errors precede the slow steps.
    guard = runtime.create_guard(corpus.list_files(), config.list_files())
    with runtime.open_output(output_directory, "folds", guard) as directory:
        directory.check([HYPOTHESES_NAME])
        features, config = _extract_shared_features(source, config, directory, runtime)
        utterances = {utterance.id: utterance for utterance in features.corpus}

        def select_features(part: Corpus) -> FeatureSet:
            selected = features.corpus.replace_utterances(utterances[u.id] for u in part)
            return replace(features, corpus=selected)

        folds = [
            _Fold(directory.path.absolute() / name, *map(select_features, parts))
            for name, parts in partitions.items()
        ]
        result = CrossValidationResult({utterance.id: [] for utterance in corpus}, {})
        outcomes = _run_folds(folds, config, runtime)
        for name, (decoded, training_failures) in zip(partitions, outcomes, strict=True):
            result.utterances.update(decoded)
            result.failures.update(decoded.failures)
            result.folds.update(dict.fromkeys(decoded, name))
            result.training_failures.update(training_failures)
        directory.write(HYPOTHESES_NAME, result.write_mlf)
    return result
