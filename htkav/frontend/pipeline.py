"""The front end and its fitted transforms: everything between a recording and a model's input."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from htkav.acoustic.analysis import AcousticConfig
from htkav.corpus.feature_index import (
    INDEX_NAME,
    NETWORK_NAME,
    PROJECTION_NAME,
    FeatureIndex,
    is_feature_directory,
)
from htkav.errors import HtkavError, prefix_errors
from htkav.formats.config import create_config
from htkav.formats.kinds import Kind
from htkav.formats.parameters import UNITS_PER_SECOND, Features, Parameters
from htkav.frontend.front_end import FrontEnd
from htkav.subspace.projection import Projection, read_projection
from htkav.utils.choices import DEFAULT_FRAME_RATE, Modality
from htkav.utils.files import PathLike, write_file
from htkav.utils.indexes import Index, StoredSettings, describe_validation_error
from htkav.utils.manifests import is_output_directory

CONFIG_NAME = "hcopy.conf"
AUDIO_PROJECTION_NAME = "audio_projection.npz"
PIPELINE_FILE_NAMES = (PROJECTION_NAME, AUDIO_PROJECTION_NAME, NETWORK_NAME, CONFIG_NAME)
_MAX_VIDEO_RATE = 61  # Hz.
_MODEL_PURPOSES = ("model", "speakers")
_FRONT_END_ADAPTER = TypeAdapter(FrontEnd)

StreamFrames = dict[Modality, Features]


@dataclass(frozen=True)
class StreamInfo:
    """A stream's parameter kind, dimension and frame period in 100 ns, before any projection."""

    kind: str
    size: int
    period: float


class PipelineIndex(Index):
    """The fields of `model.json` and `speakers.json` that describe the pipeline."""

    front_end: FrontEnd | None
    streams: dict[Modality, StreamInfo]
    conversion: StoredSettings
    projected: bool
    feature_directory: str | None = None
    audio_projected: bool = False


