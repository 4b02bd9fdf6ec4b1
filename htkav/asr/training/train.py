"""From a labelled corpus to a recogniser."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from htkav.asr.model import INDEX_NAME, open_model_directory, publish_model, read_model
from htkav.asr.new_words import NEW_WORDS_NAME, save_new_words
from htkav.asr.recogniser import Recogniser
from htkav.asr.training.config import TrainingConfig
from htkav.asr.training.copies import extract_noisy_copies, extract_warped_copies
from htkav.asr.training.data import prepare_training_data
from htkav.asr.training.defaults import resolve_config
from htkav.asr.training.first_pass import TrainingRun, add_aligning_audio
from htkav.asr.training.streams import train_model
from htkav.asr.training.tandem import extract_tandem_features
from htkav.corpus.failures import Failures
from htkav.engine.runtime import Runtime
from htkav.frontend.config import FeatureConfig
from htkav.frontend.preparation import Data, create_feature_set, prepare_training_features
from htkav.utils.choices import Modality
from htkav.utils.files import PathLike
from htkav.utils.indexes import WORKSPACE_NAME, list_result_files
from htkav.utils.output_directory import check_output_directory

_logger = logging.getLogger(__name__)


def train_recogniser(
    data: Data,
    config: TrainingConfig = TrainingConfig(),
    *,
    output_directory: PathLike | None = None,
    runtime: Runtime | None = None,
    **settings: Any,
) -> Recogniser:
    """Train a recogniser.

    Args:
        data: Recordings or features, with transcripts.
        config: What to train.
        output_directory: A model directory to write. If it holds the model that these inputs give,
            that one is returned, and an interrupted run resumes there.
        runtime: Runs the HTK tools.
        settings: Fields of `TrainingConfig`, which take precedence over `config`.

    Returns:
        The recogniser. Its `failures` are the utterances that were skipped.
    """
    runtime = runtime or Runtime()
    config = replace(config, **settings)
    source = create_feature_set(data)
    guide = read_model(Path(config.guide)) if config.guide else None
    guard = runtime.create_guard(
        source.corpus.list_files(), config.list_files(), guide.list_files() if guide else ()
    )
    if output_directory:
        check_output_directory(Path(output_directory), "model", guard)
    failures = Failures()
    training_data = prepare_training_data(source.corpus, config, guide, failures)
    corpus = source.corpus.replace_utterances(item.utterance for item in training_data.labelled)
    with open_model_directory(output_directory, guard, runtime) as directory:
        new_words_path = directory.path / NEW_WORDS_NAME if output_directory else None
        save_new_words(new_words_path, training_data.new_words, guard)
        source = replace(source, corpus=corpus)
        feature_config = config.features
        if feature_config.has_network_kind:
            source = extract_tandem_features(
                source, training_data, config, guide, failures, directory, runtime
            )
            feature_config = FeatureConfig()
        feature_set, pipeline = prepare_training_features(
            source, config.modality, feature_config, directory, runtime
        )
        config = resolve_config(config, feature_set, pipeline)
        staging = directory.create_staging_directory()
        workspace = runtime.create_workspace(staging / WORKSPACE_NAME)
        run = TrainingRun(
            workspace, runtime.templates, feature_set, training_data, config, guide, failures
        )
        fingerprint = run.compute_fingerprint(pipeline, runtime)
        if all(
            directory.is_current(name, fingerprint)
            for name in {INDEX_NAME, *list_result_files(directory)}
        ):
            _logger.info("%s is up to date", directory.path)
            model = read_model(directory.path)
            for utterance_id, reason in model.failures.items():
                failures.add(utterance_id, reason)
            return Recogniser(model)
        copies = {
            Modality.AUDIO: extract_noisy_copies(
                feature_set, config.noisy_copy_count or 0, directory, runtime
            ),
            Modality.VISUAL: extract_warped_copies(
                feature_set, config.warped_copy_count or 0, directory, runtime
            ),
        }
        model = train_model(
            replace(run, copies=copies),
            add_aligning_audio(feature_set, pipeline),
            pipeline.modalities,
        )
        publish_model(model, directory, staging, fingerprint)
        model = read_model(directory.path)  # As it will be after loading: networks are rounded.
    return Recogniser(model if output_directory else replace(model, directory=None))
