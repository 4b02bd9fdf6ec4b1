"""The network's input: small, normalised images of the mouth's motion."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import cv2

from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.visual.augmentation import compute_source_pixels, create_grid, sample_images

IMAGE_SIZE = 32
CHANNEL_COUNT = 4
SOURCE_SIZE = 2 * IMAGE_SIZE
_MOTION_GAIN = 2.5  # Brings the motion to about the variance of the mean image.


def resize_crops(crops: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return grey `crops` as squares of `SOURCE_SIZE`, smoothed for sampling at `IMAGE_SIZE`."""
    size = (SOURCE_SIZE, SOURCE_SIZE)
    resized = (cv2.resize(crop, size, interpolation=cv2.INTER_AREA) for crop in crops)
    return np.array([cv2.GaussianBlur(image, (3, 3), 0.6) for image in resized])


class MeanImage(NamedTuple):
    """The mean of an utterance's frames, and the mean and the standard deviation of its pixels."""

    pixels: Features
    brightness: float
    contrast: float

    @classmethod
    def compute(cls, frames: NDArray[np.uint8]) -> MeanImage:
        """Average `frames` (frame_count, height, width)."""
        pixels = frames.mean(axis=0).astype(np.float32)
        return cls(pixels, float(pixels.mean()), float(np.sqrt(pixels.var() + 1)))


@cache
def _create_zoomed_grid(zoom: float) -> Features:
    grid = create_grid(IMAGE_SIZE, IMAGE_SIZE)
    return grid * (1 / zoom + (1 - 1 / zoom) * grid**2)


def sample_motion(
    frames: NDArray[np.uint8], mean_image: MeanImage, zoom: float, warp: FloatArray
) -> tuple[Features, Features]:
    """Sample frames, and normalise them by the brightness and the contrast of their mean.

    Args:
        frames: Of shape (frame_count, SOURCE_SIZE, SOURCE_SIZE).
        mean_image: The mean of all the frames of the utterance.
        zoom: The resolution at the centre, relative to uniform sampling. The edges stay in view.
        warp: An affine distortion.

    Returns:
        Each frame less the mean image (frame_count, IMAGE_SIZE, IMAGE_SIZE), and the mean image.
    """
    pixels = compute_source_pixels(_create_zoomed_grid(zoom), warp, (SOURCE_SIZE, SOURCE_SIZE))
    (mean,) = sample_images(mean_image.pixels[None], pixels)
    motion = (sample_images(frames, pixels) - mean) * (_MOTION_GAIN / mean_image.contrast)
    return motion, (mean - mean_image.brightness) / mean_image.contrast


def stack_channels(motion: Features, mean: Features) -> Features:
    """Return the motion, its forward and backward differences, and the image itself.

    The result has shape (frame_count, CHANNEL_COUNT, IMAGE_SIZE, IMAGE_SIZE).
    """
    channels = np.zeros((len(motion), CHANNEL_COUNT, *mean.shape), np.float32)
    channels[:, 0] = motion
    channels[:-1, 1] = channels[1:, 2] = motion[1:] - motion[:-1]
    channels[:, 3] = mean + motion / _MOTION_GAIN
    return channels
