"""The `landmark` locator: one network proposes faces, and another verifies and refines them.

The mouth landmark is the rest position of the lips relative to the skull, so speech does not move
it. Scores are logits.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from htkav.formats.models import FloatArray
from htkav.media.container import Image
from htkav.mouth.geometry import (
    compute_eye_distance,
    compute_scale,
    create_similarity,
    estimate_pose,
    get_landmarks,
    invert_transform,
    transform_points,
    warp_image,
)
from htkav.mouth.locators.face import CANONICAL_POSE, estimate_face_view
from htkav.mouth.locators.network import load_network

# Pixels on the shorter side of each pyramid level. The first level is for a face that fills it.
_SEARCH_RESOLUTIONS = (20, 32, 51, 82, 131)
_EXHAUSTIVE_SEARCH_RESOLUTIONS = (*_SEARCH_RESOLUTIONS, 210, 336, 537)
_MIN_EYE_DISTANCE = 16  # In source pixels. Textures resemble smaller faces too often.
_LEVEL_RATIO = 1.6
_PADDING = 16  # Around each level, in its pixels.
_MAX_CANDIDATE_COUNT = 12
_MIN_PROPOSAL_SCORE = -1.0
_MIN_FRAME_SCORE = 0.0
_MIN_MEAN_SCORE = 3.0  # Of a candidate's perturbed windows.
_REFINEMENT_COUNT = 2
# The shift in eye distances, the scale, and the rotation in radians.
_PERTURBATIONS = (
    ((0.2, 0.1), 1.18, 0.3),
    ((-0.2, 0.1), 0.85, 0.3),
    ((0.1, -0.2), 0.85, -0.3),
    ((-0.1, -0.2), 1.18, -0.3),
)
# The width of the cascade's square, over the geometric mean of the eye distance and the distance
# from the eyes to the mouth. It is the median on the training portraits and on GRID speaker 1.
_FACE_WIDTH_RATIO = 2.67
# In eye distances.
_MAX_DUPLICATE_DISTANCE = 0.5
_MAX_MEAN_DISAGREEMENT = 0.12
_MAX_REGISTRATION_ERROR = 0.25
# In frames.
_KEY_FRAME_INTERVAL = 8
_SMOOTHING_SIGMA = 60


def estimate_cascade_pose(landmarks: FloatArray) -> FloatArray:
    """Return the pose whose unit is the face width that the `cascade` locator would measure."""
    pose = estimate_pose(landmarks)
    mouth_distance = math.dist(landmarks[:2].mean(axis=0), landmarks[2])
    face_width = _FACE_WIDTH_RATIO * math.sqrt(compute_eye_distance(landmarks) * mouth_distance)
    pose[:2, :2] *= face_width / compute_scale(pose)
    return pose


def _compute_distance(landmarks: FloatArray, reference: FloatArray) -> float:
    """Return the largest distance between corresponding landmarks, in eye distances."""
    return np.linalg.norm(landmarks - reference, axis=1).max() / compute_eye_distance(reference)


def _propose_faces(image: Image, resolutions: Sequence[int]) -> list[FloatArray]:
    """Return the landmarks of the candidates in a padded image pyramid, by decreasing score."""
    network = load_network("proposal")
    height, width = image.shape
    centre = (width - 1) / 2, (height - 1) / 2
    proposals: list[tuple[float, FloatArray]] = []
    for resolution in resolutions:
        scale = min(height, width) / resolution
        if scale * network.eye_distance < _MIN_EYE_DISTANCE / _LEVEL_RATIO:
            break
        size = round(width / scale) + 2 * _PADDING, round(height / scale) + 2 * _PADDING
        transform = create_similarity(centre, scale, 0, size)
        scores, landmarks = network.predict_faces(warp_image(image, transform, size))
        is_face = scores > _MIN_PROPOSAL_SCORE
        landmarks = transform_points(transform, landmarks[is_face])
        proposals += zip(scores[is_face].tolist(), landmarks, strict=True)
    candidates: list[FloatArray] = []
    for _, landmarks in sorted(proposals, key=lambda proposal: -proposal[0]):
        if len(candidates) < _MAX_CANDIDATE_COUNT and not _is_duplicate(landmarks, candidates):
            candidates.append(landmarks)
    return candidates


def _is_duplicate(landmarks: FloatArray, faces: Sequence[FloatArray]) -> bool:
    return any(_compute_distance(landmarks, face) < _MAX_DUPLICATE_DISTANCE for face in faces)


def _refine_landmarks(image: Image, landmarks: FloatArray) -> tuple[float, FloatArray]:
    """Return the score and the landmarks of the face at `landmarks`.

    The score is minus infinity if the mouth is outside `image`, or the face is too small.
    """
    network = load_network("landmark")
    size = network.window_size, network.window_size
    dx, dy = landmarks[1] - landmarks[0]
    centre = (landmarks[:2].mean(axis=0) + landmarks[2]) / 2
    scale = compute_eye_distance(landmarks) / network.eye_distance
    transform = create_similarity(tuple(centre), scale, math.atan2(dy, dx), size)
    scores, predictions = network.predict_faces(warp_image(image, transform, size))
    refined = transform_points(transform, predictions[0])
    is_visible = ((refined[2] >= 0) & (refined[2] < image.shape[::-1])).all()
    is_resolved = compute_eye_distance(refined) >= _MIN_EYE_DISTANCE
    return float(scores[0]) if is_visible and is_resolved else -math.inf, refined


def _verify_candidate(image: Image, landmarks: FloatArray) -> FloatArray | None:
    """Return the refined landmarks, or None unless perturbed windows agree on them.

    A texture may have a high score in one window, but its score and its landmarks are not stable.
    """
    for _ in range(_REFINEMENT_COUNT):
        score, landmarks = _refine_landmarks(image, landmarks)
        if score < _MIN_FRAME_SCORE:
            return None
    centre = landmarks.mean(axis=0)
    scores = []
    distances = []
    for shift, scale, angle in _PERTURBATIONS:
        shifted_centre = centre + compute_eye_distance(landmarks) * np.array(shift)
        transform = create_similarity(tuple(shifted_centre), scale, angle, (1, 1))
        score, refined = _refine_landmarks(image, transform_points(transform, landmarks - centre))
        scores.append(score)
        distances.append(_compute_distance(refined, landmarks))
    is_stable = np.mean(scores) > _MIN_MEAN_SCORE and np.mean(distances) < _MAX_MEAN_DISAGREEMENT
    return landmarks if is_stable else None


def detect_verified_faces(image: Image, *, exhaustive: bool) -> list[FloatArray]:
    """Detect faces, and reject those that fail verification.

    Args:
        image: Greyscale image of shape (height, width).
        exhaustive: Whether to search for small faces too.

    Returns:
        The (3, 3) transform from each face's view to `image`, with the largest face first.
    """
    resolutions = _EXHAUSTIVE_SEARCH_RESOLUTIONS if exhaustive else _SEARCH_RESOLUTIONS
    faces: list[FloatArray] = []
    for candidate in _propose_faces(image, resolutions):
        if _is_duplicate(candidate, faces):
            continue
        landmarks = _verify_candidate(image, candidate)
        if landmarks is not None and not _is_duplicate(landmarks, faces):
            faces.append(landmarks)
    return list(map(estimate_face_view, sorted(faces, key=compute_eye_distance, reverse=True)))


def _interpolate_gaps(transforms: dict[int, FloatArray]) -> dict[int, FloatArray]:
    """Return a transform, by index, for each frame in a gap between registered frames."""
    return {
        index: transforms[start]
        + (transforms[end] - transforms[start]) * (index - start) / (end - start)
        for start, end in pairwise(sorted(transforms))
        for index in range(start + 1, end)
    }


def locate_verified_landmarks(
    images: Sequence[Image], transforms: dict[int, FloatArray]
) -> dict[int, FloatArray]:
    """Verify registered frames, and locate their landmarks.

    The network runs on key frames, on the frames next to a key frame that fails, and on the frames
    that registration skipped. Its landmarks are averaged over time in the face view, so only
    registration moves them from frame to frame.

    Args:
        images: Greyscale frames.
        transforms: The face view transform of each registered frame, by index in `images`.

    Returns:
        The (3, 2) landmarks, by index, of the frames that pass. None passes if most key frames have
        a low score.
    """
    indices = sorted(transforms)
    gap_transforms = _interpolate_gaps(transforms)
    transforms = transforms | gap_transforms
    view_landmarks: dict[int, FloatArray] = {}

    def verify_frame(index: int) -> bool:
        """Return whether the frame has a face. Store its landmarks if it is registered well too."""
        expected = get_landmarks(transforms[index] @ CANONICAL_POSE)
        score, landmarks = _refine_landmarks(images[index], expected)
        if score < _MIN_FRAME_SCORE:
            return False
        mouth_error = np.linalg.norm(landmarks[2] - expected[2]) / compute_eye_distance(expected)
        if mouth_error < _MAX_REGISTRATION_ERROR:
            view_landmarks[index] = transform_points(invert_transform(transforms[index]), landmarks)
        return True

    key_indices = [*indices[:-1:_KEY_FRAME_INTERVAL], indices[-1]]
    if 2 * sum(map(verify_frame, key_indices)) < len(key_indices):
        return {}
    verified_indices: set[int] = set()
    for start, end in pairwise(key_indices):
        are_ends_verified = start in view_landmarks and end in view_landmarks
        for index in range(start + 1, end):
            if are_ends_verified and index not in gap_transforms:
                verified_indices.add(index)
            else:
                verify_frame(index)
    sample_indices = np.array(list(view_landmarks))
    samples = np.array(list(view_landmarks.values())).reshape(-1, 6)
    landmarks = {}
    for index in verified_indices | view_landmarks.keys():
        weights = np.exp(-0.5 * ((sample_indices - index) / _SMOOTHING_SIGMA) ** 2)
        mean = (weights @ samples / weights.sum()).reshape(3, 2)
        landmarks[index] = transform_points(transforms[index], mean)
    return landmarks
