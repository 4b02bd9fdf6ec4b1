"""Mouth tracks as CSV files, which a user may edit or generate with another program."""

from pathlib import Path

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.formats.tables import read_table, write_table
from htkav.mouth.geometry import Crop

_BOX_COLUMNS = ("x", "y", "width", "tilt")
_MIN_SPAN = 0.1
_EDIT_TOLERANCE = 0.3  # In pixels and degrees.


def write_track(
    path: Path, times: FloatArray, boxes: FloatArray, has_face: np.ndarray, crop: Crop
) -> None:
    """Write one row for each frame.

    Args:
        path: Output CSV file.
        times: Frame times in seconds, of shape (frame_count,).
        boxes: Rows of (x, y, width, tilt), as in `MouthTrack.boxes`.
        has_face: Boolean mask of shape (frame_count,).
        crop: Its span is stored, so that a reader can rescale the widths for another crop.
    """
    frames = zip(times.round(4).tolist(), boxes.round(2).tolist(), has_face.tolist(), strict=True)
    rows = (
        [index, time, *box, int(is_detected), crop.span]
        for index, (time, box, is_detected) in enumerate(frames)
    )
    write_table(path, ("frame", "time", *_BOX_COLUMNS, "found", "span"), rows)


class TrackFile:
    """Boxes keyed by frame index or time: interpolated between rows, and constant outside them."""

    def __init__(self, path: Path, crop: Crop) -> None:
        rows = read_table(path, _BOX_COLUMNS[:2])
        self._is_keyed_by_frame = "time" not in rows[0].cells or "frame" in rows[0].cells
        key_column = "frame" if self._is_keyed_by_frame else "time"
        defaults = {key_column: None, "x": None, "y": None, "width": crop.width, "tilt": 0}
        table = np.array([[row.get_number(*column) for column in defaults.items()] for row in rows])
        order = table[:, 0].argsort()
        has_face = np.array([row.get_number("found", 1) for row in rows])[order] > 0
        spans = np.array([row.get_number("span", crop.span) for row in rows])
        if not (spans >= _MIN_SPAN).all():
            raise HtkavError(
                f"{path}: span={spans.min():g} is invalid; "
                f"expected a fraction of the face width of at least {_MIN_SPAN}"
            )
        table[:, 3] *= crop.span / spans
        self._keys = table[order, 0]
        self._boxes = table[order, 1:]
        if not np.isfinite(table).all():
            raise HtkavError(f"{path}: contains a value that is not finite")
        if (min_width := table[:, 3].min()) < 1:
            raise HtkavError(f"{path}: width={min_width:g} is invalid; expected at least 1 pixel")
        if len(duplicate_keys := self._keys[1:][np.diff(self._keys) == 0]):
            raise HtkavError(
                f"{path}: has more than one row with {key_column}={duplicate_keys[0]:g}"
            )
        # A row with found=0 counts as a frame without a face, unless its box has been edited.
        self._keys_without_face: set[float] = set()
        if has_face.any():
            interpolated_boxes = np.column_stack(
                [
                    np.interp(self._keys, self._keys[has_face], column)
                    for column in self._boxes[has_face].T
                ]
            )
            is_unedited = (abs(interpolated_boxes - self._boxes) < _EDIT_TOLERANCE).all(axis=1)
            self._keys_without_face = set(self._keys[is_unedited & ~has_face].tolist())

    def get_box(self, frame_index: int, time: float) -> list[float] | None:
        """Return a frame's [x, y, width, tilt], or None if it has no face. `time` is in seconds."""
        key = frame_index if self._is_keyed_by_frame else time
        if key in self._keys_without_face:
            return None
        return [float(np.interp(key, self._keys, column)) for column in self._boxes.T]
