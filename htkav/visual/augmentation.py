"""Random geometric distortions of mouth crops, which stand for other speakers and cameras."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import cv2

from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features

IDENTITY = np.eye(2, 3)
MIRROR = np.diag([-1, 1]) @ IDENTITY
# At strength 1: the angle in radians, the log scale, the log aspect ratio, and the shifts in x and
# y as fractions of half the crop's side.
_LIMITS = np.array([0.12, 0.12, 0.06, 0.12, 0.12])


class Augmentation(NamedTuple):
    """The range of the distortions: a factor on their limits, and whether half are mirrored."""

    strength: float
    mirrors: bool

    def draw_warp(self, rng: np.random.Generator) -> FloatArray:
        """Return a (2, 3) affine map from output to source points, both from -1 to 1."""
        angle, log_scale, log_aspect_ratio, shift_x, shift_y = (
            self.strength * _LIMITS * rng.uniform(-1, 1, len(_LIMITS))
        ).tolist()
        sign = -1 if self.mirrors and rng.random() < 0.5 else 1
        scale_x = math.exp(log_scale + log_aspect_ratio)
        scale_y = math.exp(log_scale)
        return np.array(
            [
                [sign * scale_x * math.cos(angle), -scale_x * math.sin(angle), shift_x],
                [sign * scale_y * math.sin(angle), scale_y * math.cos(angle), shift_y],
            ]
        )


def create_grid(width: int, height: int) -> Features:
    """Return the centres (x, y) of an image's pixels, from -1 to 1: shape (height, width, 2)."""
    axes = (np.arange(0.5, size, dtype=np.float32) * 2 / size - 1 for size in (width, height))
    return np.stack(np.meshgrid(*axes), axis=-1)


def compute_source_pixels(grid: Features, warp: FloatArray, size: tuple[int, int]) -> Features:
    """Move the points of `grid` by `warp`, to pixel coordinates in an image of (width, height)."""
    width, height = size
    matrix = warp * [[width / 2], [height / 2]]
    matrix[:, 2] += (width - 1) / 2, (height - 1) / 2
    return np.asarray(cv2.transform(grid, matrix), np.float32)


def sample_images[Pixel: (np.uint8, np.float32)](
    images: NDArray[Pixel], pixels: Features, *, reflect: bool = False
) -> NDArray[Pixel]:
    """Interpolate each of `images` (count, height, width[, 3]) at the coordinates `pixels`.

    Outside an image, its edge is repeated or, with `reflect`, the image is mirrored.
    """
    border = cv2.BORDER_REFLECT if reflect else cv2.BORDER_REPLICATE
    return np.array(
        [cv2.remap(image, pixels, None, cv2.INTER_LINEAR, borderMode=border) for image in images]
    )


def augment_crops(
    crops: NDArray[np.uint8], augmentation: Augmentation, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Apply one random warp to all the `crops` (frame_count, height, width[, 3]) of a video."""
    size = crops.shape[2], crops.shape[1]
    pixels = compute_source_pixels(create_grid(*size), augmentation.draw_warp(rng), size)
    return sample_images(crops, pixels)
