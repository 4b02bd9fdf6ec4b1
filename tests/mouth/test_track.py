from http.client import IncompleteRead
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import create_file

from htkav.errors import HtkavError
from htkav.media.container import Frame
from htkav.mouth.face_model import load_lip_model
from htkav.mouth.geometry import Crop
from htkav.mouth.lips import compute_lip_features
from htkav.mouth.locators.cascade import load_face_cascade
from htkav.mouth.locators.yunet import download_weights
from htkav.mouth.track import track_frames
from htkav.mouth.track_file import TrackFile, write_track
from htkav.synthetic.corpus import generate_clip
from htkav.synthetic.face import MOUTH_CENTRE, FaceRenderer, Pose
from htkav.visual.kinds import parse_kind


def track_images(images, **options):
    return track_frames((Frame(index / 25, image) for index, image in enumerate(images)), **options)


def compute_mouth_centres(poses):
    return np.array([pose.compute_transform() @ [*MOUTH_CENTRE, 1] for pose in poses])


@pytest.mark.parametrize("speaker", [1, 2, 3])
@pytest.mark.parametrize("locator", ["landmark", "cascade"])
def test_track_follows_head_pose_independently_of_lip_motion(speaker, locator):
    clip = generate_clip(speaker, 0)
    track = track_images(clip.images, locator=locator)
    errors = track.boxes[:, :2] - compute_mouth_centres(clip.poses)
    assert track.has_face.all()
    assert abs(errors).max() < 3
    assert errors.std(axis=0).max() < 0.4


@pytest.mark.parametrize(("scale", "tilt"), [(0.4, 0), (0.6, 25), (0.55, -18)])
def test_crops_are_normalised_for_scale_and_rotation(scale, tilt):
    renderer = FaceRenderer(np.random.default_rng(0))
    reference = track_images([renderer.render_frame(0.3, 0.6, 0, Pose(96, 80, 0.6, 0))])
    transformed = track_images([renderer.render_frame(0.3, 0.6, 0, Pose(96, 80, scale, tilt))])
    assert transformed.boxes[0, 3] == pytest.approx(tilt, abs=3)
    assert transformed.boxes[0, 2] / reference.boxes[0, 2] == pytest.approx(scale / 0.6, rel=0.1)
    assert np.corrcoef(reference.crops.ravel(), transformed.crops.ravel())[0, 1] > 0.85


def test_boxes_of_frames_without_face_are_interpolated():
    clip = generate_clip(1, 1)
    blank_indices = [0, 1, 2, 15, 16, 17]
    for index in blank_indices:
        clip.images[index][:] = 128
    track = track_images(clip.images)
    assert np.flatnonzero(~track.has_face).tolist() == blank_indices
    assert len(track.crops) == len(clip.images) - len(blank_indices)
    assert abs(track.boxes[:, :2] - compute_mouth_centres(clip.poses)).max() < 4


def test_missing_face_raises_error_unless_box_is_fixed():
    images = [np.tile(np.arange(100, dtype=np.uint8), (80, 1))] * 3
    with pytest.raises(HtkavError, match="no face"):
        track_images(images)
    track = track_images(images, locator="fixed:10,5,64,72")
    assert (track.crops[0] == images[0][5:77, 10:74]).all()


@pytest.mark.parametrize(
    "locator", ["landmark", "cascade", "appearance", "motion", "mouth-map", "motion-arps", "fixed"]
)
def test_moving_background_is_not_detected_as_face(locator):
    rng = np.random.default_rng(0)
    images = [
        cv2.GaussianBlur(rng.integers(255, size=(120, 160, 3), dtype="u1"), (0, 0), 3)
        for _ in range(6)
    ]
    with pytest.raises(HtkavError, match="no face"):
        track_images(images, locator=locator)


@pytest.mark.parametrize("locator", ["motion", "fixed"])
def test_locator_finds_mouth_of_stationary_speaker(locator):
    renderer = FaceRenderer(np.random.default_rng(0))
    pose = Pose(90, 80, 0.6, 0)
    images = [renderer.render_frame(abs(np.sin(index / 3)), 0.5, 0.3, pose) for index in range(50)]
    track = track_images(images, locator=locator)
    assert abs(track.boxes[:, :2] - compute_mouth_centres([pose])).max() < 9


