"""The shipped models were trained on the odd rows of the portraits, so the even rows test them."""

import cv2
import numpy as np
import pytest
from support import create_file, run_htkav

from htkav.media.container import Frame
from htkav.mouth.geometry import EYE_DISTANCE, compute_eye_distance, convert_to_grey
from htkav.mouth.labelled import read_labelled_faces
from htkav.mouth.track import track_file, track_frames


@pytest.fixture(autouse=True)
def _write_landmark_tables(shared):
    header, *rows = (shared / "corpora/faces/landmarks.csv").read_text().splitlines()
    rows = [f"{shared}/corpora/faces/{row}" for row in rows]
    create_file("train.csv", "\n".join([header, *rows[::2]]))
    create_file("test.csv", "\n".join([header, *rows[1::2]]))


def measure_detection_rates(*options):
    """Return the percentages of eyes and of mouths that are located in `test.csv`."""
    output = run_htkav("locator", "evaluate", "test.csv", *options).out
    total_row = next(line for line in output.splitlines() if " all " in line)
    return list(map(float, total_row.split()[2:4]))


def test_mouth_detection_rates_of_default_locator_and_contour():
    assert measure_detection_rates()[1] >= 99
    assert measure_detection_rates("--contour", "shape")[1] >= 82.3


def test_mouth_detection_rate_of_cascade():
    assert measure_detection_rates("--mouth", "cascade")[1] >= 99


def test_mouth_detection_rate_of_yunet_downloaded_from_hf_endpoint(shared, monkeypatch, tmp_path):
    weights_path = next((shared / "models").glob("*.onnx"))
    hub_path = f"hub/opencv/face_detection_yunet/resolve/main/{weights_path.name}"
    create_file(hub_path, weights_path.read_bytes())
    monkeypatch.setenv("HF_ENDPOINT", (tmp_path / "hub").as_uri())
    assert measure_detection_rates("--mouth", "yunet")[1] >= 99


def test_detection_rates_of_trained_appearance_locator(tmp_path):
    run_htkav("locator", "train", "train.csv", "-o", "model.npz")
    rates = measure_detection_rates("--mouth", "appearance:model.npz", "--det", "det.png")
    assert min(rates) >= 92.3
    assert (tmp_path / "det.png").stat().st_size


@pytest.mark.parametrize("tilt", [-15, 15])
@pytest.mark.parametrize("locator", ["landmark", "cascade"])
def test_locator_finds_mouth_in_rotated_images(tmp_path, tilt, locator):
    rotation = cv2.getRotationMatrix2D((225, 225), tilt, 1)
    for face in read_labelled_faces(tmp_path / "test.csv"):
        image = cv2.warpAffine(
            face.read_image(), rotation, (450, 450), borderMode=cv2.BORDER_REPLICATE
        )
        track = track_frames([Frame(0, image)], locator=locator)
        error = track.boxes[0, :2] - rotation @ [*face.landmarks[2], 1]
        assert np.linalg.norm(error) < 0.25 * np.linalg.norm(face.landmarks[1] - face.landmarks[0])


def alter_portrait(face, condition):
    """Return the altered greyscale image, and the mouth's position and the eye distance in it."""
    image = convert_to_grey(face.read_image())
    eye_distance = compute_eye_distance(face.landmarks)
    brow_row = round(face.landmarks[:2, 1].min() - 0.25 * eye_distance)
    origin = np.zeros(2, int)
    scale = 1
    match condition:
        case "covered":
            image[:brow_row] = 30
        case "cut":
            origin[1] = brow_row
        case "filled":
            origin[:] = face.landmarks[0, 0] - 0.5 * eye_distance, brow_row
            right, bottom = (face.landmarks[2] + eye_distance * np.array([1, 0.5])).astype(int)
            image = image[:bottom, :right]
        case face_width:
            scale = face_width * EYE_DISTANCE / eye_distance
    image = cv2.resize(image[origin[1] :, origin[0] :], None, fx=scale, fy=scale)
    return image, scale * (face.landmarks[2] - origin), scale * eye_distance


@pytest.mark.parametrize("condition", ["covered", "cut", "filled", 100, 1000])
def test_default_locator_finds_mouth_in_altered_images(tmp_path, condition):
    for face in read_labelled_faces(tmp_path / "test.csv")[::3]:
        image, expected_mouth, eye_distance = alter_portrait(face, condition)
        error = track_frames([Frame(0, image)]).boxes[0, :2] - expected_mouth
        assert np.linalg.norm(error) < 0.25 * eye_distance


def test_default_crop_is_as_wide_as_that_of_cascade(tmp_path):
    ratios = [
        track_file(face.path).boxes[0, 2] / track_file(face.path, locator="cascade").boxes[0, 2]
        for face in read_labelled_faces(tmp_path / "test.csv")[::3]
    ]
    assert np.median(ratios) == pytest.approx(1, abs=0.06)
