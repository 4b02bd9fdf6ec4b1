"""Fitting the projection of a stream, from sums over the training data."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.kinds import Kind
from htkav.formats.parameters import UNITS_PER_SECOND, Features
from htkav.frontend.config import ReductionConfig
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.pipeline import FeaturePipeline
from htkav.subspace.projection import Projection, SpeakerMoments
from htkav.subspace.scatter import ClassIndices, Scatter
from htkav.utils.choices import (
    DEFAULT_DIMENSION,
    DEFAULT_FRAME_RATE,
    DEFAULT_SPLICE_SECONDS,
    DeltaRate,
    Modality,
    ReductionMethod,
)

_logger = logging.getLogger(__name__)

MAX_SPLICED_DIMENSION = 8192
_MAX_DEFAULT_SPLICE_DIMENSION = 200  # Larger vectors are not spliced by default.
_PCA_DIMENSION = 50  # Before WLDA and SLDA (Lucey 7.5).
_AUDIO_DIMENSION = 40
_AUDIO_SPLICE_SECONDS = 0.08
_BLOCK_FRAME_COUNT = 3000  # Summing so many frames at once is faster than by utterance.


class ClassKind(Enum):
    """What the classes of frames are."""

    NONE = auto()
    STATE = auto()
    WORD = auto()
    SPEAKER = auto()


_CLASS_KINDS = {
    ReductionMethod.LDA: ClassKind.STATE,
    ReductionMethod.WLDA: ClassKind.WORD,
    ReductionMethod.SLDA: ClassKind.SPEAKER,
}


class FrameClasses(NamedTuple):
    """Returns the class of each frame of an utterance, or one for all, by the utterance's index."""

    get_classes: Callable[[int], ClassIndices | int]
    class_count: int


class _LabelledFrames(NamedTuple):
    frames: Features
    classes: ClassIndices | int
    moments: SpeakerMoments | None = None


# Returns each utterance's frames with their classes, and the number of classes.
FrameSource = Callable[[ClassKind], tuple[Iterable[_LabelledFrames], int]]


def _create_splicing(
    config: ReductionConfig, dimension: int, period: float, frame_rate: float, delta_window: int
) -> Projection:
    """Return the projection that only splices."""
    step = max(round(UNITS_PER_SECOND / frame_rate / period), 1)
    seconds = config.splice_seconds
    if seconds is None:
        is_spliced = config.base_method in (ReductionMethod.LDA, ReductionMethod.PCA)
        is_small = dimension <= _MAX_DEFAULT_SPLICE_DIMENSION
        seconds = DEFAULT_SPLICE_SECONDS if is_spliced and is_small else 0
    context = round(seconds * UNITS_PER_SECOND / 2 / (step * period))
    if (spliced := dimension * (2 * context + 1)) > MAX_SPLICED_DIMENSION:
        raise HtkavError(
            f"spliced vectors of {spliced} exceed {MAX_SPLICED_DIMENSION}; shorten --splice"
        )
    return Projection(
        np.zeros(spliced, np.float32),
        np.eye(spliced, dtype=np.float32),
        context,
        step,
        centred=config.base_method in (ReductionMethod.MRPCA, ReductionMethod.WLDA),
        delta_window=delta_window,
        delta_step=step if config.delta_rate is DeltaRate.VIDEO else 1,
    )


def _accumulate_scatter(
    scatter: Scatter,
    utterances: Iterable[_LabelledFrames],
    transform: Callable[[Features, SpeakerMoments | None], Features],
) -> Scatter:
    vectors: list[Features] = []
    classes: list[ClassIndices] = []
    for frames, class_indices, moments in utterances:
        vectors.append(transform(frames, moments))
        classes.append(np.broadcast_to(class_indices, len(frames)))
        if sum(map(len, vectors)) > _BLOCK_FRAME_COUNT:
            scatter.add(np.concatenate(vectors), np.concatenate(classes))
            vectors.clear()
            classes.clear()
    return scatter.add(np.concatenate(vectors), np.concatenate(classes)) if vectors else scatter


