"""Face tracking: periodic detection, with registration of the frames in between."""

from collections.abc import Callable, Sequence

import numpy as np

from htkav.formats.models import FloatArray
from htkav.media.container import Image
from htkav.mouth.geometry import compute_scale, convert_to_grey, transform_points, warp_image
from htkav.mouth.locators.face import FACE_WIDTH, VIEW_CENTRE, VIEW_SIZE
from htkav.mouth.locators.registration import register_frames

# Frames between detection attempts, among the frames that are not yet registered.
_SEARCH_INTERVAL = 4
_EXHAUSTIVE_SEARCH_INTERVAL = 24


def _compute_face_centre(transform: FloatArray) -> FloatArray:
    return transform_points(transform, np.array([VIEW_CENTRE, VIEW_CENTRE]))


def locate_in_mean_view(
    locate_landmarks: Callable[[Image], FloatArray],
    images: Sequence[Image],
    transforms: dict[int, FloatArray],
) -> dict[int, FloatArray]:
    """Locate landmarks once, in the mean face view of registered frames.

    Args:
        locate_landmarks: Returns the (3, 2) landmarks in a face view.
        images: Greyscale frames.
        transforms: The face view transform of each registered frame, by index in `images`.

    Returns:
        The (3, 2) landmarks of each registered frame, by index.
    """
    sampled_indices = sorted(transforms)[:: 1 + len(transforms) // 25]
    views = [warp_image(images[index], transforms[index], VIEW_SIZE) for index in sampled_indices]
    mean_view = np.asarray(np.mean(views, axis=0, dtype=np.float32) + 0.5, np.uint8)
    landmarks = locate_landmarks(mean_view)
    return {index: transform_points(transforms[index], landmarks) for index in transforms}


class FaceTracker:
    """Tracks one face through a recording. If there are several, `warning` identifies it.

    Args:
        detect_faces: Takes an image and the keyword `exhaustive`, and returns the view transform of
            each face, with the best detection first.
        locate_landmarks: Takes the frames and the face view transforms of the registered ones, and
            returns the (3, 2) landmarks, by index, of those that it accepts. If it accepts none,
            they are not searched again.
        mask_eyes: Whether registration ignores the eyes.
    """

    def __init__(
        self,
        detect_faces: Callable[..., list[FloatArray]],
        locate_landmarks: Callable[[Sequence[Image], dict[int, FloatArray]], dict[int, FloatArray]],
        *,
        mask_eyes: bool = False,
    ) -> None:
        self._mask_eyes = mask_eyes
        self._detect_faces = detect_faces
        self._locate_landmarks = locate_landmarks
        self._face_centres: list[FloatArray] = []  # The tracked face is at index 0.
        self.warning = ""

    def _select_face(self, transforms: list[FloatArray]) -> FloatArray | None:
        """Return the element of `transforms` that belongs to the tracked face, or None."""
        if len(self._face_centres) > 1:
            for transform in transforms:
                offsets = _compute_face_centre(transform) - self._face_centres
                if np.linalg.norm(offsets, axis=1).argmin() == 0:
                    return transform
            return None
        if not transforms:
            return None
        centres = list(map(_compute_face_centre, transforms))
        expected_centre = (self._face_centres or centres)[0]
        index = int(np.argmin([np.linalg.norm(centre - expected_centre) for centre in centres]))
        tracked_centre = centres[index]
        scale = compute_scale(transforms[index])
        other_centres = [
            centre
            for transform, centre in zip(transforms, centres, strict=True)
            if compute_scale(transform) > 0.5 * scale
            and np.linalg.norm(centre - tracked_centre) > 0.8 * (FACE_WIDTH * scale)
        ]
        self._face_centres = [tracked_centre, *other_centres]
        if other_centres:
            x, y = tracked_centre
            self.warning = (
                f"the video contains {len(self._face_centres)} faces; "
                f"the one at x={x:.0f}, y={y:.0f} is tracked"
            )
        return transforms[index]

    def __call__(self, images: Sequence[Image]) -> dict[int, FloatArray]:
        """Return the (3, 2) landmarks, by frame index, of each frame with the tracked face."""
        images = list(map(convert_to_grey, images))
        landmarks: dict[int, FloatArray] = {}
        middle_index = len(images) // 2
        search_order = sorted(range(len(images)), key=lambda index: abs(index - middle_index))
        pending_indices = set(search_order)
        for exhaustive, interval in (
            (False, _SEARCH_INTERVAL),
            (True, _EXHAUSTIVE_SEARCH_INTERVAL),
        ):
            for index in search_order:
                if index not in pending_indices or (index - middle_index) % interval:
                    continue
                detections = self._detect_faces(images[index], exhaustive=exhaustive)
                if (reference := self._select_face(detections)) is None:
                    continue
                transforms = register_frames(
                    images, index, reference, pending_indices, mask_eyes=self._mask_eyes
                )
                accepted_landmarks = self._locate_landmarks(images, transforms)
                landmarks |= accepted_landmarks
                pending_indices -= (accepted_landmarks or transforms).keys()
        return landmarks
