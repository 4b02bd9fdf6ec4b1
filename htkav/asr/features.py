"""From recordings to a feature set. It lies above the front end, as LDA needs an alignment."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from htkav.asr.training.config import TrainingConfig
from htkav.asr.training.data import TrainingData, prepare_training_data
from htkav.asr.training.first_pass import TrainingRun, run_first_pass
from htkav.corpus.failures import Failures
from htkav.corpus.feature_index import INDEX_NAME, PROJECTION_NAME
from htkav.engine.runtime import Runtime
from htkav.errors import HtkavError, refuse_options
from htkav.formats.parameters import write_parameters
from htkav.formats.script import write_script
from htkav.frontend.config import FeatureConfig, NoiseConfig, ReductionConfig
from htkav.frontend.extraction import UNREDUCED_NAME, extract_to_directory, fill_directory
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.pipeline import FeaturePipeline
from htkav.frontend.preparation import FEATURES_NAME, Data, create_feature_set
from htkav.frontend.reduction import fit_visual_projection
from htkav.frontend.selection import replace_external, replace_locator, select_front_end
from htkav.subspace.projection import Projection
from htkav.utils.choices import Modality
from htkav.utils.files import PathLike
from htkav.utils.output_directory import OutputDirectory

_INPUT_NAME = "input"


def _select_pipeline(
    source: FeatureSet,
    config: FeatureConfig,
    like: FeaturePipeline | None,
    like_origin: object,
    is_reduced: bool,
    runtime: Runtime,
) -> FeaturePipeline:
    if like:
        front_end = like.require_front_end(like_origin)
        front_end, config = replace_external(front_end, config)
        if replace(config, mouth=None) != FeatureConfig() or is_reduced:
            raise HtkavError(
                "--like takes all the settings from its directory, so no others can be given"
            )
        return FeaturePipeline(replace_locator(front_end, config.mouth), like.projection)
    previous = source.pipeline.front_end
    if previous and config == FeatureConfig():
        return FeaturePipeline(previous) if is_reduced else source.pipeline
    return FeaturePipeline(
        select_front_end(source.corpus, config, runtime.templates, previous=previous)
    )


def _fit_projection(
    feature_set: FeatureSet,
    reduction: ReductionConfig,
    data: TrainingData | None,
    scratch: Path,
    runtime: Runtime,
) -> Projection | None:
    corpus = feature_set.corpus
    if Modality.VISUAL not in corpus.feature_modalities:
        raise HtkavError(f"--reduce needs video: {corpus[0].describe_missing(Modality.VISUAL)}")
    failures = Failures()
    if data is None:
        pipeline = feature_set.create_pipeline([Modality.VISUAL], {})
        indices = [index for index, u in enumerate(corpus) if Modality.VISUAL in u.features]
        return fit_visual_projection(
            feature_set, pipeline, reduction, failures.add_skipped, indices
        ).projection
    workspace = runtime.create_workspace(scratch / "lda")
    config = TrainingConfig(reduction=reduction)
    run = TrainingRun(workspace, runtime.templates, feature_set, data, config, None, failures)
    _, pipeline = run_first_pass(run, feature_set.create_pipeline(corpus.feature_modalities, {}))
    return pipeline.projection


def _write_model_input(
    feature_set: FeatureSet, pipeline: FeaturePipeline, directory: OutputDirectory
) -> None:
    """Write what HVite must read, if that is not a stream of the directory: projected audio."""
    names = []
    if pipeline.audio_projection:
        for index, frames in feature_set.iterate_streams(pipeline, lambda *_: None):
            names.append(f"{_INPUT_NAME}/{feature_set.corpus[index].id}.htk")
            directory.write(names[-1], partial(write_parameters, data=pipeline.concatenate(frames)))
        paths = [str(directory.path.absolute() / name) for name in names]
        names.append(f"{_INPUT_NAME}.scp")
        directory.write(names[-1], partial(write_script, rows=paths), keep_conflict=True)
    previous = (
        n for n in directory.get_names() if n.startswith((f"{_INPUT_NAME}/", f"{_INPUT_NAME}."))
    )
    directory.remove_stale(sorted(set(previous) - set(names)))


def extract_features(
    data: Data,
    config: FeatureConfig = FeatureConfig(),
    *,
    like: FeaturePipeline | PathLike | None = None,
    noise: NoiseConfig = NoiseConfig(),
    reduction: ReductionConfig = ReductionConfig(),
    output_directory: PathLike | None = None,
    runtime: Runtime | None = None,
) -> FeatureSet:
    """Compute audio and visual features at the audio frame rate.

    Args:
        data: Recordings, or features whose recordings and settings are used again. LDA needs
            transcripts, and SLDA speakers.
        config: The front end.
        like: A pipeline, or a feature or model directory, whose settings and projection serve.
        noise: How the recordings are degraded first.
        reduction: A projection of the visual features, to be fitted on the clean recordings.
        output_directory: A feature directory to fill. If None, the features are held in memory.
        runtime: Runs the HTK tools.

    Returns:
        The features. Their `failures` are the utterances that lack a modality.
    """
    runtime = runtime or Runtime()
    source = create_feature_set(data)
    corpus = source.corpus
    reduction.refuse_unused()
    is_reduced = reduction != ReductionConfig()
    if corpus.has_features and not source.pipeline.front_end:
        raise HtkavError(
            f"{corpus[0].id}: is a parameter file, which train and decode take as it is"
        )
    target = None
    if like:
        target = like if isinstance(like, FeaturePipeline) else FeaturePipeline.load(like)
    like_origin = "the pipeline" if target is like else like
    pipeline = _select_pipeline(source, config, target, like_origin, is_reduced, runtime)
    front_end = pipeline.require_front_end()
    modalities = front_end.modalities
    if Modality.AUDIO in front_end.external:
        refuse_options("the audio features are external", snr=noise.snr)
    if Modality.VISUAL in front_end.external:
        refuse_options("the visual features are external", spoil=noise.video)
    if Modality.AUDIO not in modalities:
        refuse_options("no audio is used", snr=noise.snr)
    if Modality.VISUAL not in modalities:
        refuse_options("no video is used", spoil=noise.video)
        reduction.refuse_all("no video is used")
    training_data = None
    if reduction.needs_alignment:
        if not corpus.has_transcripts:
            hint = "or leave --reduce out, and htkav train will do it"
            raise HtkavError(f"{reduction.method} needs --labels; {hint}")
        training_data = prepare_training_data(corpus, TrainingConfig(), None, Failures())

    like_directories = [] if not like or isinstance(like, FeaturePipeline) else [Path(like)]
    like_files = (
        path for directory in like_directories for path in FeaturePipeline.list_files(directory)
    )
    guard = runtime.create_guard(
        corpus.list_files(), config.list_files(), like_files, [Path(noise.kind)]
    )
    cache_roots = [
        path for directory in like_directories for path in (directory, directory / FEATURES_NAME)
    ]
    with runtime.open_output(output_directory, "features", guard) as directory:
        directory.check([INDEX_NAME, PROJECTION_NAME] if is_reduced else [INDEX_NAME])
        if is_reduced:
            path = directory.path / UNREDUCED_NAME
            unreduced = extract_to_directory(
                corpus, pipeline, path, guard, runtime, cache_roots=[directory.path]
            )
            projection = _fit_projection(
                unreduced, reduction, training_data, directory.scratch, runtime
            )
            pipeline = replace(pipeline, projection=projection)
            cache_roots.append(path)
        feature_set = fill_directory(
            corpus, pipeline, directory, runtime, noise=noise, cache_roots=cache_roots
        )
        if output_directory:
            _write_model_input(feature_set, target or pipeline, directory)
        failures = Failures()
        for utterance_id, reason in feature_set.failures.items():
            failures.add(utterance_id, reason)
        return feature_set if output_directory else feature_set.load_into_memory()
