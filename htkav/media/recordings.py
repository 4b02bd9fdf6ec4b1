"""Audio and frames from any recording: an audio file, a video, or a directory of images."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
lazy import cv2

from htkav.errors import HtkavError
from htkav.formats.parameters import UNITS_PER_SECOND, peek_kind, read_parameters
from htkav.media.audio import Audio, is_lossless_audio, read_lossless_audio
from htkav.media.container import Frame, Image, MediaInfo, probe_media, read_audio_track, read_video
from htkav.utils.files import read_bytes

# Formats are detected from the content. A file with one of these suffixes that cannot be read is
# reported as a damaged recording.
AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".flac", ".sph", ".nist", ".aif", ".aiff", ".aifc", ".au", ".caf", ".w64"),
    *(".mp3", ".mp2", ".m4a", ".aac", ".ogg", ".oga", ".opus", ".wma", ".amr", ".ac3", ".mka"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg"),
    *(".wmv", ".flv", ".mts", ".m2ts", ".ts", ".dv", ".ogv", ".3gp"),
)
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".tif", ".tiff")


def parse_frame_number(name: str) -> int | None:
    """Return the number in an image name such as `img_012.png` or `012`, or else None."""
    match = re.fullmatch(r"(?:.*?([0-9]+)(\.\w+))|([0-9]+)", name)
    if not match or (match[2] and match[2].lower() not in IMAGE_SUFFIXES):
        return None
    return int(match[1] or match[3])


def load_audio(path: Path, preferred_rate: int | None = None) -> Audio:
    """Read the audio of an audio file, a video, or an HTK waveform.

    Only audio that FFmpeg decodes is resampled to `preferred_rate` (Hz).
    """
    if audio := read_lossless_audio(path):
        return audio
    if not peek_kind(path):
        return read_audio_track(path, preferred_rate)
    values, period, _ = read_parameters(path)
    return Audio(values, round(UNITS_PER_SECOND / period))


def read_media_info(path: Path) -> MediaInfo:
    """Return a recording's sample rate and duration, and whether it has video."""
    if is_lossless_audio(path) or peek_kind(path):
        samples, sample_rate, _ = load_audio(path)
        return MediaInfo(sample_rate, len(samples) / sample_rate)
    return probe_media(path)


def measure_duration(path: Path, modality: str) -> float:
    """Return the length in seconds of a recording's "audio", or else of the whole file."""
    if modality == "audio" and not is_lossless_audio(path) and read_media_info(path).rate:
        samples, sample_rate, _ = load_audio(
            path
        )  # A container's duration includes the codec's padding.
        return len(samples) / sample_rate
    return read_media_info(path).seconds


def detect_modality(path: Path) -> str | None:
    """Return "visual" for a file with video, "audio" for one with only audio, or else None."""
    if is_lossless_audio(path):
        return "audio"
    try:
        sample_rate, _, has_video = probe_media(path)
    except HtkavError:
        return None
    if has_video:
        return "visual"
    return "audio" if sample_rate else None


def read_image(path: Path, *, colour: bool = False) -> Image:
    """Read an image file as greyscale, or as RGB if `colour` is true."""
    data = read_bytes(path)
    mode = cv2.IMREAD_COLOR if colour else cv2.IMREAD_GRAYSCALE
    if not data or (image := cv2.imdecode(np.frombuffer(data, np.uint8), mode)) is None:
        raise HtkavError(f"{path}: is not a readable image")
    return np.ascontiguousarray(image[..., ::-1] if colour else image, np.uint8)


def load_frames(path: Path, fps: float, *, colour: bool = False) -> Iterator[Frame]:
    """Yield the frames of a video, an image, or a directory of images numbered at `fps`."""
    if path.is_dir():
        candidates = [(parse_frame_number(file.name), file) for file in path.iterdir()]
        files = sorted((n, file) for n, file in candidates if n is not None and file.name[0] != ".")
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        files = [(0, path)]
    else:
        yield from read_video(path, colour=colour)
        return
    if len({frame_number for frame_number, _ in files}) < len(files):
        raise HtkavError(f"{path}: two of its images have the same frame number")
    for frame_number, file in files:
        yield Frame((frame_number - files[0][0]) / fps, read_image(file, colour=colour))
