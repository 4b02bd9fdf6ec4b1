"""Lucey's locator (chapters 4 and 5): skin segmentation, multiscale eye search, mouth search."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.media.container import Image
from htkav.mouth.geometry import (
    EYE_DISTANCE,
    convert_to_grey,
    create_similarity,
    estimate_pose,
    interpolate_landmarks,
    transform_points,
    warp_image,
)
from htkav.mouth.locators.detectors import Detector
from htkav.visual.vectors import normalise_images

EYE_DISTANCE_PIXELS = 20  # At the resolution of the patches.
PATCH_SIZES = {"eye": (16, 14), "mouth": (24, 16)}

_SKIN_MASK_SIZE = 96  # Pixels on the shorter side.
_MIN_SKIN_AREA = 100  # Pixels of the skin mask.
_EYE_DISTANCE_RATIOS = 0.55 / 1.1 ** np.arange(10)  # Relative to the width of the skin region.
_CANDIDATE_COUNT = 60
_SEARCH_INTERVAL = 5  # Frames.
_MEDIAN_WINDOW = 5  # Detections.


def compute_chromaticity(pixels: Image | FloatArray) -> Features:
    """Return the (N, 2) normalised red and green values of RGB `pixels` (..., 3), by (4.4)."""
    rgb = pixels.reshape(-1, 3).astype(np.float32) + 1
    return rgb[:, :2] / (rgb @ np.ones((3, 1), np.float32))


def segment_skin(image: Image, skin_detector: Detector) -> tuple[Image, float] | None:
    """Find the largest skin region in an RGB image.

    Returns:
        The region's downsampled mask and the downsampling factor, or None if there is no region.
    """
    scale = min(image.shape[:2]) / _SKIN_MASK_SIZE
    reduced = cv2.resize(image, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA)
    scores = skin_detector.score(compute_chromaticity(np.asarray(reduced, np.uint8)))
    mask = (scores > 0).reshape(reduced.shape[:2])
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    closed = cv2.morphologyEx(opened, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    label_count, labels, statistics, _ = cv2.connectedComponentsWithStats(closed)
    if label_count < 2:
        return None
    areas = statistics[:, cv2.CC_STAT_AREA]
    largest_label = 1 + areas[1:].argmax()
    if areas[largest_label] < _MIN_SKIN_AREA:
        return None
    return (labels == largest_label).astype(np.uint8), scale


def _find_candidates(
    image: Image, transform: FloatArray, size: tuple[int, int], part: str, detector: Detector
) -> tuple[FloatArray, FloatArray]:
    """Score the patch at each pixel of a view. Return the top scores and their image positions."""
    width, height = PATCH_SIZES[part]
    padded_transform = transform @ [[1, 0, (1 - width) / 2], [0, 1, (1 - height) / 2], [0, 0, 1]]
    padded_size = size[0] + width - 1, size[1] + height - 1
    region = warp_image(image, padded_transform, padded_size).astype(np.float32)
    patches = sliding_window_view(region, (height, width)).reshape(-1, height, width)
    scores = detector.score(normalise_images(patches))
    top_indices = np.argsort(-scores)[:_CANDIDATE_COUNT]
    positions = np.column_stack([top_indices % size[0], top_indices // size[0]]).astype(float)
    return scores[top_indices], transform_points(transform, positions)


class AppearanceDetector:
    """Detects landmarks in RGB frames by their appearance.

    Args:
        detectors: The detectors "skin", "eye" and "mouth".
        threshold: Minimum score of a pair of eyes.
    """

    warning = ""

    def __init__(self, detectors: Mapping[str, Detector], threshold: float) -> None:
        self._detectors = detectors
        self._threshold = threshold

    def _find_eyes(
        self, image: Image, box: FloatArray, eye_distance: float
    ) -> tuple[float, FloatArray]:
        """Return the score and positions of the best pair in `box` (x, y, width, height)."""
        scale = eye_distance / EYE_DISTANCE_PIXELS
        size = max(round(box[2] / scale), 1), max(round(box[3] / scale), 1)
        transform = create_similarity(tuple(box[:2] + box[2:] / 2), scale, 0, size)
        scores, positions = _find_candidates(image, transform, size, "eye", self._detectors["eye"])
        dx, dy = np.moveaxis(positions[None] - positions[:, None], 2, 0) / eye_distance
        is_valid_pair = (abs(np.hypot(dx, dy) - 1) < 0.15) & (abs(dy) < 0.35 * dx)
        pair_scores = np.where(is_valid_pair, (scores[None] + scores[:, None]) / 2, -np.inf)
        best_pair = divmod(int(pair_scores.argmax()), len(positions))
        return pair_scores.max(), positions[list(best_pair)]

    def _find_landmarks(
        self, image: Image, previous_landmarks: FloatArray | None
    ) -> FloatArray | None:
        """Search near `previous_landmarks` and, if that fails, in the top of the skin region."""
        grey_image = convert_to_grey(image)
        score = -np.inf
        eyes = np.zeros((2, 2))
        if previous_landmarks is not None:
            eye_distance = float(np.linalg.norm(previous_landmarks[1] - previous_landmarks[0]))
            extent = np.array([1.6, 0.8]) * eye_distance
            box = np.append(previous_landmarks[:2].mean(axis=0) - extent / 2, extent)
            score, eyes = self._find_eyes(grey_image, box, eye_distance)
        if score < self._threshold and (skin := segment_skin(image, self._detectors["skin"])):
            mask, scale = skin
            x, y, width, height = scale * np.array(cv2.boundingRect(mask))
            row_widths = mask.sum(axis=1)
            face_width = scale * np.percentile(row_widths[row_widths > 0], 75)
            box = np.array([x, y, min(width, 3 * face_width), min(0.7 * height, 2 * face_width)])
            candidates = (
                self._find_eyes(grey_image, box, face_width * ratio)
                for ratio in _EYE_DISTANCE_RATIOS
            )
            score, eyes = max(candidates, key=lambda candidate: candidate[0])
        if score < self._threshold:
            return None
        size = EYE_DISTANCE_PIXELS * 4 // 5, EYE_DISTANCE_PIXELS * 4 // 5
        eye_midpoint_pose = estimate_pose(np.vstack([eyes, eyes.mean(axis=0)]))
        transform = eye_midpoint_pose @ create_similarity(
            (0, 1.1 * EYE_DISTANCE), EYE_DISTANCE / EYE_DISTANCE_PIXELS, 0, size
        )
        _, mouths = _find_candidates(grey_image, transform, size, "mouth", self._detectors["mouth"])
        return np.vstack([eyes, mouths[0]])

    def __call__(self, images: Sequence[Image]) -> dict[int, FloatArray]:
        """Return the (3, 2) landmarks, by frame index, of each frame near a detection."""
        detections: dict[int, FloatArray] = {}
        previous_landmarks = None
        failure_count = 0
        for index in range(0, len(images), _SEARCH_INTERVAL):
            if failure_count > 2 and index % _SEARCH_INTERVAL**2:
                continue
            if (landmarks := self._find_landmarks(images[index], previous_landmarks)) is None:
                failure_count += 1
            else:
                detections[index] = previous_landmarks = landmarks
                failure_count = 0
        if not detections:
            return {}
        trajectory = np.array(list(detections.values())).reshape(-1, 6)
        padded = np.pad(trajectory, ((_MEDIAN_WINDOW // 2,) * 2, (0, 0)), mode="reflect")
        smoothed = np.median(sliding_window_view(padded, _MEDIAN_WINDOW, axis=0), axis=2)
        return interpolate_landmarks(
            np.array(list(detections), float), smoothed, len(images), max_distance=_SEARCH_INTERVAL
        )