def _fit_matrix(
    projection: Projection, method: ReductionMethod, size: int, read_frames: FrameSource
) -> Projection:
    """Return the splicing `projection` with the matrix of `method`, of at most `size` columns."""
    if method.base is not ReductionMethod.NONE:
        class_kind = _CLASS_KINDS.get(method.base, ClassKind.NONE)
        utterances, class_count = read_frames(class_kind)
        scatter = _accumulate_scatter(Scatter(class_count), utterances, projection.splice_frames)
        if class_kind is ClassKind.NONE:
            basis = scatter.fit_pca(size)
        else:
            basis = scatter.fit_lda(
                size, pca_dimension=0 if class_kind is ClassKind.STATE else _PCA_DIMENSION
            )
        projection = projection._replace(mean=scatter.mean.astype("f4"), matrix=basis.astype("f4"))
    if method.has_mllt:
        utterances, class_count = read_frames(ClassKind.STATE)
        scatter = _accumulate_scatter(
            Scatter(class_count, per_class=True), utterances, projection.apply
        )
        projection = projection._replace(
            matrix=(projection.matrix @ scatter.fit_mllt()).astype("f4")
        )
    return projection


def _fit_reduction(
    config: ReductionConfig,
    read_frames: FrameSource,
    dimension: int,
    period: float,
    *,
    frame_rate: float = DEFAULT_FRAME_RATE,
    delta_window: int = 2,
    speaker_prior: Features | None = None,
) -> Projection | None:
    """Return the projection that `config` asks for, or None if it asks for nothing.

    Args:
        config: The method and its sizes.
        read_frames: Reads the training data, each time that it is called.
        dimension: Of those frames.
        period: Their frame period, in 100 ns.
        frame_rate: That of the video, in Hz, which splicing steps by.
        delta_window: The half width of the deltas, in steps.
        speaker_prior: If given, normalisation is of the speakers' means, and not of variances.
    """
    method = config.method or ReductionMethod.NONE
    if method is ReductionMethod.NONE and not (
        config.delta_order or config.splice_seconds or config.normalise
    ):
        return None
    projection = _create_splicing(config, dimension, period, frame_rate, delta_window)
    if speaker_prior is None:
        projection = projection._replace(normalised=bool(config.normalise))
    else:
        projection = projection._replace(speaker_prior=speaker_prior)
    projection = _fit_matrix(projection, method, config.dimension or DEFAULT_DIMENSION, read_frames)
    if config.dimension and (width := projection.width) < config.dimension:
        _logger.warning(
            "--dimensions %d: %s gives at most %d here", config.dimension, method.base, width
        )
    return projection._replace(deltas=config.delta_order or 0)


def _read_labelled_frames(
    kind: ClassKind,
    *,
    sources: Sequence[FeatureSet],
    pipeline: FeaturePipeline,
    modality: Modality,
    on_error: Callable[[str, str], object],
    indices: Sequence[int] | None,
    classes: Mapping[ClassKind, FrameClasses],
    needs_moments: bool,
) -> tuple[Iterable[_LabelledFrames], int]:
    """With its keyword arguments bound, this is the `FrameSource` of one stream of `sources`."""

    def iterate_frames() -> Iterator[_LabelledFrames]:
        for source in sources:
            moments = source.get_speaker_moments(modality, pipeline) if needs_moments else {}
            for index, frames in source.iterate_streams(pipeline, on_error, indices):
                yield _LabelledFrames(
                    frames[modality],
                    classes[kind].get_classes(index),
                    moments.get(source.corpus[index].speaker),
                )

    return iterate_frames(), classes[kind].class_count


def fit_audio_normalisation(feature_set: FeatureSet, pipeline: FeaturePipeline) -> FeaturePipeline:
    """Return `pipeline` with the static audio features standardised over each speaker.

    The deltas are computed again from those.
    """
    info = pipeline.streams[Modality.AUDIO]
    block_count = Kind.parse(info.kind).block_count
    size = info.size // block_count
    speakers = feature_set.get_speaker_moments(Modality.AUDIO, pipeline).values()
    projection = Projection(
        np.zeros(size, np.float32),
        np.eye(size, dtype=np.float32),
        deltas=block_count - 1,
        speaker_prior=np.mean([moments.mean[:size] for moments in speakers], axis=0),
        prior_variance=np.mean([moments.variance[:size] for moments in speakers], axis=0),
    )
    return replace(pipeline, audio_projection=projection)


