"""`features.json`, which lists the utterances of a feature directory."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, field_validator

from htkav.corpus.utterance import Utterance
from htkav.utils.choices import Modality
from htkav.utils.indexes import Index
from htkav.utils.manifests import is_output_directory, is_relative_name

INDEX_NAME = "features.json"
PROJECTION_NAME = "projection.npz"
NETWORK_NAME = "visual.onnx"


def get_parameter_name(modality: Modality, utterance_id: str) -> str:
    """Return the path of an utterance's features, relative to the feature directory."""
    return f"{modality}/{utterance_id}.htk"


def is_feature_directory(directory: Path) -> bool:
    """Return whether `directory` is a finished feature directory of htkav's."""
    return (directory / INDEX_NAME).is_file() and is_output_directory(directory, "features")


class UtteranceEntry(BaseModel):
    """An utterance's recordings, the streams that it has, and why it lacks any others."""

    id: str
    media: dict[Modality, str]
    streams: list[Modality]
    problems: dict[Modality, str]
    audio_offset: float | None = None
    start: float = 0.0
    end: float | None = None

    @field_validator("id")
    @classmethod
    def _check_id(cls, utterance_id: str) -> str:
        if not is_relative_name(utterance_id):
            raise ValueError(f'"{utterance_id}" is not a relative path')
        return utterance_id

    @classmethod
    def from_utterance(cls, utterance: Utterance) -> Self:
        """Describe an utterance whose features are in the directory."""
        recordings = utterance.recordings.items()
        return cls(
            id=utterance.id,
            media={m: str(path.absolute()) for m, path in recordings if isinstance(path, Path)},
            streams=list(utterance.features),
            problems=dict(utterance.errors),
            audio_offset=utterance.audio_offset,
            start=utterance.start,
            end=utterance.end,
        )

    def to_utterance(self, directory: Path) -> Utterance:
        """Return the utterance, with its features in `directory`."""
        return Utterance(
            self.id,
            {modality: Path(path) for modality, path in self.media.items()},
            {
                modality: directory / get_parameter_name(modality, self.id)
                for modality in self.streams
            },
            self.problems,
            self.audio_offset,
            self.start,
            self.end,
        )


class FeatureIndex(Index):
    """The settings that a feature directory was made with, and its utterances."""

    front_end: dict[str, Any]
    noise: dict[str, Any]
    utterances: list[UtteranceEntry]
