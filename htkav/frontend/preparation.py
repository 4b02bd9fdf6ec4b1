"""Getting the features that a model is trained on or run on, from recordings or as they are."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from htkav.corpus.corpus import CorpusLike, create_corpus
from htkav.engine.runtime import Runtime
from htkav.errors import HtkavError, refuse_options
from htkav.frontend.config import NONE, FeatureConfig
from htkav.frontend.extraction import extract_to_directory
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.front_end import FrontEnd, read_acoustic_settings
from htkav.frontend.pipeline import FeaturePipeline
from htkav.frontend.selection import select_front_end
from htkav.utils.choices import DEFAULT_VISUAL_KIND, Modality
from htkav.utils.output_directory import OutputDirectory
from htkav.utils.output_guard import OutputGuard

FEATURES_NAME = "features"  # The feature directory within a model or speaker directory.

Data = CorpusLike | FeatureSet


def create_feature_set(data: Data) -> FeatureSet:
    """Return `data` as a feature set, whose utterances may have only recordings so far."""
    return data if isinstance(data, FeatureSet) else FeatureSet.from_corpus(create_corpus(data))


def select_training_front_end(
    source: FeatureSet,
    modality: Modality | None,
    config: FeatureConfig,
    runtime: Runtime,
    *,
    zero_mean: bool = True,
    default_visual: str = DEFAULT_VISUAL_KIND,
) -> FrontEnd:
    """Return the front end of a model of `modality`, or of all that the recordings have."""
    if modality is Modality.AUDIO:
        refuse_options(
            "the modality is audio", visual=None if config.visual == NONE else config.visual
        )
        config = replace(config, visual=NONE)
    previous = source.pipeline.front_end
    front_end = select_front_end(
        source.corpus,
        config,
        runtime.templates,
        previous=previous,
        zero_mean=zero_mean,
        default_visual=default_visual,
    )
    return (
        previous.select([Modality.AUDIO]).combine_with_visual(front_end.select([Modality.VISUAL]))
        if previous
        else front_end
    )


def prepare_training_features(
    source: FeatureSet,
    modality: Modality | None,
    config: FeatureConfig,
    directory: OutputDirectory,
    runtime: Runtime,
    *,
    zero_mean: bool = True,
    default_visual: str = DEFAULT_VISUAL_KIND,
) -> tuple[FeatureSet, FeaturePipeline]:
    """Extract features into the model's `directory`, unless `source` has them.

    Returns:
        The features, and the pipeline of a model of `modality`, or of all that they have.
    """
    source.check_offsets_apply()
    if not source.corpus.has_features:
        front_end = select_training_front_end(
            source, modality, config, runtime, zero_mean=zero_mean, default_visual=default_visual
        )
        path = directory.path / FEATURES_NAME
        source = extract_to_directory(
            source.corpus, FeaturePipeline(front_end), path, directory.guard, runtime
        )
    elif config != FeatureConfig(
        config_files=() if source.pipeline.front_end else config.config_files
    ):
        raise HtkavError("the sources are features already, so front-end options cannot apply")
    modalities = (
        modality.streams if modality else source.corpus.feature_modalities or (Modality.AUDIO,)
    )
    feature_set = source.assign_modality(modalities)
    conversion = {} if source.pipeline.front_end else read_acoustic_settings(config.config_files)
    pipeline = feature_set.create_pipeline(modalities, conversion)
    paths = (path.absolute() for path in source.corpus.feature_indexes)
    outside = next((p for p in paths if not p.is_relative_to(directory.path.absolute())), None)
    if outside and Modality.VISUAL in modalities:
        pipeline = replace(pipeline, feature_directory=str(outside))
    return feature_set, pipeline


def check_model_input(source: FeatureSet, pipeline: FeaturePipeline, model_origin: object) -> None:
    """Raise `HtkavError` unless a model with `pipeline` can run on `source`."""
    source.check_offsets_apply()
    source.check_compatibility(pipeline, model_origin)
    if not source.corpus.has_features:
        pipeline.require_front_end(model_origin)


def prepare_model_input(
    source: FeatureSet,
    pipeline: FeaturePipeline,
    scratch: Path,
    runtime: Runtime,
    model_directories: Sequence[Path] = (),
) -> FeatureSet:
    """Extract the features of `pipeline` into `scratch`, unless `source` has features.

    The features of `model_directories` may have the mouth crops.
    """
    is_normalised = pipeline.projection and pipeline.projection.uses_speakers
    if not source.corpus.has_features:
        source = extract_to_directory(
            source.corpus,
            # Reading applies a projection that needs the moments of whole speakers.
            replace(pipeline, projection=None) if is_normalised else pipeline,
            scratch / FEATURES_NAME,
            OutputGuard(overwrite=True),
            runtime,
            cache_roots=[directory / FEATURES_NAME for directory in model_directories],
        )
    return source.assign_modality(pipeline.modalities)