def fit_audio_projection(
    sources: Sequence[FeatureSet],
    pipeline: FeaturePipeline,
    on_error: Callable[[str, str], object],
    indices: Sequence[int],
    states: FrameClasses,
) -> FeaturePipeline:
    """Return `pipeline` with LDA and MLLT of the spliced, standardised static audio features.

    Args:
        sources: The training data, and any other versions of the same utterances.
        pipeline: A result of `fit_audio_normalisation`, or of this function.
        on_error: Gets the ID and the reason for each utterance that cannot be read.
        indices: The utterances to use.
        states: The states of their frames.
    """
    assert pipeline.audio_projection
    size = len(pipeline.audio_projection.prior_variance)
    seconds = _AUDIO_SPLICE_SECONDS if size <= _MAX_DEFAULT_SPLICE_DIMENSION else 0
    context = round(seconds * UNITS_PER_SECOND / 2 / pipeline.period)
    read_frames = partial(
        _read_labelled_frames,
        sources=sources,
        pipeline=replace(pipeline.select([Modality.AUDIO]), audio_projection=None),
        modality=Modality.AUDIO,
        on_error=on_error,
        indices=indices,
        classes={ClassKind.STATE: states},
        needs_moments=True,
    )
    splicing = pipeline.audio_projection._replace(context=context, deltas=0)
    projection = _fit_matrix(splicing, ReductionMethod.LDA_MLLT, _AUDIO_DIMENSION, read_frames)
    return replace(pipeline, audio_projection=projection)


def fit_visual_projection(
    feature_set: FeatureSet,
    pipeline: FeaturePipeline,
    config: ReductionConfig,
    on_error: Callable[[str, str], object],
    indices: Sequence[int] | None = None,
    aligned_classes: Mapping[ClassKind, FrameClasses] | None = None,
    copies: Sequence[FeatureSet] = (),
) -> FeaturePipeline:
    """Return `pipeline` with the projection that `config` asks for.

    Args:
        feature_set: The training data. SLDA needs its speakers.
        pipeline: A pipeline with a visual stream and no projection.
        config: The method and its sizes.
        on_error: Gets the ID and the reason for each utterance that cannot be read.
        indices: The utterances to use. If None, all.
        aligned_classes: The states and the words of their frames, if `config` needs those.
        copies: Other versions of the same utterances, which are used too.
    """
    classes = {ClassKind.NONE: FrameClasses(lambda _: 0, 1), **(aligned_classes or {})}
    if config.base_method is ReductionMethod.SLDA:
        speakers, speaker_indices = np.unique(
            feature_set.corpus.get_speakers(), return_inverse=True
        )
        classes[ClassKind.SPEAKER] = FrameClasses(
            lambda index: int(speaker_indices[index]), len(speakers)
        )

    read_frames = partial(
        _read_labelled_frames,
        sources=[feature_set, *copies],
        pipeline=pipeline,
        modality=Modality.VISUAL,
        on_error=on_error,
        indices=indices,
        classes=classes,
        needs_moments=bool(config.normalise),
    )
    front_end = pipeline.front_end
    info = pipeline.streams[Modality.VISUAL]
    speaker_prior = None
    if config.normalise and front_end and front_end.network:  # Its utterance mean is the word.
        feature_set.corpus.get_speakers()
        speakers_moments = feature_set.get_speaker_moments(Modality.VISUAL, pipeline).values()
        speaker_prior = np.mean([moments.mean for moments in speakers_moments], axis=0)
    projection = _fit_reduction(
        config,
        read_frames,
        info.size,
        info.period,
        frame_rate=pipeline.visual_rate,
        delta_window=(
            front_end.acoustic_config if front_end else pipeline.conversion_config
        ).deltawindow,
        speaker_prior=speaker_prior,
    )
    return replace(pipeline, projection=projection)


def fit_projection(
    utterances: Sequence[Features], classes: Sequence[int] | None = None, *, dimension: int
) -> Projection:
    """Fit PCA or, with `classes`, PCA to 50 values and then LDA.

    Args:
        utterances: Feature matrices of shape (frame_count, input_dimension).
        classes: The class index of each utterance, from 0.
        dimension: The number of values to keep. LDA keeps fewer than there are classes.

    Returns:
        A projection, whose `apply` maps (frame_count, input_dimension) to (frame_count, dimension).
    """
    indices = [0] * len(utterances) if classes is None else list(classes)
    class_count = max(indices) + 1
    if classes is None:
        config = ReductionConfig(ReductionMethod.PCA, dimension, splice_seconds=0)
    else:
        config = ReductionConfig(ReductionMethod.SLDA, min(dimension, class_count - 1), 0)
    labelled = list(map(_LabelledFrames, utterances, indices, strict=True))
    period = UNITS_PER_SECOND / DEFAULT_FRAME_RATE
    projection = _fit_reduction(
        config, lambda _: (labelled, class_count), utterances[0].shape[1], period
    )
    assert projection
    return projection
