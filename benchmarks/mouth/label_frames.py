"""Labels video frames with MediaPipe's face mesh, in the table format of `htkav locator`.

Usage: python benchmarks/mouth/label_frames.py OUTPUT.csv FRAME_STEP VIDEO...

It runs on Python 3.12 with mediapipe==0.10.21, whose wheel contains the model. The speaker is the
first `sN` in a video's name, or else its directory. `mouth` is the midpoint of the lip corners.
`rest` is the speaker's median mouth position relative to the skull, which speech does not move.
"""

import csv
import re
import sys
from collections.abc import Iterator
from itertools import count, groupby
from pathlib import Path

import cv2
import mediapipe
import numpy as np

# Indexes in the mesh.
CORNERS = [[33, 133], [362, 263], [61, 291]]  # Of each eye, and of the mouth.
RIGID_POINTS = [33, 133, 362, 263, 168, 6, 197, 195, 5, 4, 127, 356, 234, 454, 116, 345]
POINT_NAMES = ("left_eye", "right_eye", "mouth", "rest")
PADDING = 0.25  # In frame heights. The face detector misses a face that fills the frame.


def get_speaker(path: Path) -> str:
    """Return the speaker ID of a Lombard GRID or GRID video."""
    match = re.match(r"s\d+(?=_)", path.name)
    return match[0] if match else path.parent.name


def fit_meshes(path: Path, frame_step: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the frame index and the (point_count, 3) mesh, in pixels, every `frame_step` frames."""
    capture = cv2.VideoCapture(str(path))
    with mediapipe.solutions.face_mesh.FaceMesh(refine_landmarks=True) as model:
        for frame_index in count():
            has_frame, image = capture.read()
            if not has_frame:
                return
            if frame_index % frame_step:
                continue
            padding = round(PADDING * len(image))
            image = cv2.copyMakeBorder(image[..., ::-1], *[padding] * 4, cv2.BORDER_CONSTANT)
            model.process(image)  # The second pass starts from the mesh of the first.
            if faces := model.process(image).multi_face_landmarks:
                height, width = image.shape[:2]
                mesh = np.array([[point.x, point.y, point.z] for point in faces[0].landmark])
                yield frame_index, mesh * [width, height, width] - padding - 0.5


def estimate_similarity(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the (4, 4) least-squares similarity transform between two sets of 3-D points."""
    transform, scale = cv2.estimateAffine3D(source, target, force_rotation=True)
    transform[:, :3] *= scale
    return np.vstack([transform, [0, 0, 0, 1]])


def compute_rest_positions(meshes: np.ndarray) -> np.ndarray:
    """Return the (frame_count, 2) projections of one speaker's median mouth position."""
    poses = np.array(
        [estimate_similarity(meshes[0, RIGID_POINTS], mesh[RIGID_POINTS]) for mesh in meshes]
    )
    mouths = np.pad(meshes[:, CORNERS[2]].mean(axis=1), ((0, 0), (0, 1)), constant_values=1)
    median_mouth = np.median(np.linalg.solve(poses, mouths[..., None]), axis=0)
    return (poses @ median_mouth)[:, :2, 0]


def main() -> None:
    output_path, frame_step, *videos = sys.argv[1:]
    paths = sorted((Path(video).absolute() for video in videos), key=get_speaker)
    with Path(output_path).open("w", newline="") as file:
        writer = csv.writer(file)
        point_columns = [f"{name}_{axis}" for name in POINT_NAMES for axis in "xy"]
        writer.writerow(["image", "frame", "speaker", *point_columns])
        for speaker, speaker_paths in groupby(paths, get_speaker):
            meshes = {
                (path, frame_index): mesh
                for path in speaker_paths
                for frame_index, mesh in fit_meshes(path, int(frame_step))
            }
            rest_positions = compute_rest_positions(np.array(list(meshes.values())))
            for (key, mesh), rest in zip(meshes.items(), rest_positions, strict=True):
                points = np.vstack([mesh[CORNERS, :2].mean(axis=1), rest])
                writer.writerow([*key, speaker, *points.round(1).ravel()])


if __name__ == "__main__":
    main()
