"""Features that users computed themselves: a `.npy` or HTK file for each recording."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from htkav.acoustic.analysis import AcousticConfig
from htkav.corpus.corpus import Corpus
from htkav.corpus.matching import Location, Matcher, create_id
from htkav.corpus.utterance import Utterance, Video
from htkav.errors import HtkavError, prefix_errors
from htkav.formats.arrays import read_matrix
from htkav.formats.models import FloatArray
from htkav.formats.parameters import (
    UNITS_PER_SECOND,
    Features,
    Parameters,
    peek_kind,
    read_parameters,
    require_finite,
)
from htkav.media.audio import Audio
from htkav.media.recordings import load_audio, load_frames, read_media_info
from htkav.utils.choices import Modality
from htkav.visual.timing import interpolate_frames

_NOISY_COPY_PATTERN = "noisy-[0-9]*"
_SUFFIXES = (".npy", ".htk")  # A file with another suffix is recognised by its HTK header.
_MAX_PROBE_COUNT = 9
# A file's duration may differ from its recording's by so many seconds and frames, as a network's
# convolutions shorten it.
_TOLERANCE_SECONDS = 0.1
_TOLERANCE_FRAMES = 2
_TOLERANCE_FRACTION = 0.1  # The frame rate of `.npy` files is only an estimate.


class _Entry(NamedTuple):
    id: str
    origin: str
    location: Location


class TimedFeatures(NamedTuple):
    """Values of shape (frame_count, dimension), and each frame's start in seconds from 0."""

    values: Features
    times: FloatArray


def _read_file(path: Path) -> tuple[Features, float | None]:
    """Return the values, and the frame rate in Hz if the format stores it."""
    if path.suffix.lower() == ".npy":
        values = read_matrix(path)
        frame_rate = None
    else:
        values, period, _ = read_parameters(path)
        frame_rate = UNITS_PER_SECOND / period
    if not values.size:
        raise HtkavError(f"{path}: has no frames")
    require_finite(str(path), values)
    return values, frame_rate


def has_audio(utterance: Utterance) -> bool:
    """Return whether the recordings of an utterance include a waveform."""
    recording = utterance.get_recording(Modality.AUDIO)
    return bool(read_media_info(recording).rate if isinstance(recording, Path) else recording)


def measure_span(utterance: Utterance, modality: Modality, fps: float) -> FloatArray:
    """Return the start and the end, in seconds, of the recording that `modality` was computed from.

    That is the other modality's recording if the utterance has only that.
    """
    video = utterance.recordings.get(Modality.VISUAL)
    if not video or (modality is Modality.AUDIO and has_audio(utterance)):
        audio = utterance.recordings.get(Modality.AUDIO) or video
        audio = load_audio(audio) if isinstance(audio, Path) else audio
        assert isinstance(audio, Audio)
        return audio.start + np.array([0, len(audio.samples) / audio.rate])
    if isinstance(video, Video):
        return np.array([0, len(video.frames) / video.frame_rate])
    assert isinstance(video, Path)
    return compute_span(np.array([frame.time for frame in load_frames(video, fps)]), fps)


def compute_span(frame_times: FloatArray, fps: float) -> FloatArray:
    """Return the start of the first frame and the end of the last. `fps` serves a single frame."""
    step = np.diff(frame_times).mean() if len(frame_times) > 1 else 1 / fps
    return np.array([frame_times[0], frame_times[-1] + step])


def compute_frame_starts(config: AcousticConfig, seconds: float) -> FloatArray:
    """Return the start, in seconds, of each analysis window that fits: at least one."""
    shift = config.targetrate / UNITS_PER_SECOND
    window = config.windowsize / UNITS_PER_SECOND
    return shift * np.arange(max(int((seconds - window) / shift) + 1, 1))


def _list_entries(directory: Path) -> Iterator[_Entry]:
    copies = list(directory.glob(_NOISY_COPY_PATTERN))
    for parent, subdirectories, names in directory.walk(follow_symlinks=True):
        subdirectories[:] = [n for n in subdirectories if n[0] != "." and parent / n not in copies]
        for path in (parent / name for name in sorted(names) if name[0] != "."):
            if path.suffix.lower() in _SUFFIXES or peek_kind(path):
                parts = path.relative_to(directory).with_suffix("").parts
                yield _Entry(create_id(parts), str(path), Location(file_directory=str(parent)))