def test_one_of_two_faces_is_tracked_with_warning():
    left_images, right_images = (generate_clip(speaker, 0).images[:30] for speaker in (1, 2))
    images = [np.hstack(pair) for pair in zip(left_images, right_images, strict=True)]
    track = track_images(images)
    assert "2 faces" in track.list_warnings()[0]
    tracked_columns = slice(192, 384) if track.boxes[0, 0] > 192 else slice(0, 192)
    for image in images[:14]:  # Occlude the tracked face.
        image[:, tracked_columns] = 128
    assert np.ptp(track_images(images).boxes[:, 0]) < 20


def test_track_file_determines_boxes_and_crops():
    images = generate_clip(1, 0).images[:5]
    occluded_images = [np.zeros_like(images[0]), *images[1:]]
    track = track_images(occluded_images)
    write_track(Path("t.csv"), track.times, track.boxes, track.has_face, Crop())
    reloaded = track_images(images, locator="track:t.csv")
    assert reloaded.has_face.tolist() == [False, True, True, True, True]
    assert abs(reloaded.crops.astype(int) - track.crops).max() <= 3

    narrow_crop = Crop(48, 36, 0.5)
    actual_crops = track_images(images, locator="track:t.csv", crop=narrow_crop).crops
    expected_crops = track_images(occluded_images, crop=narrow_crop).crops
    assert abs(actual_crops.astype(int) - expected_crops).max() <= 3

    create_file("t.csv", "Frame;X;Y\r\n0;50,5;60\r\n4;58,5;60\r\n")
    assert track_images(images, locator="track:t.csv").boxes[2].tolist() == [54.5, 60, 64, 0]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("frame,x,y\n3,50,60\n3,51,60\n", "more than one row with frame=3"),
        ("frame,x,y,width\n0,50,60,0.5\n", "width=0.5 is invalid"),
        ("frame,x,y,span\n0,50,60,0.05\n", "span=0.05 is invalid"),
    ],
)
def test_invalid_track_file_error_names_column_and_value(content, expected_message):
    create_file("t.csv", content)
    with pytest.raises(HtkavError, match=expected_message):
        TrackFile(Path("t.csv"), Crop())


@pytest.mark.parametrize("kind", ["shape", "supervised", "shape:ratio", "green"])
def test_lip_features_match_size_of_drawn_ellipse(kind):
    crops = np.full((2, 48, 64, 3), (205, 150, 125), np.uint8)
    for crop, half_height in zip(crops, (7, 11), strict=True):
        cv2.ellipse(crop, (32, 22), (19, half_height), 0, 0, 360, (175, 95, 95), -1)
    crops = (crops + np.random.default_rng(0).normal(0, 2, crops.shape)).astype(np.uint8)
    part = parse_kind(kind)[0]
    features = compute_lip_features(crops, Crop(64, 48, 0.5), part, load_lip_model(""))
    widths, heights = 128 * features[:, :2].T
    np.testing.assert_allclose(heights, [15, 23], rtol=0.15)
    # The contour's corner points lie inside the ends of the ellipse's major axis.
    assert ((widths > 30) & (widths < 41)).all()
    assert heights[1] > heights[0] + 3


def test_download_with_wrong_checksum_raises_error(monkeypatch, tmp_path):
    create_file(
        "hub/opencv/face_detection_yunet/resolve/main/face_detection_yunet_2023mar.onnx", "other"
    )
    monkeypatch.setenv("HF_ENDPOINT", (tmp_path / "hub").as_uri())
    with pytest.raises(HtkavError, match="checksum"):
        download_weights()


def test_offline_mode_prevents_download(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("htkav.mouth.locators.yunet.urlopen", None)
    with pytest.raises(HtkavError, match="HF_HUB_OFFLINE"):
        download_weights()


def test_truncated_download_raises_error(monkeypatch):
    def raise_incomplete_read(*_, **__):
        raise IncompleteRead(b"part")

    monkeypatch.setattr("htkav.mouth.locators.yunet.urlopen", raise_incomplete_read)
    with pytest.raises(HtkavError, match="cannot be downloaded"):
        download_weights()


def test_missing_cascade_error_names_contrib_wheel(monkeypatch):
    monkeypatch.delattr("cv2.CascadeClassifier")
    with pytest.raises(HtkavError, match="opencv-contrib-python-headless"):
        load_face_cascade()
