"""The training settings that are decided from the features."""

from dataclasses import replace
from statistics import mean
from typing import NamedTuple

from htkav.asr.training.config import TrainingConfig
from htkav.asr.training.copies import describe_missing_recording
from htkav.errors import refuse_options
from htkav.formats.parameters import UNITS_PER_SECOND
from htkav.frontend.config import ReductionConfig
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.pipeline import FeaturePipeline
from htkav.neural.network import BOTTLENECK_SIZE
from htkav.utils.choices import (
    DEFAULT_DIMENSION,
    DEFAULT_NOISY_COPY_COUNT,
    DEFAULT_WARPED_COPY_COUNT,
    Modality,
    ReductionMethod,
)

_MAX_PROBE_COUNT = 200
_SCARCE_FRAME_COUNT = 20_000  # Fewer video frames than this cannot show how mouths vary.
_FRAMES_PER_SQUARED_DIMENSION = 14
_MIN_DIMENSION = 32


class VideoProfile(NamedTuple):
    """The number of video frames in the training data, and whether it names several speakers."""

    frame_count: int
    has_several_speakers: bool

    @classmethod
    def measure(cls, feature_set: FeatureSet, pipeline: FeaturePipeline) -> VideoProfile:
        """Estimate the profile from a sample of the visual features."""
        corpus = feature_set.corpus
        indices = [index for index, u in enumerate(corpus) if Modality.VISUAL in u.features]
        sample = feature_set.iterate_streams(
            pipeline.select([Modality.VISUAL]),
            lambda *_: None,  # Training reports the errors.
            indices[:: 1 + len(indices) // _MAX_PROBE_COUNT],
        )
        length = mean([len(frames[Modality.VISUAL]) for _, frames in sample] or [0])
        seconds = (
            len(indices) * length * pipeline.streams[Modality.VISUAL].period / UNITS_PER_SECOND
        )
        return cls(round(seconds * pipeline.visual_rate), corpus.has_several_speakers)

    @property
    def needs_invariance(self) -> bool:
        """Whether to discard the contrast and the side of the face.

        They help to tell the words of one speaker who has much data, and otherwise mislead.
        """
        return self.has_several_speakers or self.frame_count < _SCARCE_FRAME_COUNT

    @property
    def dimension(self) -> int:
        """The size of the reduced vector that so many frames support."""
        size = round((self.frame_count / _FRAMES_PER_SQUARED_DIMENSION) ** 0.5)
        return min(max(size, _MIN_DIMENSION), DEFAULT_DIMENSION)


def _resolve_reduction(
    reduction: ReductionConfig, pipeline: FeaturePipeline, profile: VideoProfile | None
) -> ReductionConfig:
    front_end = pipeline.front_end
    if reduction.method or not (front_end and profile) or pipeline.projection:
        return replace(reduction, method=reduction.method or ReductionMethod.NONE)
    normalise = profile.has_several_speakers if front_end.network else profile.needs_invariance
    is_tandem = front_end.network and "+" not in front_end.visual  # It has temporal context.
    dimension = min(profile.dimension, BOTTLENECK_SIZE) if is_tandem else profile.dimension
    return replace(
        reduction,
        method=ReductionMethod.LDA_MLLT,
        dimension=reduction.dimension or dimension,
        normalise=normalise if reduction.normalise is None else reduction.normalise,
        splice_seconds=reduction.splice_seconds or 0 if is_tandem else reduction.splice_seconds,
    )


def _count_noisy_copies(pipeline: FeaturePipeline) -> int:
    if not (front_end := pipeline.front_end):
        return 0
    if source := front_end.external.get(Modality.AUDIO):
        return len(source.list_noisy_copies())
    return DEFAULT_NOISY_COPY_COUNT if len(pipeline.modalities) > 1 else 0


def _count_warped_copies(
    config: TrainingConfig,
    feature_set: FeatureSet,
    pipeline: FeaturePipeline,
    profile: VideoProfile,
) -> int:
    front_end = pipeline.front_end
    if not (front_end and front_end.uses_only_crops):
        refuse_options(
            "the features are not all of crops", warped_copies=config.warped_copy_count or None
        )
        return 0
    if config.warped_copy_count is not None:
        return config.warped_copy_count
    is_default = not (config.reduction.method or pipeline.projection)
    is_possible = not describe_missing_recording(feature_set, Modality.VISUAL)
    is_useful = front_end.network or (is_default and profile.needs_invariance)
    return DEFAULT_WARPED_COPY_COUNT if is_useful and is_possible else 0


def resolve_config(
    config: TrainingConfig, feature_set: FeatureSet, pipeline: FeaturePipeline
) -> TrainingConfig:
    """Refuse the settings that have no effect on a model of `pipeline`, and fill in defaults."""
    modalities = pipeline.modalities
    profile = None
    warped_copy_count = 0
    if Modality.VISUAL in modalities:
        profile = VideoProfile.measure(feature_set, pipeline)
        warped_copy_count = _count_warped_copies(config, feature_set, pipeline, profile)
    else:
        config.reduction.refuse_all(reason := "the model has no visual stream")
        refuse_options(reason, warped_copies=config.warped_copy_count or None)
    if pipeline.projection:
        config.reduction.refuse_all("the visual features are reduced already")
    if len(modalities) == 1:
        refuse_options("the model has one stream", fusion=config.fusion)
    if Modality.AUDIO not in modalities:
        refuse_options(
            "the model has no audio stream", noisy_copies=config.noisy_copy_count or None
        )
    reduction = _resolve_reduction(config.reduction, pipeline, profile)
    reduction.refuse_unused()
    if (noisy_copy_count := config.noisy_copy_count) is None:
        noisy_copy_count = _count_noisy_copies(pipeline)
    has_several_speakers = feature_set.corpus.has_several_speakers
    if config.speaker_adaptive is not None and not has_several_speakers:
        refuse_options("--speakers does not name several speakers", speaker_adaptive=True)
    return replace(
        config,
        speaker_adaptive=has_several_speakers and config.speaker_adaptive is not False,
        reduction=reduction,
        noisy_copy_count=noisy_copy_count,
        warped_copy_count=warped_copy_count,
    )
