"""A corpus's features, on disk or in memory, and the one loop that reads them."""

import contextlib
import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from htkav.acoustic.convert import convert_parameters
from htkav.corpus.corpus import Corpus
from htkav.corpus.utterance import Utterance, check_durations
from htkav.errors import HtkavError, prefix_errors, refuse_options
from htkav.formats.kinds import Kind
from htkav.formats.parameters import (
    UNITS_PER_SECOND,
    Features,
    Parameters,
    read_parameters,
    require_finite,
)
from htkav.frontend.pipeline import FeaturePipeline, StreamFrames, StreamInfo
from htkav.subspace.projection import SpeakerMoments
from htkav.utils.choices import Modality
from htkav.utils.files import PathLike
from htkav.visual.timing import interpolate_frames


def _get_origin(utterance: Utterance, modality: Modality) -> str:
    source = utterance.features.get(modality)
    return str(source) if isinstance(source, Path) else utterance.id


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """Utterances with their features, and the pipeline that computed those.

    Attributes:
        corpus: The utterances, whose `features` are parameter files or arrays.
        pipeline: How they were computed. It has no front end for a lab's own files.
        snr: The signal-to-noise ratio in dB at which noise was added, if any was.
        failures: Why an utterance lacks a modality, by its ID.
    """

    corpus: Corpus
    pipeline: FeaturePipeline
    snr: float | None = None
    failures: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_corpus(cls, corpus: Corpus) -> FeatureSet:
        """Return the features that `corpus` has already."""
        for directory, index in corpus.feature_indexes.items():
            pipeline = FeaturePipeline.from_feature_index(index, directory)
            return cls(corpus, pipeline, index.noise.get("snr"))
        return cls(corpus, FeaturePipeline(None))

    @classmethod
    def load(cls, directory: PathLike) -> FeatureSet:
        """Open a feature directory, or a directory or list of HTK parameter files."""
        if not (corpus := Corpus.from_paths(directory)).has_features:
            raise HtkavError(f"{directory}: holds recordings, not features")
        return cls.from_corpus(corpus)

    @property
    def origin(self) -> object:
        """Names the features in messages."""
        return next(iter(self.corpus.feature_indexes), "the features")

    def get_signature(self, utterance: Utterance) -> object:
        """Return a value that identifies an utterance's speaker and features, and their version."""
        sources: list[object] = []
        for source in utterance.features.values():
            if isinstance(source, Path):  # Not its time of status change, which linking it alters.
                status = source.stat() if source.exists() else None
                sources.append(
                    [str(source.absolute()), status and (status.st_size, status.st_mtime_ns)]
                )
            else:
                sources.append([hashlib.sha256(source.values.tobytes()).hexdigest(), source.period])
        segment = utterance.audio_offset, utterance.start, utterance.end
        return utterance.id, utterance.speaker, segment, sources

    def read_parameters(self, utterance: Utterance, modality: Modality | str) -> Parameters:
        """Return the stored features of one utterance: (frame_count, dimension) values."""
        stream = Modality.parse(modality)
        if (source := utterance.features.get(stream)) is None:
            raise HtkavError(utterance.describe_missing(stream))
        data = read_parameters(source) if isinstance(source, Path) else source
        require_finite(_get_origin(utterance, stream), data.values)
        if self.pipeline.front_end or not utterance.is_segment:  # Extraction cuts the segment.
            return data
        frame_rate = UNITS_PER_SECOND / data.period
        end_frame = None if utterance.end is None else round(utterance.end * frame_rate)
        return data._replace(values=data.values[round(utterance.start * frame_rate) : end_frame])

    @cached_property
    def _speaker_moments(self) -> dict[object, dict[str | None, SpeakerMoments]]:
        return {}

    def get_speaker_moments(
        self, modality: Modality, target: FeaturePipeline | None = None
    ) -> dict[str | None, SpeakerMoments]:
        """Return the moments of each known speaker's stream: as stored, or as `target` reads it."""
        key = modality, target and (target.streams[modality], *target.conversion.items())
        if key in self._speaker_moments:
            return self._speaker_moments[key]
        sums: dict[str | None, Features] = {}
        frame_counts: Counter[str | None] = Counter()
        for utterance in (u for u in self.corpus if u.speaker):
            with contextlib.suppress(HtkavError, ValueError):  # Reading it will report the error.
                if target:
                    values = self._read_converted(utterance, modality, target)
                else:
                    values = self.read_parameters(utterance, modality).values
                total = np.stack([values, values**2]).sum(axis=1)
                sums[utterance.speaker] = sums.get(utterance.speaker, 0) + total
                frame_counts[utterance.speaker] += len(values)
        moments = {name: SpeakerMoments(n, *sums[name] / n) for name, n in frame_counts.items()}
        return self._speaker_moments.setdefault(key, moments)

    def _is_projected(self, modality: Modality) -> bool:
        return modality is Modality.VISUAL and self.pipeline.projection is not None

    def _read_converted(
        self, utterance: Utterance, modality: Modality, target: FeaturePipeline
    ) -> Features:
        data = self.read_parameters(utterance, modality)
        info = target.streams[modality]
        dimension = target.get_dimension(modality) if self._is_projected(modality) else info.size
        with prefix_errors(_get_origin(utterance, modality)):
            data = convert_parameters(data, Kind.parse(info.kind), target.conversion_config)
            if data.values.shape[1] != dimension or abs(data.period / info.period - 1) > 0.01:
                actual = f"{data.values.shape[1]} values every {data.period / 1e4:g} ms"
                raise HtkavError(f"has {actual}, not {dimension} every {info.period / 1e4:g}")
        return data.values

    def _read_stream(
        self, utterance: Utterance, modality: Modality, target: FeaturePipeline
    ) -> Features:
        frames = self._read_converted(utterance, modality, target)
        if not (projection := target.get_projection(modality)) or self._is_projected(modality):
            return frames
        moments = self.get_speaker_moments(modality, target) if projection.uses_speakers else {}
        return projection.apply(frames, moments.get(utterance.speaker))

    def read_streams(self, utterance: Utterance, target: FeaturePipeline) -> StreamFrames:
        """Return each stream of `target` for one utterance, with equal numbers of frames."""
        frames = {m: self._read_stream(utterance, m, target) for m in target.streams}
        if len(frames) == 1:
            return frames
        audio_times, video_times = (
            np.arange(0.5, len(frames[modality])) * info.period / UNITS_PER_SECOND
            for modality, info in target.streams.items()
        )
        with prefix_errors(_get_origin(utterance, Modality.VISUAL)):
            if self.pipeline.front_end:  # Extraction gives both streams the same frames.
                if len(audio_times) != len(video_times):
                    raise HtkavError("differs in length from its audio")
                return frames
            if utterance.audio_offset is None:
                check_durations(audio_times[0] + audio_times[-1], video_times[0] + video_times[-1])
        if utterance.audio_offset or len(audio_times) != len(video_times):
            audio_times += utterance.audio_offset or 0
            frames[Modality.VISUAL] = interpolate_frames(
                frames[Modality.VISUAL], video_times, audio_times
            )
        return frames

    def iterate_streams(
        self,
        target: FeaturePipeline,
        on_error: Callable[[str, str], object],
        indices: Iterable[int] | None = None,
        *,
        allow_missing: bool = False,
    ) -> Iterator[tuple[int, StreamFrames]]:
        """Yield the index and the streams of each utterance that can be read.

        Args:
            target: The pipeline of the model that takes them.
            on_error: Gets the ID and the reason for each other utterance.
            indices: The utterances to read. If None, all.
            allow_missing: Whether an utterance that has only one of two modalities yields that one.
        """
        for index in range(len(self.corpus)) if indices is None else indices:
            utterance = self.corpus[index]
            available = [modality for modality in target.streams if modality in utterance.features]
            is_partial = allow_missing and 0 < len(available) < len(target.streams)
            try:
                frames = self.read_streams(
                    utterance, target.select(available) if is_partial else target
                )
            except HtkavError as error:
                on_error(utterance.id, str(error))
            else:
                yield index, frames

    def assign_modality(self, modalities: Sequence[Modality]) -> FeatureSet:
        """Take a lab's one kind of parameter file for the one modality that a model needs."""
        available = self.corpus.feature_modalities
        if self.pipeline.front_end or len(available) != 1 or len(modalities) != 1:
            return self
        utterances = (
            replace(u, features=dict(zip(modalities, u.features.values(), strict=False)))
            for u in self.corpus
        )
        return replace(self, corpus=self.corpus.replace_utterances(utterances))

    def create_pipeline(
        self, modalities: Sequence[Modality], conversion: dict[str, str]
    ) -> FeaturePipeline:
        """Return the pipeline of a model of `modalities`, with the shapes of the first features.

        A lab's speech features that lack deltas get them, unless `conversion` names a TARGETKIND.
        """
        pipeline = replace(self.pipeline.select(modalities), conversion=conversion)
        streams = {}
        for modality in modalities:
            first = next((u for u in self.corpus if modality in u.features), None)
            if first is None:
                reason = f"{self.corpus[0].id}: {self.corpus[0].describe_missing(modality)}"
                raise HtkavError(f"there are no {modality} features: {reason}")
            source = first.features[modality]
            data = read_parameters(source) if isinstance(source, Path) else source
            kind = data.kind.remove_qualifiers("CK")
            if not pipeline.front_end and modality is modalities[0] and "TARGETKIND" in conversion:
                kind = Kind.parse(conversion["TARGETKIND"])
            elif not pipeline.front_end and kind.base != "USER" and not kind.has_qualifier("D"):
                kind = kind.add_qualifiers("DA")
            with prefix_errors(_get_origin(first, modality)):
                data = convert_parameters(data, kind, pipeline.conversion_config)
            dimension = data.values.shape[1]
            if modality is Modality.VISUAL and pipeline.projection:
                dimension = pipeline.projection.input_width
            streams[modality] = StreamInfo(str(data.kind), dimension, data.period)
        return replace(pipeline, streams=streams)

    def check_offsets_apply(self) -> None:
        """Raise `HtkavError` if audio offsets were given for streams that are aligned already."""
        if self.pipeline.front_end:
            reason = f"the streams of {self.origin} are aligned already"
            refuse_options(reason, audio_offset=self.corpus.has_new_offsets)

    def check_compatibility(self, target: FeaturePipeline, model_origin: object) -> None:
        """Raise `HtkavError` for features that the model of `target` would not have computed."""
        if not (actual := self.pipeline.front_end) or not (expected := target.front_end):
            return
        hint = f"make them with: htkav features ... --like {model_origin}"
        locators = actual.locator, expected.locator
        is_other_locator = locators[0].name != locators[1].name and not any(
            locator.is_track for locator in locators
        )
        for modality in (m for m in target.modalities if m in actual.modalities):
            is_other = actual.get_stream_settings(modality) != expected.get_stream_settings(
                modality
            )
            if is_other or (modality is Modality.VISUAL and is_other_locator):
                reason = f"its {modality} features were made with other settings than the model's"
                raise HtkavError(f"{self.origin}: {reason}; {hint}")
        fingerprints = None, target.projection_fingerprint
        if (
            Modality.VISUAL in target.streams
            and self.pipeline.projection_fingerprint not in fingerprints
        ):
            reason = "its visual features were reduced by another projection than the model's"
            raise HtkavError(f"{self.origin}: {reason}; {hint}")

    def load_into_memory(self) -> FeatureSet:
        """Return the feature set with every parameter file read."""
        utterances = (
            replace(u, features={m: self.read_parameters(u, m) for m in u.features})
            for u in self.corpus
        )
        corpus = replace(self.corpus.replace_utterances(utterances), feature_indexes={})
        return replace(self, corpus=corpus)