@dataclass(frozen=True, eq=False)
class FeaturePipeline:
    """How a model's input is computed.

    Attributes:
        front_end: Turns recordings into features. None for a lab's own parameter files.
        projection: Reduces the visual features.
        streams: What a model expects of each modality. Empty for a feature directory.
        conversion: HTK's settings for any deltas that are added to a lab's parameter files.
        feature_directory: The directory that a model was trained from, if it is outside the
            model's. Only plots read it.
        audio_projection: Normalises and reduces the audio features as a model reads them.
    """

    front_end: FrontEnd | None
    projection: Projection | None = None
    streams: Mapping[Modality, StreamInfo] = field(default_factory=dict)
    conversion: dict[str, str] = field(default_factory=dict)
    feature_directory: str | None = None
    audio_projection: Projection | None = None

    @classmethod
    def from_feature_index(cls, index: FeatureIndex, directory: Path) -> FeaturePipeline:
        """Return the pipeline that the feature directory `directory` was made with."""
        with prefix_errors(directory / INDEX_NAME):
            try:
                front_end = _FRONT_END_ADAPTER.validate_python(index.front_end)
            except ValidationError as error:
                raise HtkavError(f"is damaged: {describe_validation_error(error)}") from None
        is_projected = index.front_end.get("projection")
        projection = read_projection(directory / PROJECTION_NAME) if is_projected else None
        return cls(front_end.read_network(directory), projection)

    @classmethod
    def from_index(cls, index: PipelineIndex, directory: Path) -> FeaturePipeline:
        """Return the pipeline of the model or speaker directory `directory`."""
        front_end = index.front_end and index.front_end.apply_config_edits(directory / CONFIG_NAME)
        front_end = front_end and front_end.read_network(directory)
        projection = read_projection(directory / PROJECTION_NAME) if index.projected else None
        return cls(
            front_end,
            projection,
            index.streams,
            index.conversion,
            index.feature_directory,
            read_projection(directory / AUDIO_PROJECTION_NAME) if index.audio_projected else None,
        )

    @classmethod
    def load(cls, directory: PathLike) -> FeaturePipeline:
        """Read the pipeline of a feature, model or speaker directory."""
        path = Path(directory)
        if is_feature_directory(path):
            return cls.from_feature_index(FeatureIndex.read(path / INDEX_NAME), path)
        for purpose in _MODEL_PURPOSES:
            if (index_path := path / f"{purpose}.json").is_file() and is_output_directory(
                path, purpose
            ):
                return cls.from_index(PipelineIndex.read(index_path), path)
        raise HtkavError(f"{path}: is not a finished feature, model or speaker directory")

    @staticmethod
    def list_files(directory: Path) -> list[Path]:
        """Return the files that `load` may read."""
        index_names = [f"{purpose}.json" for purpose in _MODEL_PURPOSES]
        return [directory / name for name in (INDEX_NAME, *PIPELINE_FILE_NAMES, *index_names)]

    def write_files(self, directory: Path) -> dict[str, Any]:
        """Write those of `PIPELINE_FILE_NAMES` that apply. Return the fields of `PipelineIndex`."""
        if self.front_end and self.front_end.network:
            write_file(directory / NETWORK_NAME, self.front_end.network.content)
        if self.projection:
            self.projection.write(directory / PROJECTION_NAME)
        if self.audio_projection:
            self.audio_projection.write(directory / AUDIO_PROJECTION_NAME)
        if self.front_end and self.front_end.audio == "hcopy":
            self.front_end.write_config(directory / CONFIG_NAME)
        return {
            "front_end": self.front_end,
            "streams": self.streams,
            "conversion": self.conversion,
            "projected": self.projection is not None,
            "feature_directory": self.feature_directory,
            "audio_projected": self.audio_projection is not None,
        }

    def to_front_end_values(self) -> dict[str, Any]:
        """Return the front end and the projection's fingerprint, as `features.json` holds them."""
        values = _FRONT_END_ADAPTER.dump_python(self.require_front_end(), mode="json")
        # Released directories have no keys for settings that they do not use.
        used_values = {key: value for key, value in values.items() if value not in (None, {})}
        return used_values | {"projection": self.projection_fingerprint}

    def require_front_end(self, origin: object = "the model") -> FrontEnd:
        """Return the front end. Raise `HtkavError`, naming `origin`, if there is none."""
        if not self.front_end:
            reason = "does not know how its features were made, so it needs such files"
            raise HtkavError(f"{origin}: {reason}, not recordings")
        return self.front_end

    @property
    def projection_fingerprint(self) -> str | None:
        """Tells the projection from others."""
        return self.projection.fingerprint if self.projection else None

    @property
    def modalities(self) -> tuple[Modality, ...]:
        """The modalities of `streams`."""
        return tuple(self.streams)

    @property
    def period(self) -> float:
        """The frame period in 100 ns, which is that of the audio if there is any."""
        return next(iter(self.streams.values())).period

    @property
    def visual_rate(self) -> float:
        """The frame rate of the video, in Hz. A lab's upsampled files do not tell it."""
        if self.front_end:
            return self.front_end.visual_rate
        stored_rate = UNITS_PER_SECOND / self.streams[Modality.VISUAL].period
        return stored_rate if stored_rate <= _MAX_VIDEO_RATE else DEFAULT_FRAME_RATE

    @property
    def conversion_config(self) -> AcousticConfig:
        """The settings with which parameter files are converted."""
        return AcousticConfig.from_config(create_config(self.conversion))

    @property
    def kind(self) -> Kind:
        """The parameter kind of the concatenated streams."""
        if len(self.streams) > 1 or self.projection or self.audio_projection:
            return Kind("USER")
        return Kind.parse(next(iter(self.streams.values())).kind)

    def get_projection(self, modality: Modality) -> Projection | None:
        """Return the projection of a stream, if it has one."""
        return self.projection if modality is Modality.VISUAL else self.audio_projection

    def get_dimension(self, modality: Modality) -> int:
        """Return the dimension of a stream as the model gets it."""
        projection = self.get_projection(modality)
        return projection.width if projection else self.streams[modality].size

    def select(self, modalities: Collection[Modality]) -> FeaturePipeline:
        """Return the pipeline of only `modalities`."""
        return replace(
            self,
            front_end=self.front_end and self.front_end.select(modalities),
            projection=self.projection if Modality.VISUAL in modalities else None,
            audio_projection=self.audio_projection if Modality.AUDIO in modalities else None,
            streams={m: info for m, info in self.streams.items() if m in modalities},
        )

    def concatenate(self, frames: StreamFrames) -> Parameters:
        """Put the streams side by side, as the model's data files hold them."""
        return Parameters(np.hstack([frames[m] for m in self.streams]), self.period, self.kind)
