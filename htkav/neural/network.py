"""A trained network, and running it with OpenCV."""

import hashlib
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
lazy import cv2

from htkav.errors import FatalError, HtkavError
from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.neural.inputs import MeanImage, resize_crops, sample_motion, stack_channels
from htkav.utils.files import read_bytes
from htkav.visual.augmentation import IDENTITY, MIRROR, Augmentation
from htkav.visual.timing import interpolate_frames

BOTTLENECK_SIZE = 40
DILATIONS = (1, 1, 2, 2, 3)  # Of the temporal convolutions.
_CONTEXT_FRAMES = sum(DILATIONS) + 1  # On each side, with the differences of the input.
_CHUNK_FRAMES = 256
_RATE_TOLERANCE = 0.25  # Frames by which a video may drift from the network's rate.

_thread_state = threading.local()  # OpenCV's networks are not thread-safe.


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def resample_frames(
    frames: NDArray[np.uint8], times: FloatArray, frame_rate: float
) -> tuple[NDArray[np.uint8], FloatArray]:
    """Return `frames` at `frame_rate`, and their times. Gaps are interpolated."""
    regular_times = (
        times[0] + np.arange(round((times[-1] - times[0]) * frame_rate) + 1) / frame_rate
    )
    if len(times) == len(regular_times) and np.allclose(
        times, regular_times, rtol=0, atol=_RATE_TOLERANCE / frame_rate
    ):
        return frames, times
    rows = frames.reshape(len(frames), -1)
    chunks = np.array_split(regular_times, 1 + len(regular_times) // _CHUNK_FRAMES)
    resampled = [interpolate_frames(rows, times, chunk).round().astype("u1") for chunk in chunks]  # type: ignore[arg-type]
    return np.concatenate(resampled).reshape(-1, *frames.shape[1:]), regular_times


@dataclass(frozen=True)
class Network:
    """The field names are those of the stored indexes.

    Attributes:
        frame_rate: Of its input, in Hz. Video of another rate is resampled.
        zoom: The resolution of its input at the centre of the crop, relative to uniform sampling.
        warp_strength: The `Augmentation.strength` that it was trained with.
        mirrors: Whether it was trained on mirrored video too, and so averages over both views.
        checksum: Of `content`.
        content: The ONNX model, which is stored in a file of its own.
    """

    frame_rate: float
    zoom: float
    warp_strength: float
    mirrors: bool
    checksum: str = ""
    content: Annotated[bytes, Field(exclude=True)] = field(default=b"", repr=False, compare=False)

    @property
    def augmentation(self) -> Augmentation:
        """The distortions that it was trained with."""
        return Augmentation(self.warp_strength, self.mirrors)

    @property
    def settings(self) -> tuple[object, ...]:
        """The values that identify it."""
        return self.frame_rate, self.zoom, self.augmentation, self.checksum

    def replace_content(self, content: bytes) -> Network:
        """Return the network with the ONNX model `content`."""
        return replace(self, checksum=_compute_checksum(content), content=content)

    def read_content(self, path: Path) -> Network:
        """Return the network with its ONNX model, which must be the one that `checksum` names."""
        network = self.replace_content(read_bytes(path))
        if network != self:
            raise HtkavError(f"{path}: is damaged, or is not the network of this directory")
        return network

    def _run_onnx(self, images: Features) -> Features:
        try:
            if getattr(_thread_state, "checksum", None) != self.checksum:
                _thread_state.net = cv2.dnn.readNetFromONNX(np.frombuffer(self.content, np.uint8))
                _thread_state.checksum = self.checksum
            _thread_state.net.setInput(images)
            return _thread_state.net.forward().copy()
        except cv2.error as error:
            raise FatalError(f"OpenCV cannot run the visual network: {error.err}") from None

    def compute_features(self, crops: NDArray[np.uint8], times: FloatArray) -> Features:
        """Compute the bottleneck features of one utterance.

        Args:
            crops: Grey mouth images of shape (frame_count, height, width).
            times: Their times, in seconds.

        Returns:
            Matrix of shape (frame_count, BOTTLENECK_SIZE).
        """
        frames, frame_times = resample_frames(resize_crops(crops), times, self.frame_rate)
        mean_image = MeanImage.compute(frames)
        chunks = []
        for start in range(0, len(frames), _CHUNK_FRAMES):
            padded_start = max(start - _CONTEXT_FRAMES, 0)
            window = frames[padded_start : start + _CHUNK_FRAMES + _CONTEXT_FRAMES]
            views = [
                self._run_onnx(stack_channels(*sample_motion(window, mean_image, self.zoom, warp)))
                for warp in ((IDENTITY, MIRROR) if self.mirrors else (IDENTITY,))
            ]
            chunks.append(np.mean(views, axis=0)[start - padded_start :][:_CHUNK_FRAMES])
        return interpolate_frames(np.concatenate(chunks), frame_times, times)
