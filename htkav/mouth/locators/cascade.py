"""Loading OpenCV's face cascade."""

from importlib.resources import files
from typing import Any

import cv2

from htkav.errors import DependencyError


def load_face_cascade() -> Any:
    """Return a new cascade classifier of frontal faces."""
    path = files("cv2") / "data" / "haarcascade_frontalface_alt2.xml"
    if not (hasattr(cv2, "CascadeClassifier") and path.is_file()):
        raise DependencyError(
            "this build of OpenCV has no face cascade, because another wheel has replaced the "
            "contrib wheel; run: pip uninstall opencv-python opencv-python-headless && "
            "pip install --force-reinstall opencv-contrib-python-headless"
        )
    return cv2.CascadeClassifier(str(path))
