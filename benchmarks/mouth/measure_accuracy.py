"""Measures a locator's accuracy, steadiness and CPU time on altered copies of labelled clips.

Usage: python benchmarks/mouth/measure_accuracy.py LOCATOR TABLE [CONDITION...]

Set OPENBLAS_NUM_THREADS=1. CPU times exclude video decoding.

TABLE is a table of `htkav locator evaluate`. A clip is correct if the mouth is within 0.25 eye
distances of its label in every labelled frame. It is silently wrong if a located mouth is further
away and the track has no warning. Jitter is the median over clips of the root mean square second
difference of the mouth's position. Errors and jitter are in eye distances.
"""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from htkav.errors import HtkavError
from htkav.media.container import Frame, Image
from htkav.media.recordings import load_frames
from htkav.mouth.geometry import EYE_DISTANCE, compute_eye_distance
from htkav.mouth.labelled import read_labelled_faces
from htkav.mouth.track import track_frames
from htkav.report.text_tables import format_table

MAX_ERROR = 0.25
FOREHEAD_OFFSET = 0.25  # From the higher eye up to the cut or the cover, in eye distances.
OUTCOMES = ("correct", "error", "warning", "silently wrong")

type Clip = tuple[list[Image], np.ndarray]  # Frames, and landmarks of shape (label_count, 3, 2).


def compute_forehead_row(landmarks: np.ndarray) -> int:
    """Return the row at about the height of the eyebrows."""
    offset = FOREHEAD_OFFSET * compute_eye_distance(landmarks[0])
    return max(round(landmarks[:, :2, 1].min() - offset), 0)


def cut_forehead(images: list[Image], landmarks: np.ndarray) -> Clip:
    """Remove the rows above the eyebrows."""
    row = compute_forehead_row(landmarks)
    return [image[row:] for image in images], landmarks - [0, row]


def cover_forehead(images: list[Image], landmarks: np.ndarray) -> Clip:
    """Paint the rows above the eyebrows dark grey."""
    images = [image.copy() for image in images]
    for image in images:
        image[: compute_forehead_row(landmarks)] = 30
    return images, landmarks


def resize_face(face_width: int, images: list[Image], landmarks: np.ndarray) -> Clip:
    """Scale the frames until the face is `face_width` pixels wide."""
    scale = face_width * EYE_DISTANCE / compute_eye_distance(landmarks[0])
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    images = [cv2.resize(image, None, fx=scale, fy=scale, interpolation=method) for image in images]
    return images, (landmarks + 0.5) * scale - 0.5


def embed_small_face(images: list[Image], landmarks: np.ndarray) -> Clip:
    """Put a face of 100 pixels in a grey frame of 1280 x 720."""
    images, landmarks = resize_face(100, images, landmarks)
    height, width = images[0].shape
    padding = (100, 620 - height), (300, 980 - width)
    frames = [np.pad(image, padding, constant_values=110) for image in images]
    return frames, landmarks + np.array([300, 100])


CONDITIONS: dict[str, Callable[[list[Image], np.ndarray], Clip]] = {
    "original": lambda images, landmarks: (images, landmarks),
    "cut": cut_forehead,
    "covered": cover_forehead,
    "100": partial(resize_face, 100),
    "100-in-720p": embed_small_face,
    "1000": partial(resize_face, 1000),
}


@dataclass
class Measurements:
    """The results of one condition."""

    outcomes: Counter[str] = field(default_factory=Counter)
    errors: list[float] = field(default_factory=list)
    jitters: list[float] = field(default_factory=list)
    cpu_seconds: float = 0

    def add_clip(self, locator: str, clip: Clip, frame_indexes: list[int]) -> str:
        """Track a clip, and return its outcome."""
        images, landmarks = clip
        frames = [Frame(index / 25, image) for index, image in enumerate(images)]
        start_time = time.process_time()
        try:
            track = track_frames(frames, locator=locator)
        except HtkavError:
            self.errors += [np.inf] * len(landmarks)
            return "error"
        finally:
            self.cpu_seconds += time.process_time() - start_time
        mouths = track.boxes[:, :2]
        eye_distance = compute_eye_distance(landmarks[0])
        errors = np.linalg.norm(mouths[frame_indexes] - landmarks[:, 2], axis=1) / eye_distance
        self.errors += np.where(track.has_face[frame_indexes], errors, np.inf).tolist()
        if len(mouths) > 2:
            accelerations = np.diff(mouths, 2, axis=0) / eye_distance
            self.jitters.append(np.sqrt((accelerations**2).sum(axis=1).mean()))
        if errors.max() < MAX_ERROR and track.has_face[frame_indexes].all():
            return "correct"
        return "warning" if track.list_warnings() else "silently wrong"

    def format_cells(self) -> list[str]:
        """Return the cells of a table row."""
        return [
            *(str(self.outcomes[outcome]) for outcome in OUTCOMES),
            f"{100 * np.mean(np.less(self.errors, MAX_ERROR)):.1f}",
            f"{np.median(self.errors):.3f}",
            f"{np.median(self.jitters):.4f}" if self.jitters else "",
            f"{1000 * self.cpu_seconds / self.outcomes.total():.0f}",
        ]


def main() -> None:
    locator, table_path, *conditions = sys.argv[1:]
    cv2.setNumThreads(1)
    results: dict[str, Measurements] = defaultdict(Measurements)
    for path, group in groupby(read_labelled_faces(Path(table_path)), lambda face: face.path):
        faces = list(group)
        images = [frame.image for frame in load_frames(path, 25)]
        landmarks = np.array([face.landmarks for face in faces])
        for name in conditions or CONDITIONS:
            clip = CONDITIONS[name](images, landmarks)
            outcome = results[name].add_clip(locator, clip, [face.frame for face in faces])
            results[name].outcomes[outcome] += 1
            if outcome != "correct":
                print(f"{path.name}, {name}: {outcome}", file=sys.stderr)
    header = ["condition", *OUTCOMES, "mouths found %", "median error", "jitter", "CPU ms per clip"]
    print(format_table([header, *([name, *row.format_cells()] for name, row in results.items())]))


if __name__ == "__main__":
    main()
