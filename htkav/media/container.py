"""Video files and compressed audio, which FFmpeg reads."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import av
lazy import cv2
lazy from av.filter import Graph

from htkav.errors import HtkavError
from htkav.formats.parameters import Features
from htkav.media.audio import FULL_SCALE, Audio
from htkav.media.demuxing import decode_stream, open_container, select_stream
from htkav.media.orientation import read_orientation
from htkav.utils.files import open_atomic

Image = NDArray[np.uint8]

_MIN_GAP_SECONDS = 0.03  # Longer gaps in the audio are filled with silence.
_MAX_GAP_SECONDS = 10.0  # A longer gap is a timestamp discontinuity, and is not filled.
_CHUNK_SAMPLES = 1 << 20  # Samples that are converted at once.


class Frame(NamedTuple):
    """A presentation time in seconds, and an upright greyscale or RGB image with square pixels."""

    time: float
    image: Image


class MediaInfo(NamedTuple):
    """The audio's sample rate (0 if there is none), the duration, and whether there is video."""

    rate: int
    seconds: float
    has_video: bool = False


def probe_media(path: Path) -> MediaInfo:
    """Read the header of a container. A still image counts as neither audio nor video."""
    with open_container(path) as container:
        audio = select_stream(container, "audio")
        is_image = container.format.name.endswith("_pipe")
        return MediaInfo(
            audio.codec_context.sample_rate if audio else 0,
            (container.duration or 0) / av.time_base,
            not is_image and select_stream(container, "video") is not None,
        )


