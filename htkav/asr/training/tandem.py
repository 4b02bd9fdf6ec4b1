"""Training the network of `--visual cnn` on a first alignment."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from htkav.asr.model import RecognitionModel
from htkav.asr.training.alignment_model import AlignmentModel
from htkav.asr.training.config import TrainingConfig
from htkav.asr.training.data import TrainingData
from htkav.asr.training.defaults import VideoProfile
from htkav.asr.training.first_pass import TrainingRun, add_aligning_audio, run_first_pass
from htkav.asr.training.held_out import select_held_out_indices
from htkav.corpus.failures import Failures
from htkav.corpus.feature_index import NETWORK_NAME
from htkav.engine.runtime import Runtime
from htkav.errors import DependencyError, HtkavError
from htkav.formats.parameters import UNITS_PER_SECOND
from htkav.frontend.config import NONE, FeatureConfig, ReductionConfig
from htkav.frontend.extraction import extract_to_directory
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.front_end import FrontEnd
from htkav.frontend.pipeline import FeaturePipeline
from htkav.frontend.preparation import (
    FEATURES_NAME,
    prepare_training_features,
    select_training_front_end,
)
from htkav.frontend.visual_features import convert_crops_to_grey, load_aligned_crops
from htkav.neural.batches import LabelledVideo, store_examples
from htkav.neural.network import Network
from htkav.subspace.scatter import ClassIndices
from htkav.utils.choices import DEFAULT_VISUAL_KIND, Modality, ReductionMethod, StreamFusion
from htkav.utils.files import read_bytes, write_file
from htkav.utils.fingerprints import compute_fingerprint
from htkav.utils.indexes import WORKSPACE_NAME
from htkav.utils.output_directory import OutputDirectory, open_output_directory
from htkav.utils.parallel import map_in_threads
from htkav.visual.kinds import NETWORK_KIND
lazy from htkav.mouth.geometry import Crop
lazy from htkav.neural.training import train_network

_MAX_FRAME_RATE = 31  # Hz. Faster video is decimated, so that the network's context stays long.
_MOUTH_SPAN = 0.4  # The fraction of the face's width that the centre is magnified to.
_ONE_SPEAKER_STRENGTH = 0.5
_INVARIANT_STRENGTH = 1.6
_WORD_PART_COUNT = 4
_SILENCE_MARGIN_SECONDS = 0.16  # Of the silence around an utterance, so much is trained on.


def _require_neural_extra() -> None:
    """Raise `DependencyError` unless the libraries that train a network are installed."""
    for name in ("torch", "onnx"):
        if not find_spec(name):
            raise DependencyError(
                f"training --visual cnn needs {name}: in htkav's source directory, "
                'run pip install ".[neural]"'
            )


def _divide_words(positions: ClassIndices) -> ClassIndices:
    """Return which equal part of its word each frame is in, given its word's sentence position."""
    parts = np.zeros_like(positions)
    for position in range(positions.max() + 1):
        frames = np.flatnonzero(positions == position)
        parts[frames] = np.arange(len(frames)) * _WORD_PART_COUNT // max(len(frames), 1)
    return parts


def _iterate_videos(
    run: TrainingRun, aligned: AlignmentModel, period: float, indices: Sequence[int]
) -> Iterator[LabelledVideo]:
    """Yield the crops of each utterance, with each aligned frame's state, word and word part."""
    corpus = run.feature_set.corpus
    front_end = run.feature_set.pipeline.require_front_end()
    cache_roots = list(corpus.feature_indexes)
    words = dict.fromkeys(word for item in run.data.labelled for word in item.get_words())
    word_indices = {word: index for index, word in enumerate(words)}
    shift = period / UNITS_PER_SECOND
    margin = round(_SILENCE_MARGIN_SECONDS / shift)

    def load_video(index: int) -> LabelledVideo:
        crops, first_time = load_aligned_crops(corpus[index], front_end, cache_roots)
        sentence = [word_indices[word] for word in run.data.labelled[index].get_words()]
        positions = aligned.get_frame_words(index, range(len(sentence)))
        frame_words = np.array([*sentence, -1])[positions] + 1  # Pauses are class 0.
        word_parts = _WORD_PART_COUNT * frame_words + _divide_words(positions)
        speech = np.flatnonzero(frame_words) if sentence else np.arange(len(frame_words))
        part = slice(max(speech[0] - margin, 0), speech[-1] + margin + 1)
        return LabelledVideo(
            convert_crops_to_grey(crops.images),
            crops.times,
            np.column_stack([aligned.get_frame_states(index), frame_words, word_parts])[part],
            first_time + shift * np.arange(len(frame_words))[part],
        )

    return map_in_threads(load_video, indices)


