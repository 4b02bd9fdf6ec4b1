"""Faces with labelled landmarks, and the training and test samples drawn from them."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.formats.tables import Row, read_table
from htkav.media.container import Image
from htkav.media.recordings import load_frames
from htkav.mouth.geometry import (
    EYE_DISTANCE,
    compute_eye_distance,
    convert_to_grey,
    create_similarity,
    estimate_pose,
    invert_transform,
    transform_points,
    warp_image,
)
from htkav.mouth.locators.appearance import EYE_DISTANCE_PIXELS, PATCH_SIZES
from htkav.visual.vectors import normalise_images

# The columns of the outer lip contour, clockwise from the left corner.
_OUTER_LIP_POINTS = [f"lip{index}" for index in (0, 1, 2, 3, 4, 5, 6, 21, 20, 19, 18, 17)]
_MIN_BACKGROUND_DISTANCE = 0.17  # From a landmark to a background patch, in eye distances.


class LabelledFace(NamedTuple):
    """A face in an image or a video frame.

    Attributes:
        path: Image or video file.
        frame: Index of the frame in `path`.
        speaker: Speaker ID, or an empty string.
        landmarks: The eyes and the mouth, of shape (3, 2), in pixels.
        lips: Outer lip contour of shape (12, 2), in pixels, or None if it is not labelled.
    """

    path: Path
    frame: int
    speaker: str
    landmarks: FloatArray
    lips: FloatArray | None

    def read_image(self) -> Image:
        """Read the frame as an RGB image."""
        for frame in islice(load_frames(self.path, 25, colour=True), self.frame, None):
            return frame.image
        raise HtkavError(f"{self.path}: has no frame {self.frame}")


def _read_points(row: Row, names: list[str]) -> FloatArray:
    return np.array([[row.get_number(f"{name}_{axis}") for axis in "xy"] for name in names])


def read_labelled_faces(table_path: Path) -> list[LabelledFace]:
    """Read a table with the columns `image`, the eyes, and either `mouth` or `lip0` to `lip21`."""
    faces = []
    for row in read_table(table_path, ("image", "left_eye_x", "right_eye_x")):
        lips = _read_points(row, _OUTER_LIP_POINTS) if row.cells.get("lip0_x") else None
        mouth = _read_points(row, ["mouth"]) if lips is None else lips[[0, 6]].mean(axis=0)
        landmarks = np.vstack([_read_points(row, ["left_eye", "right_eye"]), mouth])
        left_x, right_x = landmarks[:2, 0]
        if left_x >= right_x:
            raise HtkavError(
                f"{row.origin}: left_eye_x={left_x:g} must be less than right_eye_x={right_x:g}; "
                "the left eye is the one on the left of the image"
            )
        path = table_path.parent / row.cells["image"]
        frame_index = int(max(row.get_number("frame", 0), 0))
        faces.append(LabelledFace(path, frame_index, row.cells.get("speaker", ""), landmarks, lips))
    return faces


def sample_patches(
    image: Image,
    landmarks: FloatArray,
    part: str,
    counts: tuple[int, int],
    rng: np.random.Generator,
) -> tuple[Features, Features]:
    """Sample randomly perturbed and mirrored patches of a face part and of its background.

    Args:
        image: Greyscale or RGB image of the face.
        landmarks: The eyes and the mouth, of shape (3, 2), in pixels.
        part: "eye" or "mouth".
        counts: The numbers of target patches and of background patches.
        rng: Source of the perturbations.

    Returns:
        The target and the background patches, each of shape (count, pixel_count), with zero mean
        and unit norm.
    """
    target_count, background_count = counts
    pose = estimate_pose(landmarks)
    grey_image = convert_to_grey(image)
    size = PATCH_SIZES[part]
    upright_landmarks = transform_points(invert_transform(pose), landmarks) / EYE_DISTANCE
    part_centres = upright_landmarks[:2] if part == "eye" else upright_landmarks[2:]

    def extract_patch(centre: FloatArray, scale: float, angle: float) -> Image:
        transform = create_similarity(
            tuple(EYE_DISTANCE * centre), scale * EYE_DISTANCE / EYE_DISTANCE_PIXELS, angle, size
        )
        return warp_image(grey_image, pose @ transform, size)[:, :: rng.choice([1, -1])]

    targets = []
    for index in range(target_count):
        centre = rng.normal(part_centres[index % len(part_centres)], 0.025)
        targets.append(extract_patch(centre, rng.uniform(0.88, 1.14), rng.normal(0, 0.1)))

    max_offset = (1.4, 1.5) if part == "eye" else (0.7, 0.7)
    max_log_scale = 0.7 if part == "eye" else 0.1
    backgrounds: list[Image] = []
    while len(backgrounds) < background_count:
        centre = part_centres.mean(axis=0) + rng.uniform(-1, 1, 2) * max_offset
        if np.linalg.norm(part_centres - centre, axis=1).min() > _MIN_BACKGROUND_DISTANCE:
            scale = np.exp(rng.uniform(-max_log_scale, max_log_scale))
            backgrounds.append(extract_patch(centre, scale, rng.normal(0, 0.1)))
    return (
        normalise_images(np.array(targets, np.float32)),
        normalise_images(np.array(backgrounds, np.float32)),
    )


def split_skin_pixels(image: Image, landmarks: FloatArray) -> tuple[Image, Image]:
    """Return the (N, 3) skin pixels and background pixels, by the boxes of Lucey's Figure 4.5."""
    eye_distance = compute_eye_distance(landmarks)
    x, y = landmarks[:2].mean(axis=0)
    rows, columns = np.indices(image.shape[:2])
    dx = abs(columns - x) / eye_distance
    dy = (rows - y) / eye_distance
    is_skin = (dx < 0.8) & (dy > -0.5) & (dy < 1.4)
    is_background = (dx > 1.5) | (dy < -1.8)
    return image[is_skin], image[is_background]
