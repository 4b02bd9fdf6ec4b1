"""Tracking the mouth through the frames of a recording."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.media.container import Frame, Image
from htkav.media.recordings import load_frames
from htkav.mouth.geometry import (
    Crop,
    compute_scale,
    convert_to_grey,
    create_similarity,
    estimate_pose,
    transform_points,
    warp_image,
)
from htkav.mouth.locators.face import FACE_WIDTH, VIEW_CENTRE, detect_faces
from htkav.mouth.locators.landmark import estimate_cascade_pose
from htkav.mouth.locators.registry import (
    COLOUR_LOCATORS,
    DETECTOR_NAMES,
    FIXED_BOX_PATTERN,
    create_detector,
)
from htkav.mouth.track_file import TrackFile
from htkav.utils.choices import DEFAULT_MOUTH_LOCATOR

_CHUNK_BYTES = 128 << 20  # A long recording is tracked in chunks, to bound memory use.
_MAX_TIME_BASE = 65_535

# The thresholds of the warnings.
_MIN_FACE_FRACTION = 0.9
_MAX_DISPLACEMENT = 0.15  # Between consecutive frames, in box widths.
_MAX_SCALE_RATIO = 1.3
_MIN_PIXEL_DEVIATION = 3


class MouthTrack(NamedTuple):
    """The position and the image of the mouth in each frame.

    Attributes:
        times: Frame times in seconds, of shape (frame_count,).
        has_face: Whether a face was detected, of shape (frame_count,).
        boxes: Shape (frame_count, 4): the mouth's x and y and the crop's width, in source pixels,
            and the clockwise tilt in degrees. The box of a frame without a face is interpolated.
        crops: One image for each frame with a face: shape (has_face.sum(), height, width), with a
            last axis of 3 for colour.
        warning: The detector's warning, or an empty string.
    """

    times: FloatArray
    has_face: NDArray[np.bool_]
    boxes: FloatArray
    crops: Image
    warning: str = ""

    @property
    def frame_rate(self) -> Fraction:
        """The mean frame rate in Hz, as a ratio that MPEG-4 can store. It is 1 for one frame."""
        period = np.diff(self.times).mean() if len(self.times) > 1 else 1
        return 1 / Fraction(period).limit_denominator(_MAX_TIME_BASE)

    def list_warnings(self) -> list[str]:
        """Return a message for each indication that tracking failed."""
        warnings = []
        if (face_fraction := self.has_face.mean()) < _MIN_FACE_FRACTION:
            warnings.append(f"a face is detected in only {face_fraction:.0%} of the frames")
        widths = self.boxes[:, 2]
        displacements = np.linalg.norm(np.diff(self.boxes[:, :2], axis=0), axis=1) / widths[1:]
        if (displacement := displacements.max(initial=0)) > _MAX_DISPLACEMENT:
            warnings.append(f"the mouth moves by {displacement:.0%} of the crop width in one frame")
        if widths.max() > _MAX_SCALE_RATIO * widths.min():
            scale_ratio = widths.max() / widths.min()
            warnings.append(f"the face size changes by a factor of {scale_ratio:.2f}")
        if len(self.crops) > 1 and self.crops[:250].std(0).max() < _MIN_PIXEL_DEVIATION:
            warnings.append("the crop contains no motion")
        if self.warning:
            warnings.append(self.warning)
        return warnings


def get_pose(box: Iterable[float], crop: Crop) -> FloatArray:
    """Return the (3, 3) face pose for `box`, a row of `MouthTrack.boxes` tracked with `crop`."""
    x, y, width, tilt = box
    return create_similarity((x, y), width / crop.span, math.radians(tilt), (1, 1))


def _split_into_chunks(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    chunk: list[Frame] = []
    for frame in frames:
        if len(chunk) * frame.image.size > _CHUNK_BYTES:
            yield chunk
            chunk.clear()
        chunk.append(frame)
    if chunk:
        yield chunk


class _MouthLocator:
    """Locates the mouth with a detector, a track file or a fixed box."""

    def __init__(self, locator: str, crop: Crop) -> None:
        self._locator = locator
        self._crop = crop
        self._fixed_box: list[float] = []
        name, _, filename = locator.partition(":")
        self.detector = create_detector(locator) if name in DETECTOR_NAMES else None
        self._estimate_pose = estimate_cascade_pose if name == "landmark" else estimate_pose
        self._track_file = TrackFile(Path(filename), crop) if name == "track" else None

    def _find_fixed_box(self, images: list[Image]) -> list[float]:
        """Return [centre x, centre y, width, height], or [] if `fixed` detects no face."""
        if self._locator == "fixed":  # Ahmad 4.3.2.
            for image in images[::4]:
                if face_transforms := detect_faces(convert_to_grey(image)):
                    mouth_centre = np.array([VIEW_CENTRE, VIEW_CENTRE + FACE_WIDTH / 4])
                    return [*transform_points(face_transforms[0], mouth_centre), *self._crop.size]
            return []
        frame_height, frame_width = images[0].shape[:2]
        match = FIXED_BOX_PATTERN.fullmatch(self._locator)
        x, y, width, height = (
            map(int, match.groups()) if match else (0, 0, frame_width, frame_height)
        )
        if x + width > frame_width or y + height > frame_height:
            raise HtkavError(
                f"the box {self._locator} extends outside the {frame_width} x {frame_height} frame"
            )
        return [x + (width - 1) / 2, y + (height - 1) / 2, width, height]

    def locate(
        self, chunk: list[Frame], start_index: int
    ) -> dict[int, tuple[list[float], FloatArray]]:
        """Return the box and the crop's view transform, by index in `chunk`, of each mouth."""
        images = [frame.image for frame in chunk]
        crop = self._crop
        boxes = {}
        if self.detector:
            for index, landmarks in sorted(self.detector(images).items()):
                pose = self._estimate_pose(landmarks)
                tilt = math.degrees(math.atan2(pose[1, 0], pose[0, 0]))
                boxes[index] = [*pose[:2, 2].tolist(), crop.span * compute_scale(pose), tilt]
        elif self._track_file:
            for index, frame in enumerate(chunk):
                if box := self._track_file.get_box(start_index + index, frame.time):
                    boxes[index] = box
            height, width = images[0].shape[:2]
            for x, y, *_ in boxes.values():
                if not (0 <= x < width and 0 <= y < height):
                    raise HtkavError(
                        f"{self._locator}: x={x:g}, y={y:g} is outside the {width} x {height} frame"
                    )
        elif fixed_box := self._fixed_box or self._find_fixed_box(images):
            self._fixed_box = fixed_box
            x, y, box_width, box_height = fixed_box
            transform = (
                create_similarity((x, y), 1, 0, (1, 1))
                @ np.diag([box_width / crop.width, box_height / crop.height, 1])
                @ create_similarity((0, 0), 1, 0, crop.size)
            )
            return dict.fromkeys(range(len(chunk)), ([x, y, box_width, 0], transform))
        return {
            index: (box, crop.get_transform(get_pose(box, crop))) for index, box in boxes.items()
        }


