"""Rendering a face with articulated lips that a face detector accepts."""

from typing import NamedTuple

import cv2
import numpy as np

from htkav.media.container import Image

FRAME_SIZE = 192, 160  # Width and height, in pixels.
_CANVAS_SIZE = 256  # The face is drawn upright on a square canvas, and then warped to the frame.
MOUTH_CENTRE = 128, 186  # In canvas pixels.


class Pose(NamedTuple):
    """The centre of the face in frame pixels, its scale, and its clockwise tilt in degrees."""

    x: float
    y: float
    scale: float
    tilt: float

    def compute_transform(self) -> np.typing.NDArray[np.float64]:
        """Return the (2, 3) affine transform from the canvas to the frame."""
        centre = _CANVAS_SIZE / 2
        matrix = np.array(cv2.getRotationMatrix2D((centre, centre), -self.tilt, self.scale), float)
        matrix[:, 2] += self.x - centre, self.y - centre
        return matrix


def _draw_ellipse(
    image: Image, x: float, y: float, radius_x: float, radius_y: float, intensity: float
) -> None:
    centre = round(16 * x), round(16 * y)  # Fixed point, with 4 fractional bits.
    axes = round(16 * radius_x), round(16 * radius_y)
    cv2.ellipse(image, centre, axes, 0, 0, 360, (intensity,), -1, cv2.LINE_AA, 4)


class FaceRenderer:
    """Renders one speaker, whose appearance is sampled from `rng`."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._skin_intensity = skin = rng.uniform(150, 205)
        self._lip_scale = rng.uniform(0.92, 1.08)
        eye_offset = rng.uniform(29, 33)
        image = np.full((_CANVAS_SIZE, _CANVAS_SIZE), rng.uniform(80, 120), np.uint8)
        _draw_ellipse(image, 128, 108, 82, 96, rng.uniform(25, 60))
        _draw_ellipse(image, 128, 138, 72, 96, skin)
        for side in (-1, 1):
            _draw_ellipse(image, 128 + side * eye_offset, 112, 23, 14, 0.68 * skin)
        _draw_ellipse(image, 128, 138, 8, 22, 1.1 * skin)
        _draw_ellipse(image, 128, 160, 16, 5, 0.7 * skin)
        image = cv2.GaussianBlur(image, (0, 0), 4).astype(np.uint8)
        for side in (-1, 1):
            _draw_ellipse(image, 128 + side * eye_offset, 97, 19, 3.5, 0.3 * skin)
            _draw_ellipse(image, 128 + side * eye_offset, 114, 13, 5, 0.95 * skin)
            _draw_ellipse(image, 128 + side * eye_offset, 114, 6.5, 6, 0.15 * skin)
            _draw_ellipse(image, 128 + side * 8, 159, 4, 2.5, 0.4 * skin)
        self._base_image = image

    def render_frame(self, opening: float, width: float, teeth: float, pose: Pose) -> Image:
        """Render a greyscale frame of `FRAME_SIZE`.

        Args:
            opening: Mouth opening, from 0 to 1.
            width: Mouth width, from 0 to 1.
            teeth: Visibility of the teeth, from 0 to 1.
            pose: Head pose.
        """
        image = self._base_image.copy()
        x, y = MOUTH_CENTRE
        skin = self._skin_intensity
        radius_x = self._lip_scale * (17 + 13 * width)
        radius_y = 1 + 10 * opening
        _draw_ellipse(image, x, y + 2 * opening, radius_x + 2, radius_y + 6, 0.68 * skin)
        _draw_ellipse(image, x, y + 2 * opening, radius_x, radius_y, 0.2 * skin)
        teeth_radius = min(radius_y - 1, 3)
        teeth_intensity = skin * (0.2 + 0.9 * teeth)
        _draw_ellipse(image, x, y - 0.3 * radius_y, 0.7 * radius_x, teeth_radius, teeth_intensity)
        blurred = cv2.GaussianBlur(image, (0, 0), 1)
        frame = cv2.warpAffine(
            blurred, pose.compute_transform(), FRAME_SIZE, borderMode=cv2.BORDER_REPLICATE
        )
        return frame.astype(np.uint8, copy=False)
