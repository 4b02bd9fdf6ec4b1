"""Face detection with OpenCV's cascade, and mouth location within a face.

A face view is an image of `VIEW_SIZE` with the cascade's bounding square, `FACE_WIDTH` pixels wide,
at its centre.
"""

import math
import threading

import cv2
import numpy as np
from numpy.typing import NDArray

from htkav.formats.models import FloatArray
from htkav.media.container import Image
from htkav.mouth.geometry import (
    create_similarity,
    estimate_pose,
    get_landmarks,
    invert_transform,
    warp_image,
)
from htkav.mouth.locators.cascade import load_face_cascade

FACE_WIDTH = 96
VIEW_SIZE = (144, 144)
VIEW_CENTRE = (VIEW_SIZE[0] - 1) / 2

# The prior of the mouth's distance below the centre of the square, in face widths.
_MOUTH_OFFSET_MEAN = 0.29
_MOUTH_OFFSET_DEVIATION = 0.07

# The pose of the mean face in a face view.
CANONICAL_POSE = create_similarity(
    (VIEW_CENTRE, VIEW_CENTRE + _MOUTH_OFFSET_MEAN * FACE_WIDTH), FACE_WIDTH, 0, (1, 1)
)

_SEARCH_RESOLUTIONS = (120, 360)  # Pixels on the shorter side. The first detects only large faces.
_SEARCH_ANGLES = (0.0, 0.35, -0.35, 0.7, -0.7)  # Radians.

_thread_state = threading.local()


def estimate_face_view(landmarks: FloatArray) -> FloatArray:
    """Return the (3, 3) view transform of the face with `landmarks`."""
    return estimate_pose(landmarks) @ invert_transform(CANONICAL_POSE)


def _run_cascade(
    image: Image, scale_factor: float, min_width: int, max_width: int = 0
) -> list[FloatArray]:
    """Return (centre x, centre y, width) of each face, by decreasing width times support."""
    if not hasattr(_thread_state, "cascade"):
        _thread_state.cascade = load_face_cascade()
    boxes, neighbour_counts = _thread_state.cascade.detectMultiScale2(
        image, scale_factor, 3, minSize=(min_width, min_width), maxSize=(max_width, max_width)
    )
    detections = sorted(
        zip(boxes, neighbour_counts, strict=True),
        key=lambda detection: -detection[0][2] * min(detection[1], 10),
    )
    return [
        np.array([x + (width - 1) / 2, y + (height - 1) / 2, width])
        for (x, y, width, height), _ in detections
    ]


def detect_faces(image: Image, *, exhaustive: bool = True) -> list[FloatArray]:
    """Detect faces with the cascade.

    Args:
        image: Greyscale image of shape (height, width).
        exhaustive: Whether to search for small or rotated faces if there is no large upright one.

    Returns:
        The (3, 3) transform from each face's view to `image`, with the best detection first.
    """
    height, width = image.shape
    centre = (width - 1) / 2, (height - 1) / 2
    searches = [(size, angle) for angle in _SEARCH_ANGLES for size in _SEARCH_RESOLUTIONS]
    for resolution, angle in searches if exhaustive else searches[:1]:
        scale = min(height, width) / resolution
        size = round(width / scale), round(height / scale)
        transform = create_similarity(centre, scale, angle, size)
        if boxes := _run_cascade(warp_image(image, transform, size), 1.15, 24):
            return [
                transform @ create_similarity((x, y), box_width / FACE_WIDTH, 0, VIEW_SIZE)
                for x, y, box_width in boxes
            ]
    return []


def _normalise_illumination(face_view: Image) -> NDArray[np.float32]:
    """Apply a difference-of-Gaussians filter to the log intensity."""
    log_image = np.log(face_view.astype(np.float32) + 16)
    return np.subtract(
        cv2.GaussianBlur(log_image, (0, 0), 1.2), cv2.GaussianBlur(log_image, (0, 0), 5)
    )


def _find_peak(values: FloatArray) -> float:
    """Return the fractional index of the maximum, by parabolic interpolation."""
    index = int(np.argmax(values))
    if not 0 < index < len(values) - 1:
        return index
    left, peak, right = values[index - 1 : index + 2]
    return index + 0.5 * (right - left) / max(2 * peak - left - right, 1e-12)


def _estimate_upright_transform(face_view: Image) -> FloatArray:
    """Return the view transform that maximises the face's correlation with its mirror image."""
    filtered = _normalise_illumination(face_view)
    angles = np.linspace(-0.4, 0.4, 17)
    rows = slice(round(VIEW_CENTRE - 0.25 * FACE_WIDTH), round(VIEW_CENTRE + 0.42 * FACE_WIDTH))
    half_width = FACE_WIDTH // 3
    columns = slice(VIEW_SIZE[0] // 2 - half_width, VIEW_SIZE[0] // 2 + half_width)

    def compute_symmetry_scores(angle: float) -> FloatArray:
        transform = create_similarity((VIEW_CENTRE, VIEW_CENTRE), 1, angle, VIEW_SIZE)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        rotated = cv2.warpAffine(filtered, transform[:2], VIEW_SIZE, flags=flags)
        search_region = rotated[rows, 20:-20]
        mirrored = rotated[rows, columns][:, ::-1].copy()
        return cv2.matchTemplate(search_region, mirrored, cv2.TM_CCOEFF_NORMED)[0].astype(float)

    angle_index = _find_peak(np.array([compute_symmetry_scores(angle).max() for angle in angles]))
    angle = float(np.interp(angle_index, range(len(angles)), angles))
    scores = compute_symmetry_scores(angle)
    shift = (_find_peak(scores) - (len(scores) - 1) / 2) / 2
    centre = VIEW_CENTRE + shift * math.cos(angle), VIEW_CENTRE + shift * math.sin(angle)
    return create_similarity(centre, 1, angle, VIEW_SIZE)


def _find_lip_row(face_view: Image) -> float:
    """Return the fractional row of the dark line between the lips, in an upright face view."""
    darkness = -_normalise_illumination(face_view)
    centre = VIEW_SIZE[0] // 2
    inner = round(0.08 * FACE_WIDTH)
    outer = round(0.17 * FACE_WIDTH)
    centre_profile = darkness[:, centre - inner : centre + inner].mean(axis=1)
    side_profile = np.hstack(
        [darkness[:, centre - outer : centre - inner], darkness[:, centre + inner : centre + outer]]
    ).mean(axis=1)
    offsets = (np.arange(VIEW_SIZE[1]) - VIEW_CENTRE) / FACE_WIDTH
    prior = np.exp(-0.5 * ((offsets - _MOUTH_OFFSET_MEAN) / _MOUTH_OFFSET_DEVIATION) ** 2)
    return _find_peak((centre_profile + side_profile + 0.02) * prior)


def locate_landmarks(face_view: Image) -> FloatArray:
    """Return the (3, 2) landmarks in a greyscale face view."""
    transform = _estimate_upright_transform(face_view)
    upright_view = warp_image(face_view, transform, VIEW_SIZE)
    if boxes := _run_cascade(upright_view, 1.04, FACE_WIDTH * 3 // 4, FACE_WIDTH * 4 // 3):
        _, y, width = boxes[0]
        transform = transform @ create_similarity(
            (VIEW_CENTRE, y), width / FACE_WIDTH, 0, VIEW_SIZE
        )
    mouth_centre = VIEW_CENTRE, _find_lip_row(warp_image(face_view, transform, VIEW_SIZE))
    return get_landmarks(transform @ create_similarity(mouth_centre, FACE_WIDTH, 0, (1, 1)))