def match_files(directory: Path, corpus: Corpus) -> dict[str, Path]:
    """Return the file in `directory` of each utterance that has one, by the utterance's ID."""
    if not directory.is_dir():
        raise HtkavError(f"external:{directory}: is not a directory")
    paths = corpus.get_paths()
    matcher = Matcher(_list_entries(directory), paths)
    files = {name: Path(entry.origin) for name in paths if (entry := matcher.find(name))}
    if not files:
        name = corpus[0].id
        reason = f"has no file for any utterance, such as {name}.npy or {name}.htk"
        raise HtkavError(f"{directory}: {reason}{matcher.describe_mismatch(name)}")
    owners: dict[Path, Utterance] = {}
    for utterance in (u for u in corpus if u.id in files):
        owner = owners.setdefault(files[utterance.id], utterance)
        if owner.get_paths() != utterance.get_paths():
            reason = f"matches both {owner.id} and {utterance.id}; name the files by the whole ID"
            raise HtkavError(f"{files[utterance.id]}: {reason}")
    return files


@dataclass(frozen=True)
class ExternalSource:
    """A directory of feature files.

    Attributes:
        directory: Its absolute path.
        frame_rate: The median frame rate of the files, in Hz.
    """

    directory: str
    frame_rate: float

    @classmethod
    def probe(cls, text: str, corpus: Corpus, modality: Modality, fps: float) -> ExternalSource:
        """Return the source of `corpus` in the directory `text`, with the rate of a few files."""
        directory = Path(text).expanduser().absolute()
        files = match_files(directory, corpus)
        errors = []

        def iterate_frame_rates() -> Iterator[float]:
            for utterance in (u for u in corpus if u.id in files and u.recordings):
                try:
                    values, frame_rate = _read_file(files[utterance.id])
                    yield frame_rate or len(values) / np.ptp(measure_span(utterance, modality, fps))
                except HtkavError as error:  # Extraction reports it, unless every file fails.
                    errors.append(error)

        if not (frame_rates := list(islice(iterate_frame_rates(), _MAX_PROBE_COUNT))):
            raise errors[0] if errors else HtkavError(f"{directory}: needs the recordings too")
        return cls(str(directory), round(float(median(frame_rates)), 2))

    def list_noisy_copies(self) -> list[ExternalSource]:
        """Return the subdirectories `noisy-N`, which hold features of the same audio in noise."""
        directories = sorted(filter(Path.is_dir, Path(self.directory).glob(_NOISY_COPY_PATTERN)))
        return [ExternalSource(str(path), self.frame_rate) for path in directories]

    def resample_audio_features(
        self, path: Path | None, utterance: Utterance, seconds: float, config: AcousticConfig
    ) -> Parameters:
        """Return the frames that HCopy would give `utterance`, whose recording lasts `seconds`."""
        values, times = self.read_features(path, seconds)
        end = min(utterance.end or seconds, seconds)
        target_times = utterance.start + compute_frame_starts(config, end - utterance.start)
        return Parameters(interpolate_frames(values, times, target_times), config.targetrate)

    def read_features(self, path: Path | None, seconds: float) -> TimedFeatures:
        """Read the file of a recording that lasts `seconds`. A `.npy` file spans it evenly."""
        if path is None:
            raise HtkavError(f"has no .npy or HTK file in {self.directory}")
        with prefix_errors(path):
            values, stored_rate = _read_file(path)
            frame_rate = stored_rate or self.frame_rate
            tolerance = _TOLERANCE_SECONDS + _TOLERANCE_FRAMES / frame_rate
            if abs(len(values) / frame_rate - seconds) > tolerance + _TOLERANCE_FRACTION * seconds:
                raise HtkavError(
                    f"has {len(values)} frames, but its recording of {seconds:.2f} s needs about "
                    f"{seconds * frame_rate:.0f} at {frame_rate:g} Hz"
                )
        period = 1 / stored_rate if stored_rate else seconds / len(values)
        return TimedFeatures(values, period * np.arange(len(values)))
