"""One utterance: its recordings or features, and what is known about it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from htkav.corpus.label_lines import create_word_labels
from htkav.corpus.lexicon import PAUSES
from htkav.corpus.transcripts import Transcript
from htkav.errors import HtkavError
from htkav.formats.parameters import Parameters
from htkav.media.audio import FULL_SCALE, Audio
from htkav.media.container import Image
from htkav.utils.choices import Modality
from htkav.utils.files import PathLike

MAX_DURATION_DIFFERENCE = 0.25  # In seconds, between audio and video in separate files.
_MAX_FLOAT_SAMPLE = 16  # Beyond this, floats are not on the scale from -1 to 1.


class Video(NamedTuple):
    """Grey or RGB frames of shape (frame_count, height, width[, 3]), and their rate in Hz."""

    frames: Image
    frame_rate: float


Recording = Path | Audio | Video


def create_audio(samples: ArrayLike, sample_rate: int) -> Audio:
    """Return `samples` (sample_count[, channel_count]) on the scale of 16-bit integers.

    Floats must be on the scale from -1 to 1. Signed integers span the range of their type.
    """
    values = np.asarray(samples)
    if values.ndim not in (1, 2) or not values.size or values.shape[1:] > values.shape[:1]:
        raise HtkavError(f"samples has shape {values.shape}, not (sample_count[, channel_count])")
    if sample_rate <= 0:
        raise HtkavError(f"sample_rate={sample_rate} must be positive")
    if values.dtype in (np.int16, np.int32):
        scale = FULL_SCALE / -np.iinfo(values.dtype).min
    elif values.dtype.kind == "f" and abs(values).max() <= _MAX_FLOAT_SAMPLE:
        scale = FULL_SCALE
    else:
        raise HtkavError("samples must be int16, int32, or finite floats from -1 to 1")
    return Audio(
        (values * np.float32(scale)).astype(np.float32).reshape(len(values), -1), sample_rate
    )


def create_video(frames: ArrayLike, frame_rate: float) -> Video:
    """Return `frames` (frame_count, height, width[, 3]) of type uint8 as a video."""
    images = np.asarray(frames)
    if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in ((), (3,)):
        description = f"frames has type {images.dtype} and shape {images.shape}"
        raise HtkavError(f"{description}, not uint8 and (frame_count, height, width[, 3])")
    if not (images.size and frame_rate > 0):
        raise HtkavError(f"frames must not be empty, and frame_rate={frame_rate} must be positive")
    return Video(images, frame_rate)


def _create_transcript(utterance_id: str, text: str | None) -> Transcript | None:
    if text is None:
        return None
    return Transcript(
        utterance_id, utterance_id, create_word_labels([text], None, None, utterance_id)
    )


@dataclass(frozen=True, slots=True, eq=False)
class Utterance:
    """A recording, or a segment of one, on disk or in memory.

    Attributes:
        id: Names the utterance in results.
        recordings: The media of each modality. A video file may hold the audio too.
        features: The parameter file, or the parameters, of each modality.
        errors: Why a modality has neither.
        audio_offset: The time in the video, in seconds, at which a separate audio file starts.
        start: The start of the segment in its recording, in seconds.
        end: Its end. None is the end of the recording.
        speaker: The speaker's name.
        transcript: What was said.
    """

    id: str
    recordings: Mapping[Modality, Recording] = field(default_factory=dict)
    features: Mapping[Modality, Path | Parameters] = field(default_factory=dict)
    errors: Mapping[Modality, str] = field(default_factory=dict)
    audio_offset: float | None = None
    start: float = 0.0
    end: float | None = None
    speaker: str | None = None
    transcript: Transcript | None = None

    def __post_init__(self) -> None:
        if not (self.start >= 0 and (self.end is None or self.end > self.start)):
            raise HtkavError(f"{self.id}: start={self.start} and end={self.end} are no segment")

    @classmethod
    def from_paths(
        cls,
        utterance_id: str,
        *,
        audio: PathLike | None = None,
        video: PathLike | None = None,
        start: float = 0.0,
        end: float | None = None,
        audio_offset: float | None = None,
        text: str | None = None,
        speaker: str | None = None,
    ) -> Utterance:
        """Return the utterance from `start` to `end`, in seconds, of an audio or a video file."""
        paths = {Modality.AUDIO: audio, Modality.VISUAL: video}
        if not (recordings := {modality: Path(path) for modality, path in paths.items() if path}):
            raise HtkavError(f"{utterance_id}: needs audio or video")
        transcript = _create_transcript(utterance_id, text)
        return cls(utterance_id, recordings, {}, {}, audio_offset, start, end, speaker, transcript)

    @classmethod
    def from_arrays(
        cls,
        utterance_id: str,
        *,
        samples: ArrayLike | None = None,
        sample_rate: int = 0,
        frames: ArrayLike | None = None,
        frame_rate: float = 0,
        audio_offset: float | None = None,
        text: str | None = None,
        speaker: str | None = None,
    ) -> Utterance:
        """Return an utterance in memory.

        Args:
            utterance_id: Names the utterance in results.
            samples: Audio of shape (sample_count[, channel_count]): int16, int32, or floats from
                -1 to 1.
            sample_rate: Of `samples`, in Hz.
            frames: Grey or RGB video of shape (frame_count, height, width[, 3]) and type uint8.
            frame_rate: Of `frames`, in Hz.
            audio_offset: The time in the video, in seconds, at which the audio starts.
            text: The words, separated by blanks.
            speaker: The speaker's name.
        """
        recordings: dict[Modality, Recording] = {}
        if samples is not None:
            recordings[Modality.AUDIO] = create_audio(samples, sample_rate)
        if frames is not None:
            recordings[Modality.VISUAL] = create_video(frames, frame_rate)
        if not recordings:
            raise HtkavError(f"{utterance_id}: needs samples or frames")
        return cls(
            utterance_id,
            recordings,
            audio_offset=audio_offset,
            speaker=speaker,
            transcript=_create_transcript(utterance_id, text),
        )

    @property
    def words(self) -> list[str]:
        """The words of the transcript, without pauses."""
        if self.transcript is None:
            raise HtkavError(f"{self.id}: has no transcript")
        return [label.name for label in self.transcript.read_labels() if label.name not in PAUSES]

    @property
    def is_segment(self) -> bool:
        """Whether it is only a part of its recording."""
        return bool(self.start) or self.end is not None

    def get_recording(self, modality: Modality) -> Recording | None:
        """Return the recording of a modality. Audio with no file of its own may be in the video."""
        if modality in self.recordings or modality is not Modality.AUDIO:
            return self.recordings.get(modality)
        video = self.recordings.get(Modality.VISUAL)
        return video if isinstance(video, Path) and not video.is_dir() else None

    def get_paths(self) -> list[Path]:
        """Return the paths by which the utterance is matched with labels."""
        sources = self.recordings or self.features
        return [source for source in sources.values() if isinstance(source, Path)]

    def list_files(self) -> Iterator[Path]:
        """Yield every file that the utterance consists of."""
        for source in (*self.features.values(), *self.recordings.values()):
            if isinstance(source, Path):
                yield from source.iterdir() if source.is_dir() else [source]

    def describe_missing(self, modality: Modality) -> str:
        """Return why there are no features of `modality`."""
        return self.errors.get(modality, f"has no {modality} features")


def check_durations(audio_seconds: float, video_seconds: float) -> None:
    """Raise `HtkavError` if audio and video in separate files differ too much to start together."""
    if abs(audio_seconds - video_seconds) > MAX_DURATION_DIFFERENCE:
        raise HtkavError(
            f"the audio lasts {audio_seconds:.2f} s and the video {video_seconds:.2f} s, so they "
            "may not start together; give the audio's start in the video with --audio-offset"
        )
