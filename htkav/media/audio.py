"""Audio files that libsndfile reads: WAV, FLAC, SPHERE, AIFF and others."""

import contextlib
import io
import os
import re
import struct
import sys
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
lazy import soundfile

from htkav.errors import HtkavError, prefix_errors
from htkav.formats.parameters import Features
from htkav.utils.files import PathLike, open_atomic, read_bytes, resolve_path

FULL_SCALE = 32768  # Samples keep the scale of 16-bit integers, as in HTK.

# FFmpeg reads MP3 and Ogg instead, as it gives their start times.
_LOSSLESS_FORMATS = {"WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC"}
# How libsndfile's log reports a data length that differs from the file's.
_LENGTH_MISMATCH = re.compile(
    r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.MULTILINE
)
_LENGTH_TOLERANCE_BYTES = 64  # Some writers count the header as data.
# A program that writes to a pipe cannot know the length, and declares about 2 or 4 GiB.
_UNKNOWN_LENGTHS = (range(0x7F00_0000, 0x8001_0000), range(0xFFFF_0000, 1 << 64))


class Audio(NamedTuple):
    """Samples (sample_count, channel_count), their rate in Hz, and the start time in seconds."""

    samples: Features
    rate: int
    start: float = 0.0


@contextlib.contextmanager
def _open_audio_file(path: PathLike) -> Iterator[tuple[BinaryIO, soundfile.SoundFile]]:
    """Open `path` by descriptor, so that libsndfile detects the format from the content alone."""
    with (
        open(resolve_path(path), "rb", buffering=0) as file,  # noqa: PTH123
        soundfile.SoundFile(os.dup(file.fileno())) as audio_file,
    ):
        yield file, audio_file


def _is_lossless(audio_file: soundfile.SoundFile) -> bool:
    return audio_file.format in _LOSSLESS_FORMATS and audio_file.frames < sys.maxsize


def is_lossless_audio(path: PathLike) -> bool:
    """Return whether `path` holds WAV, FLAC, SPHERE or a similar format that `read_audio` reads."""
    try:
        with _open_audio_file(path) as (_, audio_file):
            return _is_lossless(audio_file)
    except soundfile.LibsndfileError, OSError:
        return False


def _check_complete(file: BinaryIO, audio_file: soundfile.SoundFile) -> None:
    """Raise `HtkavError` if the header declares more data than the file has."""
    if audio_file.format == "NIST":
        match = re.search(rb"\nsample_count -i (\d{1,18})\s", os.pread(file.fileno(), 1024, 0))
        if match and int(match[1]) > audio_file.frames:
            counts = f"its header declares {int(match[1])} samples, but it has {audio_file.frames}"
            raise HtkavError(f"is truncated: {counts}", 6253)
    for mismatch in _LENGTH_MISMATCH.finditer(audio_file.extra_info):
        declared, actual = map(int, mismatch.groups())
        is_unknown = any(declared in lengths for lengths in _UNKNOWN_LENGTHS)
        if declared > actual + _LENGTH_TOLERANCE_BYTES and not is_unknown:
            sizes = f"its header declares {declared} bytes, but it has {actual}"
            raise HtkavError(f"is truncated: {sizes}", 6253)


def _read_samples(audio_file: soundfile.SoundFile) -> Audio:
    if audio_file.frames == sys.maxsize:
        raise HtkavError("its header does not declare a length", 6251)
    if audio_file.subtype == "PCM_16":  # NumPy converts many times faster than libsndfile.
        samples = audio_file.read(audio_file.frames, "int16", always_2d=True).astype(np.float32)
    else:
        samples = audio_file.read(audio_file.frames, "float32", always_2d=True)
        if not np.isfinite(samples).all():
            raise HtkavError("the audio contains NaN or infinity", 6251)
        samples *= FULL_SCALE
    if len(samples) < audio_file.frames and audio_file.format in _LOSSLESS_FORMATS:
        counts = f"its header declares {audio_file.frames} samples, but it has {len(samples)}"
        raise HtkavError(f"is truncated: {counts}", 6253)
    return Audio(samples, audio_file.samplerate)


def _read_open_file(path: PathLike, file: BinaryIO, audio_file: soundfile.SoundFile) -> Audio:
    with prefix_errors(path):
        _check_complete(file, audio_file)
        if audio_file.frames:
            return _read_samples(audio_file)
        # An interrupted recorder leaves the data length of a WAV at 0.
        repaired_data = read_bytes(path).replace(b"data\0\0\0\0", b"data\xff\xff\xff\xff", 1)
        with soundfile.SoundFile(io.BytesIO(repaired_data)) as repaired_file:
            return _read_samples(repaired_file)


@contextlib.contextmanager
def _convert_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HtkavError(f"{path}: cannot be read: {error.strerror}", 6210) from None
    except soundfile.LibsndfileError as error:
        raise HtkavError(f"{path}: is not readable audio: {error.error_string}", 6251) from None


def read_audio(path: PathLike) -> Audio:
    """Read an audio file. A truncated one is an error."""
    with _convert_errors(path), _open_audio_file(path) as (file, audio_file):
        return _read_open_file(path, file, audio_file)


def read_lossless_audio(path: PathLike) -> Audio | None:
    """Read `path` if `is_lossless_audio` is true of it, and otherwise return None."""
    with contextlib.ExitStack() as stack, _convert_errors(path):
        try:
            file, audio_file = stack.enter_context(_open_audio_file(path))
        except soundfile.LibsndfileError, OSError:
            return None
        return _read_open_file(path, file, audio_file) if _is_lossless(audio_file) else None


def write_wav(path: PathLike, samples: Features, sample_rate: int) -> None:
    """Write 16-bit WAV at `sample_rate` Hz. Audio that would clip is attenuated instead."""
    peak = max(float(samples.max()) / (FULL_SCALE - 1), -float(samples.min()) / FULL_SCALE, 1)
    scaled = samples / np.float32(peak)
    data = np.rint(scaled, out=scaled).astype("<i2", order="C")
    channel_count = samples.size // len(samples)
    # The `wave` module is not used: when it is interrupted, closing it raises another error.
    header = struct.pack(
        "<4sI8sIHHIIHH4sI",
        *(
            b"RIFF",
            min(36 + data.nbytes, 0xFFFF_FFFF),
            b"WAVEfmt ",
            16,
            1,
            channel_count,
            sample_rate,
        ),
        *(
            2 * channel_count * sample_rate,
            2 * channel_count,
            16,
            b"data",
            min(data.nbytes, 0xFFFF_FFFF),
        ),
    )
    with open_atomic(path, 6211) as file:
        file.writelines([header, data.data])


def mix_down(samples: Features) -> Features:
    """Average the channels: (N, C) -> (N,). If they cancel, return the loudest channel."""
    if samples.shape[1] == 1:
        return samples[:, 0]
    mean = samples @ np.full(samples.shape[1], 1 / samples.shape[1], np.float32)
    powers = np.einsum("nc,nc->c", samples, samples)
    is_cancelled = mean @ mean < 0.01 * powers.max()
    return samples[:, powers.argmax()] if is_cancelled else mean
