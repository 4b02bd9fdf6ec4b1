"""The `landmark` locator on drawn faces. test_real_faces.py has the photographs."""

import numpy as np
import pytest

from htkav.errors import HtkavError
from htkav.media.container import Frame
from htkav.mouth.geometry import transform_points
from htkav.mouth.locators.face import estimate_face_view
from htkav.mouth.locators.landmark import locate_verified_landmarks
from htkav.mouth.locators.network import load_network
from htkav.mouth.track import track_frames
from htkav.synthetic.face import MOUTH_CENTRE, FaceRenderer, Pose

POSE = Pose(96, 80, 0.6, 0)
LANDMARKS = transform_points(
    POSE.compute_transform(), np.array([(97, 114), (159, 114), MOUTH_CENTRE])
)


def render_face(opening=0.3):
    return FaceRenderer(np.random.default_rng(0)).render_frame(opening, 0.5, 0.3, POSE)


def track_images(images):
    return track_frames([Frame(index / 25, image) for index, image in enumerate(images)])


def test_dense_prediction_has_one_result_for_each_window():
    network = load_network("proposal")
    size = network.window_size
    scores, landmarks = network.predict_faces(np.zeros((size + 8, size + 16), np.uint8))
    np.testing.assert_allclose(scores, scores[0], atol=1e-4)
    expected_offsets = [[0, 0], [8, 0], [16, 0], [0, 8], [8, 8], [16, 8]]
    np.testing.assert_allclose(landmarks[:, 2] - landmarks[0, 2], expected_offsets, atol=1e-4)


def test_box_is_the_same_in_clips_with_closed_and_open_mouth():
    closed_box, open_box = (track_images([render_face(opening)]).boxes[0] for opening in (0, 1))
    np.testing.assert_allclose(open_box[:2], closed_box[:2], atol=1)
    assert open_box[2] == pytest.approx(closed_box[2], rel=0.03)


@pytest.mark.parametrize(
    "region", [np.s_[92:135, 62:130], np.s_[:100], np.s_[::-1]], ids=["mouth", "eyes", "inverted"]
)
def test_partial_or_inverted_face_raises_error(region):
    with pytest.raises(HtkavError, match="no face is detected and verified"):
        track_images([render_face()[region].copy()] * 3)


def test_frames_that_show_the_eyes_but_not_the_mouth_have_no_face():
    face = render_face()
    images = [face] * 24 + [np.roll(face, 3 * step, axis=0) for step in range(1, 21)]
    has_face = track_images(images).has_face
    assert has_face[:30].all()
    assert not has_face[-4:].any()  # The mouth is below the frame.


def test_frames_next_to_a_failed_key_frame_are_verified_individually():
    images = [render_face()] * 25
    images[7:10] = [images[0][::-1].copy()] * 3
    transforms = dict.fromkeys(range(25), estimate_face_view(LANDMARKS))
    assert transforms.keys() - locate_verified_landmarks(images, transforms).keys() == {7, 8, 9}


def test_track_is_rejected_if_most_key_frames_fail():
    images = [render_face()] + [render_face()[::-1].copy()] * 24
    transforms = dict.fromkeys(range(25), estimate_face_view(LANDMARKS))
    assert locate_verified_landmarks(images, transforms) == {}
