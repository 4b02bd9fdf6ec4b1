"""Ahmad's locator (chapter 5), which selects the region of greatest motion, and his two baselines.

None of them distinguishes a face from a moving background, so the cascade must first detect a
face. Its bounding square also sets the scale and the search region.
"""

from collections.abc import Callable, Sequence
from itertools import combinations

import cv2
import numpy as np

from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.media.container import Image
from htkav.mouth.geometry import (
    convert_to_grey,
    create_similarity,
    get_landmarks,
    interpolate_landmarks,
    transform_points,
    warp_image,
)
from htkav.mouth.locators.face import FACE_WIDTH, VIEW_CENTRE, VIEW_SIZE, detect_faces
from htkav.visual.blocks import compute_block_motion

_WINDOW_FRAMES = 38  # Frames over which motion is accumulated.
_MIN_REGION_AREA = 12  # Pixels of the face view.
_MAX_REGION_COUNT = 8
_BLOCK_SIZE = 4

# Maps face views (frame_count, height, width[, 3]) to a saliency map (height, width).
SaliencyFunction = Callable[[Image], Features]


def accumulate_differences(face_views: Image) -> Features:
    """Sum the absolute differences between consecutive greyscale frames (5.10, 5.11)."""
    return abs(np.diff(face_views.astype(np.int16), axis=0)).sum(axis=0, dtype=np.float32)


def accumulate_block_motion(face_views: Image, *, method: str) -> Features:
    """Sum the magnitudes of the block motion vectors (5.6), found by the search `method`."""
    vectors = compute_block_motion(face_views[:-1], face_views[1:], size=_BLOCK_SIZE, method=method)
    magnitudes = np.hypot(*vectors).sum(axis=0)
    return magnitudes.repeat(_BLOCK_SIZE, axis=0).repeat(_BLOCK_SIZE, axis=1)


def compute_mouth_map(face_views: Image) -> Features:
    """Return the YCbCr mouth map (5.5.3) of the middle frame of the RGB `face_views`."""
    middle_frame = face_views[len(face_views) // 2]
    _, cr, cb = cv2.split(cv2.cvtColor(middle_frame, cv2.COLOR_RGB2YCrCb).astype("f4"))
    cr_squared = cr**2
    ratio = cr / np.maximum(cb, 1)
    extent = slice(round(VIEW_CENTRE - 0.35 * FACE_WIDTH), round(VIEW_CENTRE + 0.45 * FACE_WIDTH))
    face_region = extent, extent
    eta = 0.95 * cr_squared[face_region].mean() / ratio[face_region].mean()
    mouth_map = np.zeros_like(cr_squared)
    mouth_map[face_region] = (cr_squared * (cr_squared - eta * ratio) ** 2)[face_region]
    return mouth_map


def _find_region_centroids(image: Image, threshold: float) -> FloatArray:
    """Return the centroids of the regions at or above `threshold`, by decreasing area."""
    mask = (image >= threshold).view(np.uint8)
    _, _, statistics, centroids = cv2.connectedComponentsWithStats(mask)
    areas = statistics[:, cv2.CC_STAT_AREA]
    labels = 1 + np.argsort(-areas[1:])
    labels = labels[areas[labels] >= _MIN_REGION_AREA][:_MAX_REGION_COUNT]
    return np.asarray(centroids, float)[labels]


def _is_face_triangle(points: FloatArray) -> bool:
    """Apply the triangle rule to (3, 2) `points`: two eyes, and then a mouth."""
    lengths = np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1)
    are_eyes_level = abs(points[0, 1] - points[1, 1]) < 0.3 * abs(points[0, 0] - points[1, 0])
    return bool(
        are_eyes_level
        and lengths.min() > 0.28 * FACE_WIDTH
        and lengths.max() < min(1.4 * lengths.min(), 0.6 * FACE_WIDTH)
    )


def find_mouth_centre(saliency: Features) -> FloatArray | None:
    """Lower a threshold on a saliency map until three regions form a face triangle.

    Returns:
        The (x, y) of the triangle's lowest region. Without a triangle, as when the speaker does not
        blink, that of the most salient region in the lower face, or None if there is none.
    """
    scaled = (255 * saliency / max(float(saliency.max()), 1e-9)).astype(np.uint8)
    filtered = np.asarray(cv2.medianBlur(scaled, 7), np.uint8)
    if not filtered.any():
        return None
    fallback_centre = None
    for fraction in np.arange(1, 0.29, -0.02):
        centroids = _find_region_centroids(filtered, fraction * filtered.max())
        for triangle in map(np.array, combinations(centroids, 3)):
            triangle = triangle[triangle[:, 1].argsort()]
            if _is_face_triangle(triangle):
                return triangle[2]
        x, y = centroids.T
        candidates = centroids[(y > VIEW_CENTRE) & (abs(x - VIEW_CENTRE) < FACE_WIDTH / 4)]
        if len(candidates) and (fallback_centre is None or fraction > 0.6):
            fallback_centre = candidates[0]
    return fallback_centre


class MotionDetector:
    """Locates the mouth in overlapping windows of frames, in order to track head movement."""

    warning = ""

    def __init__(self, compute_saliency: SaliencyFunction) -> None:
        self._compute_saliency = compute_saliency

    def _find_landmarks(self, window: Sequence[Image]) -> FloatArray | None:
        if not (face_transforms := detect_faces(convert_to_grey(window[len(window) // 2]))):
            return None
        needs_colour = self._compute_saliency is compute_mouth_map
        images = window if needs_colour else map(convert_to_grey, window)
        transform = face_transforms[0]
        face_views = np.array([warp_image(image, transform, VIEW_SIZE) for image in images])
        if (mouth_centre := find_mouth_centre(self._compute_saliency(face_views))) is None:
            return None
        pose = create_similarity(tuple(mouth_centre), FACE_WIDTH, 0, (1, 1))
        return transform_points(transform, get_landmarks(pose))

    def __call__(self, images: Sequence[Image]) -> dict[int, FloatArray]:
        """Return the (3, 2) landmarks, by frame index, of each frame near a detection."""
        detections: dict[float, FloatArray] = {}
        last_start = max(len(images) - _WINDOW_FRAMES, 0)
        window_count = 1 + -(-2 * last_start // _WINDOW_FRAMES)
        for start in np.linspace(0, last_start, window_count).astype(int).tolist():
            window = images[start : start + _WINDOW_FRAMES]
            if (landmarks := self._find_landmarks(window)) is not None:
                detections[start + (len(window) - 1) / 2] = landmarks
        if not detections:
            return {}
        return interpolate_landmarks(
            np.array(list(detections)),
            np.array(list(detections.values())),
            len(images),
            max_distance=_WINDOW_FRAMES,
        )
