"""Face and landmark detection with YuNet, a small network by Shiqi Yu and others (MIT)."""

import hashlib
import os
import threading
from pathlib import Path
lazy from http.client import HTTPException
lazy from urllib.request import urlopen

import cv2
import numpy as np

from htkav.errors import DependencyError, HtkavError
from htkav.formats.models import FloatArray
from htkav.media.container import Image
from htkav.mouth.geometry import (
    create_similarity,
    get_landmarks,
    transform_points,
    warp_image,
)
from htkav.mouth.locators.face import CANONICAL_POSE, estimate_face_view
from htkav.utils.files import get_cache_directory, read_bytes, write_file

_WEIGHTS_FILENAME = "face_detection_yunet_2023mar.onnx"
_WEIGHTS_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
_DOWNLOAD_TIMEOUT_SECONDS = 30
_MAX_DOWNLOAD_BYTES = 1 << 22
_SEARCH_RESOLUTION = 160  # Pixels on the shorter side of the network's input.
_EXHAUSTIVE_SEARCH_RESOLUTION = 480
_MIN_SCORE = 0.8

_thread_state = threading.local()


def download_weights() -> Path:
    """Return the path of the cached weights, downloading them if they are missing or corrupt.

    The source is the Hugging Face hub, or `HF_ENDPOINT` if that is set.
    """
    path = get_cache_directory() / _WEIGHTS_FILENAME
    if path.is_file() and hashlib.sha256(read_bytes(path)).hexdigest() == _WEIGHTS_SHA256:
        return path
    endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    url = f"{endpoint}/opencv/face_detection_yunet/resolve/main/{_WEIGHTS_FILENAME}"
    hint = "use --mouth yunet:FILE"
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise DependencyError(f"{path}: is not downloaded, because HF_HUB_OFFLINE is set; {hint}")
    try:
        with urlopen(url, timeout=_DOWNLOAD_TIMEOUT_SECONDS) as response:
            content = response.read(_MAX_DOWNLOAD_BYTES)
    except (OSError, ValueError, HTTPException) as error:
        raise DependencyError(f"{url}: cannot be downloaded ({error!r}); {hint}") from None
    if (checksum := hashlib.sha256(content).hexdigest()) != _WEIGHTS_SHA256:
        raise DependencyError(
            f"{url}: the SHA-256 checksum is {checksum}, but {_WEIGHTS_SHA256} is expected; {hint}"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, content)
    return path


class YuNet:
    """Provides the two functions that `FaceTracker` requires. Each thread loads its own network."""

    def __init__(self, weights_path: Path) -> None:
        if getattr(_thread_state, "weights_path", None) != weights_path:
            weights = np.frombuffer(read_bytes(weights_path), np.uint8)
            empty_config = np.zeros(0, np.uint8)
            cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
            try:
                _thread_state.network = cv2.FaceDetectorYN.create(
                    "onnx", weights, empty_config, (32, 32), _MIN_SCORE
                )
            except cv2.error:
                raise HtkavError(f"{weights_path}: does not contain YuNet's weights") from None
            _thread_state.weights_path = weights_path

    def _run_network(self, image: Image) -> list[FloatArray]:
        """Return the (3, 2) landmarks of each face, by decreasing width times score."""
        _thread_state.network.setInputSize(image.shape[::-1])
        faces = _thread_state.network.detect(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR))[1]
        if faces is None:
            return []
        landmarks = []
        for face in sorted(faces, key=lambda face: -face[2] * face[-1]):
            points = face[4:14].reshape(5, 2).astype(float)  # Eyes, nose, and mouth corners.
            landmarks.append(np.array([points[0], points[1], points[3:].mean(axis=0)]))
        return landmarks

    def detect_faces(self, image: Image, *, exhaustive: bool) -> list[FloatArray]:
        """Return the view transform of each face in a greyscale image, the best detection first."""
        height, width = image.shape
        resolution = _EXHAUSTIVE_SEARCH_RESOLUTION if exhaustive else _SEARCH_RESOLUTION
        scale = min(height, width) / resolution
        size = round(width / scale), round(height / scale)
        transform = create_similarity(((width - 1) / 2, (height - 1) / 2), scale, 0, size)
        return [
            estimate_face_view(transform_points(transform, landmarks))
            for landmarks in self._run_network(warp_image(image, transform, size))
        ]

    def locate_landmarks(self, face_view: Image) -> FloatArray:
        """Return the (3, 2) landmarks in a face view, or the mean face's if detection fails."""
        detections = self._run_network(face_view)
        return detections[0] if detections else get_landmarks(CANONICAL_POSE)
