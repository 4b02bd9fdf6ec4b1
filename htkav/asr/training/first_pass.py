"""The first pass of training: an alignment, and the projections that are fitted on it."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from htkav.asr.model import RecognitionModel
from htkav.asr.training.alignment_model import (
    MAX_ALIGNMENT_COMPONENTS,
    AlignmentModel,
    AlignmentTrainer,
    DataFile,
    align_with_guide,
    require_utterances,
)
from htkav.asr.training.config import TrainingConfig
from htkav.asr.training.data import TrainingData
from htkav.asr.training.speaker_adaptive import UtteranceReader, adapt_utterances
from htkav.corpus.failures import Failures
from htkav.engine.runtime import Runtime
from htkav.engine.templates import Templates
from htkav.engine.workspace import Workspace
from htkav.errors import HtkavError
from htkav.formats.models import MAX_MIXTURES
from htkav.formats.parameters import Parameters, write_parameters
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.pipeline import FeaturePipeline, StreamFrames
from htkav.frontend.reduction import (
    ClassKind,
    FrameClasses,
    fit_audio_normalisation,
    fit_audio_projection,
    fit_visual_projection,
)
from htkav.steps.trainer import Trainer
from htkav.subspace.scatter import ClassIndices
from htkav.utils.choices import Modality, ReductionMethod
from htkav.utils.fingerprints import compute_fingerprint, get_file_signature


@dataclass(frozen=True)
class TrainingRun:
    """What every step of one training run uses. `data.labelled` follows `feature_set.corpus`.

    `copies` are versions of `feature_set` with noisy audio, or with warped video.
    """

    workspace: Workspace
    templates: Templates
    feature_set: FeatureSet
    data: TrainingData
    config: TrainingConfig
    guide: RecognitionModel | None
    failures: Failures
    copies: Mapping[Modality, Sequence[FeatureSet]] = field(default_factory=dict)

    def iterate_streams(
        self, pipeline: FeaturePipeline, indices: Iterable[int] | None = None
    ) -> Iterator[tuple[int, StreamFrames]]:
        """Read utterances by their indices, and skip those that cannot be read."""
        return self.feature_set.iterate_streams(pipeline, self.failures.add_skipped, indices)

    def get_versions(self, modality: Modality) -> Sequence[FeatureSet]:
        """Return the feature sets that train the projection and the densities of a modality.

        A network has memorised the original video, so its warped copies take that one's place.
        """
        copies = self.copies.get(modality, ())
        front_end = self.feature_set.pipeline.front_end
        is_memorised = modality is Modality.VISUAL and front_end and front_end.network
        return copies if is_memorised and copies else [self.feature_set, *copies]

    def compute_fingerprint(self, pipeline: FeaturePipeline, runtime: Runtime) -> str:
        """Hash everything that decides the model of `pipeline`."""
        utterances = [
            compute_fingerprint(self.feature_set.get_signature(utterance), item.words, item.pauses)
            for utterance, item in zip(self.feature_set.corpus, self.data.labelled, strict=True)
        ]
        guide_files = list(map(get_file_signature, self.guide.list_files())) if self.guide else None
        settings = self.config, pipeline.modalities, pipeline.conversion
        return compute_fingerprint(
            utterances, self.data[1:], settings, guide_files, runtime.get_signature()
        )

    def create_trainer(self, name: str) -> Trainer:
        """Return a trainer in the subdirectory `name` of the workspace."""
        return Trainer(self.workspace, self.templates, name)


def add_aligning_audio(feature_set: FeatureSet, pipeline: FeaturePipeline) -> FeaturePipeline:
    """Add the audio stream to a visual `pipeline` if all utterances have it: it aligns better."""
    if pipeline.modalities != (Modality.VISUAL,):
        return pipeline
    if any(set(utterance.features) == {Modality.VISUAL} for utterance in feature_set.corpus):
        return pipeline
    with_audio = feature_set.create_pipeline(Modality.AV.streams, pipeline.conversion)
    with_audio = replace(with_audio, feature_directory=pipeline.feature_directory)
    return with_audio if with_audio.period == pipeline.period else pipeline


def _link_features(run: TrainingRun, index: int, pipeline: FeaturePipeline, target: Path) -> bool:
    """Hard-link a file that a feature directory already holds as the model needs it."""
    source = run.feature_set.corpus[index].features[modality := pipeline.modalities[0]]
    is_unchanged = modality is Modality.AUDIO and not pipeline.audio_projection
    if is_unchanged and run.feature_set.pipeline.front_end and isinstance(source, Path):
        with contextlib.suppress(OSError):
            os.link(source, target)
            return True
    return False


def _write_first_stream(run: TrainingRun, pipeline: FeaturePipeline) -> dict[int, DataFile]:
    """Write the first stream of each utterance that has all the streams of `pipeline`."""
    modality = pipeline.modalities[0]
    stream_pipeline = pipeline.select([modality])
    directory = run.workspace.create_directory(f"{modality}/data")
    files = {}
    for index, frames in run.iterate_streams(pipeline):
        name = f"{directory}/{index}.htk"
        if not _link_features(run, index, pipeline, run.workspace / name):
            write_parameters(run.workspace / name, stream_pipeline.concatenate(frames))
        files[index] = DataFile(run.data.labelled[index], name, len(frames[modality]))
    require_utterances(files, run.failures)
    return files


def _read_first_stream(
    run: TrainingRun, pipeline: FeaturePipeline, indices: Iterable[int]
) -> Iterator[tuple[int, Parameters]]:
    stream_pipeline = pipeline.select(pipeline.modalities[:1])
    for index, frames in run.iterate_streams(stream_pipeline, indices):
        yield index, stream_pipeline.concatenate(frames)


def _project_audio(
    run: TrainingRun, aligned: AlignmentModel, pipeline: FeaturePipeline
) -> FeaturePipeline:
    """Fit any audio projection of `pipeline` on the states of `aligned`, without the pauses."""
    if not pipeline.audio_projection:
        return pipeline

    def get_speech_states(index: int) -> ClassIndices:
        states = aligned.get_frame_states(index)
        return np.where(aligned.states.is_pause[states], -1, states)

    return fit_audio_projection(
        run.get_versions(Modality.AUDIO),
        pipeline,
        run.failures.add_skipped,
        list(aligned.alignments),
        FrameClasses(get_speech_states, len(aligned.state_indices)),
    )


def _train_adaptively(
    trainer: AlignmentTrainer, read_utterances: UtteranceReader
) -> AlignmentModel:
    """Train the final audio models on adapted features, with new transforms halfway."""
    modalities = [Modality.AUDIO]
    trainer.restart(adapt_utterances(trainer.aligned, read_utterances, modalities))
    trainer.grow_mixtures(MAX_ALIGNMENT_COMPONENTS, pass_count=2)
    trainer.realign()
    mixtures = [state.streams[0] for state in trainer.aligned.state_indices]
    trainer.replace_features(
        adapt_utterances(trainer.aligned, read_utterances, modalities, mixtures)
    )
    trainer.grow_mixtures(MAX_MIXTURES, pass_count=3)
    models = trainer.read_smoothed_models()
    unadapted = trainer.train_unadapted_models(read_utterances(list(trainer.aligned.alignments)))
    return replace(trainer.aligned, models=models, unadapted_models=unadapted)


def _train_first_stream(
    run: TrainingRun, pipeline: FeaturePipeline, *, is_final: bool
) -> tuple[AlignmentModel, FeaturePipeline]:
    """Train models of the first stream. Densities that are not final only align, and stay small.

    The audio of several speakers is normalised and projected: the second result says how.
    """
    modality = pipeline.modalities[0]
    if modality is Modality.AUDIO and run.feature_set.corpus.has_several_speakers:
        pipeline = fit_audio_normalisation(run.feature_set, pipeline)
    files = _write_first_stream(run, pipeline)
    trainer = AlignmentTrainer(
        run.create_trainer(modality),
        files,
        pipeline.select([modality]),
        run.data,
        run.config,
        run.failures,
    )
    max_count = MAX_MIXTURES if is_final else MAX_ALIGNMENT_COMPONENTS
    has_triphones = run.config.effective_units.has_contexts
    if not (has_triphones or pipeline.audio_projection):
        trainer.train_from_transcripts(max_count, restart_count=0)
        return trainer.aligned, pipeline
    restart_count = 2 if has_triphones and pipeline.audio_projection else 1
    trainer.train_from_transcripts(MAX_ALIGNMENT_COMPONENTS, restart_count=restart_count)
    pipeline = _project_audio(run, trainer.aligned, pipeline)
    if restart_count > 1:  # Tied states are better classes for LDA.
        trainer.restart(_read_first_stream(run, pipeline, trainer.aligned.alignments))
        trainer.grow_mixtures(MAX_ALIGNMENT_COMPONENTS, pass_count=2)
        trainer.realign_all(partial(_read_first_stream, run, pipeline))
        pipeline = _project_audio(run, trainer.aligned, pipeline)
    read_utterances = partial(_read_first_stream, run, pipeline)
    if is_final and pipeline.audio_projection and run.config.speaker_adaptive:
        return _train_adaptively(trainer, read_utterances), pipeline
    trainer.restart(read_utterances(trainer.aligned.alignments))
    trainer.grow_mixtures(MAX_ALIGNMENT_COMPONENTS, pass_count=2)
    trainer.realign()
    trainer.grow_mixtures(max_count, pass_count=3)
    return replace(trainer.aligned, models=trainer.read_smoothed_models()), pipeline


def _align_first_stream(
    run: TrainingRun, pipeline: FeaturePipeline, *, is_final: bool
) -> tuple[AlignmentModel, FeaturePipeline]:
    """Align the first stream of `pipeline`: with the guide, or with models trained on it."""
    if not (guide := run.guide):
        return _train_first_stream(run, pipeline, is_final=is_final)
    if (
        guide.pipeline.streams != pipeline.select(pipeline.modalities[:1]).streams
        or guide.transforms
    ):
        raise HtkavError(f"{guide.origin}: is not a plain model of this corpus's audio")
    run.feature_set.check_compatibility(guide.pipeline, guide.origin)
    pipeline = replace(pipeline, audio_projection=guide.pipeline.audio_projection)
    files = _write_first_stream(run, pipeline)
    return align_with_guide(run.workspace, guide, files, run.data, run.failures), pipeline


def _get_frame_classes(run: TrainingRun, aligned: AlignmentModel) -> dict[ClassKind, FrameClasses]:
    word_indices = {word: index for index, word in enumerate(run.data.dictionary)}

    def get_frame_words(index: int) -> ClassIndices:
        words = run.data.labelled[index].get_words()
        return aligned.get_frame_words(index, [word_indices[word] for word in words])

    return {
        ClassKind.STATE: FrameClasses(aligned.get_frame_states, len(aligned.state_indices)),
        ClassKind.WORD: FrameClasses(get_frame_words, len(word_indices)),
    }


def run_first_pass(
    run: TrainingRun, pipeline: FeaturePipeline, *, is_final: bool = False
) -> tuple[AlignmentModel, FeaturePipeline]:
    """Align the training data, and fit the projection that `run.config.reduction` asks for.

    Returns:
        The alignment, and `pipeline` with that projection.
    """
    reduction = run.config.reduction
    on_error = run.failures.add_skipped
    needs_projection = Modality.VISUAL in pipeline.streams and not pipeline.projection
    first_pipeline = pipeline
    if needs_projection and not reduction.needs_alignment:
        first_pipeline = fit_visual_projection(run.feature_set, pipeline, reduction, on_error)
    elif needs_projection and Modality.AUDIO not in pipeline.streams:  # PCA serves for aligning.
        pca = replace(reduction, method=ReductionMethod.PCA)
        first_pipeline = fit_visual_projection(run.feature_set, pipeline, pca, on_error)
    aligned, first_pipeline = _align_first_stream(run, first_pipeline, is_final=is_final)
    pipeline = replace(pipeline, audio_projection=first_pipeline.audio_projection)
    if not (needs_projection and reduction.needs_alignment):
        return aligned, first_pipeline
    classes = _get_frame_classes(run, aligned)
    indices = list(aligned.alignments)
    first, *others = run.get_versions(Modality.VISUAL)
    return aligned, fit_visual_projection(
        first, pipeline, reduction, on_error, indices, classes, others
    )