def read_audio_track(path: Path, sample_rate: int | None = None) -> Audio:
    """Read the default audio track, at its own rate or at `sample_rate`."""
    data = bytearray()
    start_seconds = None
    elapsed_seconds = 0.0
    with open_container(path) as container:
        if not (stream := select_stream(container, "audio")):
            raise HtkavError(f"{path}: has no audio")
        sample_rate = sample_rate or stream.codec_context.sample_rate
        resampler = av.AudioResampler("flt", rate=sample_rate)
        for time, frame in chain(decode_stream(path, container, stream), [(None, None)]):
            if frame is not None:
                start_seconds = time or 0.0 if start_seconds is None else start_seconds
                channel_count = frame.layout.nb_channels
                gap_seconds = 0.0 if time is None else time - start_seconds - elapsed_seconds
                missing_count = (
                    round(gap_seconds * sample_rate)
                    if _MIN_GAP_SECONDS < gap_seconds < _MAX_GAP_SECONDS
                    else 0
                )
                data += bytes(4 * channel_count * missing_count)
                elapsed_seconds += frame.samples / frame.sample_rate + missing_count / sample_rate
            try:
                for resampled in resampler.resample(frame):
                    data += memoryview(resampled.planes[0])[: 4 * channel_count * resampled.samples]
            except ValueError:
                raise HtkavError(f"{path}: its audio format changes mid-stream") from None
    if start_seconds is None:
        raise HtkavError(f"{path}: none of its audio can be decoded")
    samples = np.frombuffer(data, np.float32).reshape(-1, channel_count)
    for chunk in np.array_split(samples, 1 + len(samples) // _CHUNK_SAMPLES):
        chunk[:] = np.nan_to_num(chunk) * FULL_SCALE
    return Audio(samples, sample_rate, start_seconds)


def _convert_frame(frame: av.VideoFrame, size: tuple[int, int], scaler: Any, colour: bool) -> Image:
    if colour or frame.format.name != "yuv420p" or frame.color_range == 2 or size[0] != frame.width:
        return scaler.reformat(frame, *size, "rgb24" if colour else "gray").to_ndarray()
    # Expanding the limited-range luma plane to full range is many times faster than FFmpeg.
    plane: Any = frame.planes[0]
    luma = np.frombuffer(plane, np.uint8).reshape(frame.height, -1)[:, : frame.width]
    return np.asarray(cv2.addWeighted(luma, 255 / 219, luma, 0, -16 * 255 / 219), np.uint8)


def _pull_frames(graph: Graph) -> Iterator[Any]:
    try:
        while True:
            yield graph.pull()
    except av.BlockingIOError, av.EOFError:
        return


def _deinterlace_frames(
    frames: Iterable[tuple[float | None, Any]],
) -> Iterator[tuple[float | None, Any]]:
    """Interpolate the second field of the frames that are flagged as interlaced."""
    graph = None
    times: deque[float | None] = deque()
    for index, (time, frame) in enumerate(frames):
        if graph is None and frame.interlaced_frame:
            graph = Graph()
            source = graph.add_buffer(
                width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
            )
            deinterlacer = graph.add("bwdif", "mode=send_frame:deint=interlaced")
            graph.link_nodes(source, deinterlacer, graph.add("buffersink")).configure()
        if graph is None:
            yield time, frame
            continue
        times.append(time)
        frame.pts = index
        graph.push(frame)
        yield from ((times.popleft(), output) for output in _pull_frames(graph))
    if graph is not None:
        graph.push(None)
        yield from ((times.popleft(), output) for output in _pull_frames(graph))


def read_video(path: Path, *, colour: bool = False) -> Iterator[Frame]:
    """Yield the frames of the default video track, on the same timeline as its audio."""
    with open_container(path) as container:
        if not (stream := select_stream(container, "video")):
            raise HtkavError(f"{path}: has no video")
        scaler = av.video.reformatter.VideoReformatter()
        stream.codec_context.thread_count = 1  # Parallelism is per file, not per frame.
        frame_seconds = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        aspect = float(stream.sample_aspect_ratio or 1)
        time = orientation = None
        for timestamp, frame in _deinterlace_frames(decode_stream(path, container, stream)):
            if timestamp is not None and (time is None or timestamp > time):
                time = timestamp
            else:
                time = 0.0 if time is None else time + frame_seconds
            orientation = orientation or read_orientation(frame)
            size = round(frame.width * aspect), frame.height
            image = orientation.apply(_convert_frame(frame, size, scaler, colour))
            yield Frame(time, np.ascontiguousarray(image, np.uint8))
        if time is None:
            raise HtkavError(f"{path}: none of its video can be decoded")


def resample_audio(samples: Features, sample_rate: int, target_rate: int) -> Features:
    """Resample mono `samples` from `sample_rate` to `target_rate` Hz, with no delay."""
    if sample_rate == target_rate or not len(samples):
        return samples
    frame = av.AudioFrame.from_ndarray(
        np.ascontiguousarray(samples[None], np.float32), "flt", "mono"
    )
    frame.sample_rate = sample_rate
    resampler = av.AudioResampler("flt", "mono", target_rate)
    parts = [part.to_ndarray()[0] for part in resampler.resample(frame) + resampler.resample(None)]
    return np.concatenate([samples[:0], *parts], dtype=np.float32)


def write_video(
    path: Path,
    images: Iterable[Image],
    fps: int | Fraction,
    samples: Features | None = None,
    sample_rate: int = 0,
    *,
    best_quality: bool = False,
) -> None:
    """Write greyscale or RGB `images`, and optional mono `samples`, as MP4."""
    images = iter(images)
    height, width = (first_image := next(images)).shape[:2]
    with open_atomic(path) as file, av.open(file, "w", "mp4") as container:
        options = {"width": width, "height": height, "bit_rate": height * width * fps // 3}
        quantiser = {"qmin": "1", "qmax": "1"} if best_quality else None
        video_stream = container.add_stream("mpeg4", fps, quantiser, **options)
        audio_stream = (
            None if samples is None else container.add_stream("aac", sample_rate, layout="mono")
        )
        for image in chain([first_image], images):
            video_frame = av.VideoFrame.from_ndarray(image, "gray" if image.ndim == 2 else "rgb24")
            container.mux(video_stream.encode(video_frame))
        if audio_stream and samples is not None:
            values = (samples[None] / FULL_SCALE).astype("f4")
            audio_frame = av.AudioFrame.from_ndarray(values, "fltp", "mono")
            audio_frame.sample_rate = sample_rate
            audio_frame.pts = 0
            container.mux(audio_stream.encode(audio_frame) + audio_stream.encode(None))
        container.mux(video_stream.encode(None))
