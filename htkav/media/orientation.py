"""Rotating and mirroring video frames as their display matrix requires."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Orientation(NamedTuple):
    """A transposition of the image, followed by flips of its columns and rows."""

    transpose: bool = False
    flip_columns: bool = False
    flip_rows: bool = False

    def apply(self, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Return a view of `image`, of shape (height, width[, 3]), as a player shows it."""
        if self.transpose:
            image = image.swapaxes(0, 1)
        if self.flip_columns:
            image = image[:, ::-1]
        return image[::-1] if self.flip_rows else image


def read_orientation(frame: Any) -> Orientation:
    """Return the orientation of a decoded PyAV frame, rounded to a multiple of 90 degrees."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return Orientation()
    matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)
    (x_to_x, x_to_y), (y_to_x, y_to_y) = matrix[:2, :2].tolist()
    if abs(x_to_x) >= abs(x_to_y):
        return Orientation(False, x_to_x < 0, y_to_y < 0)
    return Orientation(True, y_to_x < 0, x_to_y < 0)
