"""Mouth locators by name."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.media.container import Image
from htkav.mouth.face_model import SHIPPED_MODEL_PATH, read_face_model
from htkav.mouth.locators import motion
from htkav.mouth.locators.appearance import AppearanceDetector
from htkav.mouth.locators.detectors import DEFAULT_SCORE
from htkav.mouth.locators.face import detect_faces, locate_landmarks
from htkav.mouth.locators.landmark import detect_verified_faces, locate_verified_landmarks
from htkav.mouth.locators.tracker import FaceTracker, locate_in_mean_view
from htkav.mouth.locators.yunet import YuNet, download_weights

_SALIENCY_FUNCTIONS: dict[str, motion.SaliencyFunction] = {
    "motion": motion.accumulate_differences,
    "mouth-map": motion.compute_mouth_map,
    "motion-tss": partial(motion.accumulate_block_motion, method="tss"),
    "motion-arps": partial(motion.accumulate_block_motion, method="arps"),
}
DETECTOR_NAMES = ("landmark", "cascade", "yunet", "appearance", *_SALIENCY_FUNCTIONS)
COLOUR_LOCATORS = ("appearance", "mouth-map")  # These require RGB frames.
FIXED_BOX_PATTERN = re.compile(r"fixed:(\d+),(\d+),([1-9]\d*),([1-9]\d*)")


class LandmarkDetector(Protocol):
    """Detects landmarks in one recording. It is called once for each chunk of frames."""

    warning: str

    def __call__(self, images: Sequence[Image]) -> dict[int, FloatArray]:
        """Return the (3, 2) landmarks, by index in `images`, of each frame with a face."""


def create_detector(locator: str) -> LandmarkDetector:
    """Create a detector for one recording. `locator` is NAME[:FILE], from `DETECTOR_NAMES`."""
    name, _, filename = locator.partition(":")
    if name == "landmark":
        return FaceTracker(detect_verified_faces, locate_verified_landmarks, mask_eyes=True)
    if name == "yunet":
        network = YuNet(Path(filename) if filename else download_weights())
        return FaceTracker(
            network.detect_faces, partial(locate_in_mean_view, network.locate_landmarks)
        )
    if name == "appearance":
        model = read_face_model(Path(filename) if filename else SHIPPED_MODEL_PATH)
        detectors = {part: by_score[DEFAULT_SCORE] for part, by_score in model.detectors.items()}
        return AppearanceDetector(detectors | {"skin": model.skin}, model.threshold)
    if name in _SALIENCY_FUNCTIONS:
        return motion.MotionDetector(_SALIENCY_FUNCTIONS[name])
    return FaceTracker(detect_faces, partial(locate_in_mean_view, locate_landmarks))


def resolve_locator(locator: str) -> str:
    """Validate `locator` and make any path in it absolute. A track path becomes `track:PATH`."""
    name, _, filename = locator.partition(":")
    if name in ("yunet", "appearance"):
        locator = f"{name}:{Path(filename).absolute()}" if filename else name
        create_detector(locator)
        return locator
    if locator in (*DETECTOR_NAMES, "fixed", "none") or FIXED_BOX_PATTERN.fullmatch(locator):
        return locator
    if (path := Path(locator.removeprefix("track:"))).exists():
        return f"track:{path.absolute()}"
    raise HtkavError(
        f'unknown mouth locator "{locator}": expected {", ".join(DETECTOR_NAMES)}, fixed, '
        "fixed:X,Y,WIDTH,HEIGHT, none, or the path of tracks written by htkav mouth"
    )
