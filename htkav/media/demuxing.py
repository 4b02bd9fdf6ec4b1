"""Opening a media container with FFmpeg, selecting its streams, and decoding their packets."""

import contextlib
import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Any

lazy import av
lazy from av.container import InputContainer

from htkav.errors import HtkavError

# Formats whose header stores the duration. FFmpeg estimates that of the others.
_FORMATS_WITH_DURATION = {"mov", "matroska", "flac", "flv", "asf"}
_PIPED_COUNT = 1 << 30  # The frame count of an AVI file that was written to a pipe.
_TRUNCATION_TOLERANCE_SECONDS = 0.25


@contextlib.contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """Open `path`, detecting its format from the content alone.

    FFmpeg gets a file descriptor and no other protocol, so a playlist or a concat list cannot
    make it read another file or a URL.
    """
    try:
        with path.open("rb") as file:
            options = {"fd": str(file.fileno()), "protocol_whitelist": "fd"}
            with av.open("fd:", container_options=options) as container:
                if container.format.name in ("concat", "hls", "dash", "imf"):
                    raise HtkavError(f"{path}: is a playlist; name the recordings themselves")
                yield container
    except (av.FFmpegError, OSError) as error:
        raise HtkavError(f"{path}: is not readable audio or video: {error.strerror}") from None


def select_stream(container: InputContainer, stream_type: str) -> Any:
    """Return the default "audio" or "video" stream, or None. Cover art is not video."""
    flags = av.stream.Disposition
    streams = [
        stream
        for stream in container.streams
        if stream.type == stream_type
        and stream.codec_context is not None
        and not stream.disposition & flags.attached_pic
    ]
    return min(streams, key=lambda stream: not stream.disposition & flags.default, default=None)


def _get_declared_duration(container: InputContainer) -> float:
    """Return the duration in the header in seconds, or 0 if the format stores none."""
    name = container.format.name.partition(",")[0]
    if name in ("avi", "caf"):  # FFmpeg scales the duration of a truncated file to its size.
        streams = container.streams.video if name == "avi" else container.streams.audio
        lengths = [float(s.frames * (s.time_base or 0)) for s in streams if s.frames < _PIPED_COUNT]
        return max(lengths, default=0.0)
    has_xing_header = name == "mp3" and bool(container.start_time)
    if name in _FORMATS_WITH_DURATION or has_xing_header:
        return (container.duration or 0) / av.time_base
    return 0.0


def _read_packets(path: Path, container: InputContainer, stream: Any) -> Iterator[Any]:
    """Yield the packets of `stream`. Raise `HtkavError` if the file ends before it should."""
    end_seconds = 0.0
    for packet in container.demux():
        if (timestamp := packet.dts if packet.pts is None else packet.pts) is not None:
            packet_end = (timestamp + (packet.duration or 0)) * float(packet.time_base)
            end_seconds = max(end_seconds, packet_end)
        if packet.stream is stream:
            yield packet
    declared_seconds = _get_declared_duration(container)
    if 0 < end_seconds < declared_seconds - _TRUNCATION_TOLERANCE_SECONDS:
        durations = f"its header declares {declared_seconds:.2f} s, but it has {end_seconds:.2f} s"
        raise HtkavError(f"{path}: is truncated: {durations}")


def _decode_packet(packet: Any) -> list[Any]:
    """Decode one packet. A damaged one leaves a gap in the timestamps, which callers fill."""
    try:
        return packet.decode()
    except av.InvalidDataError:
        return []


def decode_stream(
    path: Path, container: InputContainer, stream: Any
) -> Iterator[tuple[float | None, Any]]:
    """Yield the presentation time in seconds, if it is known, and each frame of `stream`."""
    packets = _read_packets(path, container, stream)
    if stream.type != "video" or container.format.name != "avi":
        yield from ((frame.time, frame) for packet in packets for frame in _decode_packet(packet))
        return
    # AVI has no presentation times: the n-th frame shown takes the time of the n-th packet.
    pending_times: list[float] = []
    for packet in packets:
        if packet.dts is not None:
            heapq.heappush(pending_times, float(packet.dts * packet.time_base))
        for frame in _decode_packet(packet):
            yield heapq.heappop(pending_times) if pending_times else None, frame
        if len(pending_times) > stream.codec_context.reorder_depth:  # A packet gave no frame.
            heapq.heappop(pending_times)
