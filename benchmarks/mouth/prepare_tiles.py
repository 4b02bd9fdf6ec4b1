"""Cuts the training images of the `landmark` locator's networks, and stores them as JPEG.

Usage: python benchmarks/mouth/prepare_tiles.py OUTPUT.npz PORTRAITS.csv FRAMES.csv...

Only the odd rows of PORTRAITS.csv are used. FRAMES.csv is an output of label_frames.py. A face tile
has its landmarks at `TILE_LANDMARKS`. A background tile has a part of a face, or random shapes.
"""

import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
from augmentation import FACE_LANDMARKS, TILE_EYE_DISTANCE, TILE_SIZE

from htkav.formats.tables import read_table
from htkav.media.container import Image, read_video
from htkav.mouth.geometry import create_similarity, warp_image
from htkav.mouth.labelled import read_labelled_faces
from htkav.synthetic.face import MOUTH_CENTRE, FaceRenderer, Pose

SIZE = (TILE_SIZE, TILE_SIZE)
TILE_LANDMARKS = np.array(FACE_LANDMARKS) * TILE_EYE_DISTANCE + (TILE_SIZE - 1) / 2
DRAWN_LANDMARKS = np.array([[97, 114, 1], [159, 114, 1], [*MOUTH_CENTRE, 1]])  # In canvas pixels.
DRAWN_FACE_COUNT = 120
DRAWN_SPEAKER_COUNT = 3  # The drawn faces are sampled as often as this many people.
SHAPE_TILE_COUNT = 500

type Face = tuple[str, Image, np.ndarray]  # The speaker, the image and its (3, 2) landmarks.


def read_portraits(table_path: Path) -> Iterator[Face]:
    """Yield the faces in the odd rows of a table."""
    for face in read_labelled_faces(table_path)[::2]:
        yield face.path.name, face.read_image(), face.landmarks


def read_frames(table_path: Path) -> Iterator[Face]:
    """Yield the labelled frames, with the rest position in place of the mouth."""
    rows = read_table(table_path, ("rest_x", "rest_y"))
    pairs = zip(read_labelled_faces(table_path), rows, strict=True)
    for path, clip_pairs in groupby(pairs, lambda pair: pair[0].path):
        frames = list(read_video(path, colour=True))
        for face, row in clip_pairs:
            rest = row.get_number("rest_x"), row.get_number("rest_y")
            yield face.speaker, frames[face.frame].image, np.vstack([face.landmarks[:2], rest])


def draw_faces(rng: np.random.Generator) -> Iterator[Face]:
    """Yield faces like those of the demo corpus."""
    pose = Pose(96, 80, 0.6, 0)
    for index in range(DRAWN_FACE_COUNT):
        image = FaceRenderer(rng).render_frame(*rng.random(3), pose)
        landmarks = DRAWN_LANDMARKS @ pose.compute_transform().T
        yield f"drawn{index % DRAWN_SPEAKER_COUNT}", np.dstack([image] * 3), landmarks


def cut_face_tile(image: Image, landmarks: np.ndarray) -> Image:
    """Return the tile in which `landmarks` lie at `TILE_LANDMARKS`."""
    affine = cv2.getAffineTransform(TILE_LANDMARKS.astype("f4"), landmarks.astype("f4"))
    return warp_image(image, np.vstack([affine, [0, 0, 1]]), SIZE)


def cut_background_tile(image: Image, landmarks: np.ndarray, rng: np.random.Generator) -> Image:
    """Return a random region that is too small to contain the face."""
    eye_distance = np.linalg.norm(landmarks[1] - landmarks[0])
    centre = rng.normal(rng.choice(landmarks), eye_distance * rng.choice([0.3, 1.5]))
    scale = eye_distance * rng.uniform(0.9, 2.2) / TILE_SIZE
    centre = centre.clip(0, image.shape[1::-1])
    return warp_image(image, create_similarity(tuple(centre), scale, 0, SIZE), SIZE)


def draw_shape_tile(rng: np.random.Generator) -> Image:
    """Return overlapping shapes with the size distribution of the dead leaves model."""
    tile = np.full((*SIZE, 3), rng.integers(256), np.uint8)
    for _ in range(int(np.exp(rng.uniform(3, 7)))):
        colour = (rng.uniform(0, 255) + rng.normal(0, 15, 3)).tolist()
        radius = min(4 / rng.uniform(0.03, 1), 80)
        x, y = rng.integers(TILE_SIZE, size=2).tolist()
        end = (np.array([x, y]) + rng.normal(0, 2 * radius, 2)).astype(int).tolist()
        match rng.integers(5):
            case 0:
                cv2.rectangle(tile, (x, y), end, colour, -1)
            case 1:
                cv2.line(tile, (x, y), end, colour, int(rng.integers(1, 5)), cv2.LINE_AA)
            case _:
                axes = int(radius), int(radius * rng.uniform(0.2, 1))
                cv2.ellipse(tile, (x, y), axes, rng.uniform(0, 180), 0, 360, colour, -1)
    return cv2.GaussianBlur(tile, (0, 0), np.exp(rng.uniform(-0.7, 1.3)))


def main() -> None:
    output_path, portrait_table, *frame_tables = map(Path, sys.argv[1:])
    rng = np.random.default_rng(0)
    speakers = []
    face_tiles = []
    background_tiles = [draw_shape_tile(rng) for _ in range(SHAPE_TILE_COUNT)]
    for faces in (read_portraits(portrait_table), *map(read_frames, frame_tables), draw_faces(rng)):
        for speaker, image, landmarks in faces:
            speakers.append(speaker)
            face_tiles.append(cut_face_tile(image, landmarks))
            background_tiles.append(cut_background_tile(image, landmarks, rng))
    options = [cv2.IMWRITE_JPEG_QUALITY, 92]
    files = [cv2.imencode(".jpg", tile, options)[1] for tile in face_tiles + background_tiles]
    sizes = [len(file) for file in files]
    np.savez(output_path, speakers=speakers, jpeg=np.concatenate(files), sizes=sizes)


if __name__ == "__main__":
    main()
