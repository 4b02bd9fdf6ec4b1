"""Dense optical flow by Lucas and Kanade's least squares over a neighbourhood."""

import cv2
import numpy as np
from numpy.typing import NDArray

from htkav.formats.parameters import Features

_WINDOW = (9, 9)
_ITERATION_COUNT = 3
_DAMPING = 0.3  # In (grey levels per pixel)². Regularises textureless regions to zero flow.


def _compute_frame_flow(previous: Features, current: Features, grid: Features) -> Features:
    gradient_x, gradient_y = (
        cv2.Sobel(current, cv2.CV_32F, *orders, scale=1 / 8) for orders in ((1, 0), (0, 1))
    )
    xx, xy, yy = (
        cv2.blur(product, _WINDOW)
        for product in (gradient_x * gradient_x, gradient_x * gradient_y, gradient_y * gradient_y)
    )
    xx = xx + _DAMPING
    yy = yy + _DAMPING
    flow = np.zeros_like(grid)
    inverse = np.array([[yy, -xy], [-xy, xx]]) / (xx * yy - xy * xy)
    for _ in range(_ITERATION_COUNT):
        map_y, map_x = grid - flow[::-1]
        warped = cv2.remap(
            previous, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        residual = warped - current + gradient_x * flow[0] + gradient_y * flow[1]
        x_term = cv2.blur(gradient_x * residual, _WINDOW)
        y_term = cv2.blur(gradient_y * residual, _WINDOW)
        flow = inverse[0] * x_term + inverse[1] * y_term
    return flow


def compute_optical_flow(previous: NDArray[np.uint8], current: NDArray[np.uint8]) -> Features:
    """Estimate the motion of each pixel between pairs of greyscale frames.

    Args:
        previous: The earlier frames, of shape (frame_count, height, width).
        current: The later frames, of the same shape.

    Returns:
        Rightward and downward displacements in pixels, of shape (2, frame_count, height, width).
    """

    def smooth_image(image: NDArray[np.uint8]) -> Features:
        return np.asarray(cv2.GaussianBlur(image.astype(np.float32), (0, 0), 1), np.float32)

    grid = np.indices(current.shape[1:], np.float32)
    pairs = zip(map(smooth_image, previous), map(smooth_image, current), strict=True)
    return np.stack([_compute_frame_flow(*pair, grid) for pair in pairs], axis=1)