def track_frames(
    frames: Iterable[Frame],
    *,
    locator: str = DEFAULT_MOUTH_LOCATOR,
    crop: Crop = Crop(),
    colour: bool = False,
) -> MouthTrack:
    """Locate and crop the mouth in each frame.

    Args:
        frames: Frames in time order. They must be RGB if `colour` is true, or if the locator is in
            `COLOUR_LOCATORS`.
        locator: A locator in the form that `resolve_locator` returns.
        crop: Geometry of the crops.
        colour: Whether the crops are RGB rather than greyscale.

    Raises:
        HtkavError: No frame contains a face.
    """
    mouth_locator = _MouthLocator(locator, crop)
    pixels = bytearray()
    frame_times: list[float] = []
    face_indices = []
    face_boxes = []
    for chunk in _split_into_chunks(frames):
        start_index = len(frame_times)
        for index, (box, transform) in mouth_locator.locate(chunk, start_index).items():
            image = warp_image(chunk[index].image, transform, crop.size)
            pixels += (image if colour else convert_to_grey(image)).data
            face_indices.append(start_index + index)
            face_boxes.append(box)
        frame_times += [frame.time for frame in chunk]
    if not face_indices:
        raise HtkavError(
            "no face is detected and verified in any frame "
            "(if the video shows only the mouth, use --mouth none)"
        )
    times = np.array(frame_times)
    has_face = np.isin(np.arange(len(times)), face_indices)
    boxes = np.column_stack(
        [np.interp(times, times[has_face], column) for column in np.transpose(face_boxes)]
    )
    crop_shape = (crop.height, crop.width, 3) if colour else (crop.height, crop.width)
    crops = np.frombuffer(pixels, np.uint8).reshape(len(face_indices), *crop_shape)
    warning = mouth_locator.detector.warning if mouth_locator.detector else ""
    return MouthTrack(times, has_face, boxes, crops, warning)


def track_file(
    path: Path,
    *,
    locator: str = DEFAULT_MOUTH_LOCATOR,
    crop: Crop = Crop(),
    colour: bool = False,
    fps: float = 25,
) -> MouthTrack:
    """Run `track_frames` on a video file, or on a directory of images at `fps` frames a second."""
    needs_colour = colour or locator.partition(":")[0] in COLOUR_LOCATORS
    frames = load_frames(path, fps, colour=needs_colour)
    return track_frames(frames, locator=locator, crop=crop, colour=colour)