def _create_network(front_end: FrontEnd, profile: VideoProfile) -> Network:
    """Return the untrained network for the video of `front_end`."""
    is_invariant = profile.needs_invariance
    # The mouth of a crop that spans most of a face is small, so the centre gets more pixels.
    is_located = front_end.locator.name not in (NONE, "fixed")
    zoom = max(Crop.parse(front_end.crop).span / _MOUTH_SPAN, 1) if is_located else 1
    frame_rate = front_end.visual_rate / math.ceil(front_end.visual_rate / _MAX_FRAME_RATE)
    strength = _INVARIANT_STRENGTH if is_invariant else _ONE_SPEAKER_STRENGTH
    return Network(frame_rate, zoom, strength, is_invariant)


def _ensure_network(
    run: TrainingRun,
    pipeline: FeaturePipeline,
    network: Network,
    directory: OutputDirectory,
    runtime: Runtime,
) -> Network:
    """Train `network` on the alignment of `pipeline`, unless `directory` has the result."""
    config = run.config
    is_fused = len(pipeline.modalities) > 1 and config.fusion is not StreamFusion.CONCAT
    held_out = select_held_out_indices(run) if is_fused else []
    fingerprint = compute_fingerprint(run.compute_fingerprint(pipeline, runtime), network.settings)
    if directory.is_current(NETWORK_NAME, fingerprint):
        return network.replace_content(read_bytes(directory.path / NETWORK_NAME))
    directory.check([NETWORK_NAME])
    _require_neural_extra()
    aligning = add_aligning_audio(run.feature_set, pipeline)
    aligned, _ = run_first_pass(run, aligning)
    indices = sorted(aligned.alignments.keys() - set(held_out)) or list(aligned.alignments)
    videos = _iterate_videos(run, aligned, pipeline.period, indices)
    trained = train_network(
        store_examples(videos, network.frame_rate, directory.scratch / "frames"),
        network,
        directory.scratch / f"{fingerprint}.pt",
        runtime.progress,
        epoch_count=config.epoch_count,
        seed=config.seed or 0,
    )
    directory.write(
        NETWORK_NAME, lambda path: write_file(path, trained.content), fingerprint=fingerprint
    )
    return trained


def extract_tandem_features(
    source: FeatureSet,
    data: TrainingData,
    config: TrainingConfig,
    guide: RecognitionModel | None,
    failures: Failures,
    directory: OutputDirectory,
    runtime: Runtime,
) -> FeatureSet:
    """Train the network, and extract the features of `config` into the model's `directory`.

    The subdirectory `network` keeps the result, or the checkpoint of an interrupted run. `source`
    may be a feature directory, whose crops and audio settings serve.
    """
    source.check_offsets_apply()
    if source.corpus.has_features:
        source.pipeline.require_front_end(source.origin)
        if config.features != FeatureConfig(visual=config.features.visual):
            raise HtkavError("the sources are features already, so only --visual cnn can apply")
    front_end = select_training_front_end(source, config.modality, config.features, runtime)
    network = front_end.network
    first_path = directory.path / "network" / FEATURES_NAME
    if config.epoch_count == 0 and not network:
        raise HtkavError("--epochs 0 needs a trained network: give --visual cnn:MODEL")
    if config.epoch_count != 0:
        if not first_path.with_name(NETWORK_NAME).exists():
            _require_neural_extra()  # Before the slow extraction.
        with open_output_directory(first_path.parent, "network", directory.guard) as output:
            external = front_end.select([Modality.AUDIO]).external
            first_front_end = replace(
                front_end, visual=DEFAULT_VISUAL_KIND, network=None, external=external
            )
            first_set = extract_to_directory(
                source.corpus,
                FeaturePipeline(first_front_end),
                first_path,
                directory.guard,
                runtime,
                cache_roots=[directory.path / FEATURES_NAME],
            )
            first_set, pipeline = prepare_training_features(
                first_set, config.modality, FeatureConfig(), directory, runtime
            )
            profile = VideoProfile.measure(first_set, pipeline)
            # Only the settings that decide the alignment are kept, so others reuse the network.
            first_config = replace(
                config,
                features=FeatureConfig(visual=NETWORK_KIND),
                reduction=ReductionConfig(
                    ReductionMethod.PCA, profile.dimension, normalise=profile.needs_invariance
                ),
                mixture_count=None,
                noisy_copy_count=None,
                warped_copy_count=None,
                speaker_adaptive=None,
            )
            workspace = runtime.create_workspace(output.scratch / WORKSPACE_NAME)
            run = TrainingRun(
                workspace, runtime.templates, first_set, data, first_config, guide, failures
            )
            network = network or _create_network(front_end, profile)
            network = _ensure_network(run, pipeline, network, output, runtime)
    return extract_to_directory(
        source.corpus,
        FeaturePipeline(replace(front_end, network=network)),
        directory.path / FEATURES_NAME,
        directory.guard,
        runtime,
        cache_roots=[first_path],
    )
