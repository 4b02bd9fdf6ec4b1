"""Similarity transforms, as 3 x 3 homogeneous matrices.

A view transform maps the pixel coordinates of a warped image to those of its source image. A pose
maps face coordinates to image coordinates. Face coordinates are upright, have their origin at the
mouth, and are in units of the face width. Landmarks are a (3, 2) array of (x, y): the eye on the
left of the image, the other eye, and the mouth.
"""

import math
import re
from typing import NamedTuple

import cv2
import numpy as np

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.media.container import Image

EYE_DISTANCE = 0.4  # In face widths.
_MEAN_LANDMARKS = np.array([[-EYE_DISTANCE / 2, -0.42], [EYE_DISTANCE / 2, -0.42], [0, 0]])


def create_similarity(
    centre: tuple[float, float], scale: float, angle: float, size: tuple[int, int]
) -> FloatArray:
    """Create the view transform of a scaled and rotated rectangle.

    Args:
        centre: The (x, y) in the source image to which the centre of the view maps.
        scale: Source pixels per view pixel.
        angle: Clockwise rotation, in radians.
        size: The (width, height) of the view, in pixels.

    Returns:
        Matrix of shape (3, 3).
    """
    cos = scale * math.cos(angle)
    sin = scale * math.sin(angle)
    x = (size[0] - 1) / 2
    y = (size[1] - 1) / 2
    shift_x = centre[0] - cos * x + sin * y
    shift_y = centre[1] - sin * x - cos * y
    return np.array([[cos, -sin, shift_x], [sin, cos, shift_y], [0, 0, 1]])


def compute_scale(transform: FloatArray) -> float:
    """Return the scale factor of a similarity transform: source pixels per view pixel."""
    return math.hypot(transform[0, 0], transform[1, 0])


def invert_transform(transform: FloatArray) -> FloatArray:
    """Return the inverse of a (3, 3) transform."""
    return np.asarray(np.linalg.inv(transform), float)


def transform_points(transform: FloatArray, points: FloatArray) -> FloatArray:
    """Apply a (3, 3) transform to `points` of shape (..., 2)."""
    return points @ transform[:2, :2].T + transform[:2, 2]


def get_landmarks(pose: FloatArray) -> FloatArray:
    """Return the (3, 2) image coordinates of the mean face's landmarks under `pose`."""
    return transform_points(pose, _MEAN_LANDMARKS)


def compute_eye_distance(landmarks: FloatArray) -> float:
    """Return the distance between the eyes of `landmarks`."""
    return math.dist(landmarks[0], landmarks[1])


def estimate_pose(landmarks: FloatArray) -> FloatArray:
    """Return a pose with its translation from the mouth, and scale and rotation from the eyes."""
    dx, dy = (landmarks[1] - landmarks[0]) / EYE_DISTANCE
    return np.array([[dx, -dy, landmarks[2, 0]], [dy, dx, landmarks[2, 1]], [0, 0, 1]])


def interpolate_landmarks(
    key_indices: FloatArray, key_landmarks: FloatArray, frame_count: int, *, max_distance: int
) -> dict[int, FloatArray]:
    """Interpolate landmarks linearly between key frames.

    Args:
        key_indices: Increasing frame indices, of shape (key_count,). They may be fractional.
        key_landmarks: The landmarks at those indices, of shape (key_count, 3, 2) or (key_count, 6).
        frame_count: Total number of frames.
        max_distance: Exclusive limit on the distance to the nearest key frame, in frames.

    Returns:
        The (3, 2) landmarks, by frame index, of each frame within that limit.
    """
    coordinates = key_landmarks.reshape(-1, 6).T
    return {
        index: np.reshape([np.interp(index, key_indices, row) for row in coordinates], (3, 2))
        for index in range(frame_count)
        if abs(key_indices - index).min() < max_distance
    }


def convert_to_grey(image: Image) -> Image:
    """Convert an RGB image to greyscale. A greyscale image is returned unchanged."""
    return image if image.ndim == 2 else np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), "u1")


def warp_image(image: Image, transform: FloatArray, size: tuple[int, int]) -> Image:
    """Resample a region of an image, replicating the image's border.

    If the scale is 2 or more, the region is first area-averaged to prevent aliasing.

    Args:
        image: Source image of shape (height, width) or (height, width, 3).
        transform: View transform, from output pixels to the pixels of `image`.
        size: The (width, height) of the output.

    Returns:
        Image of that size, with the channels of `image`.
    """
    if (factor := int(compute_scale(transform))) > 1:
        padded_corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * np.add(size, 3) - 2
        corners = transform_points(transform, padded_corners)
        start = corners.min(axis=0).astype(int).clip(0)
        end = np.minimum(corners.max(axis=0).astype(int), image.shape[1::-1])
        reduced_size = (end - start) // factor
        if reduced_size.min() > 0:
            x, y = start
            width, height = reduced_size * factor
            region = image[y : y + height, x : x + width]
            reduced = cv2.resize(region, reduced_size, interpolation=cv2.INTER_AREA)
            image = np.asarray(reduced, np.uint8)
            offset = (0.5 - start) / factor - 0.5
            to_reduced = np.array([[1 / factor, 0, offset[0]], [0, 1 / factor, offset[1]]])
            transform = to_reduced @ transform
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(
        image, transform[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(warped, np.uint8)


class Crop(NamedTuple):
    """The geometry of a mouth crop. The default extends from the nose to the throat.

    Attributes:
        width: Width in pixels.
        height: Height in pixels.
        span: Width as a fraction of the face width.
    """

    width: int = 64
    height: int = 72
    span: float = 0.8

    @classmethod
    def parse(cls, text: str) -> Crop:
        """Parse WIDTHxHEIGHT[@SPAN], such as `96x72` or `96x72@0.6`."""
        match = re.fullmatch(r"(\d{2,3})x(\d{2,3})(?:@(1|[01]?\.\d+))?", text.lower())
        crop = match and cls(int(match[1]), int(match[2]), float(match[3] or cls().span))
        if not crop or min(crop.size) < 16 or crop.span < 0.1:
            raise HtkavError(
                f'invalid crop "{text}": expected WIDTHxHEIGHT[@SPAN], such as 96x72@0.6, '
                "with sizes from 16 to 999 and a span of at least 0.1 and less than 2"
            )
        return crop

    @property
    def size(self) -> tuple[int, int]:
        """The (width, height) in pixels."""
        return self.width, self.height

    def get_transform(self, pose: FloatArray) -> FloatArray:
        """Return the crop's view transform for `pose`. Its centre is slightly below the lips."""
        return pose @ create_similarity((0, 0.04 * self.span), self.span / self.width, 0, self.size)
