"""Subpixel registration of a face against a reference frame."""

from collections.abc import Sequence

import cv2
import numpy as np

from htkav.formats.models import FloatArray
from htkav.media.container import Image
from htkav.mouth.geometry import create_similarity, invert_transform, transform_points, warp_image
from htkav.mouth.locators.face import CANONICAL_POSE, FACE_WIDTH, VIEW_CENTRE

_MIN_CORRELATION = 0.7  # Between a registered patch and the template.
_MAX_GAP_FRAMES = 12  # Consecutive failures after which the face must be detected again.
_BLUR_SIGMAS = (2.0, 0.8)  # Of the coarse and the fine iterations, in patch pixels.
_MAX_ITERATIONS = 6
_SEARCH_RADIUS = 12  # Of the fallback template match, in patch pixels.

# The patch covers the brows, eyes and nose, which do not move during speech.
_PATCH_SIZE = (48, 30)
_PATCH_CENTRE = (np.array(_PATCH_SIZE) - 1) / 2
_PATCH_TO_VIEW = create_similarity(
    (VIEW_CENTRE, VIEW_CENTRE - 0.085 * FACE_WIDTH),
    0.72 * FACE_WIDTH / _PATCH_SIZE[0],
    0,
    _PATCH_SIZE,
)
_VIEW_TO_PATCH = invert_transform(_PATCH_TO_VIEW)
# In face widths. The offset is from the mouth.
_EYE_OFFSET = (0.2, 0.46)
_EYE_RADII = (0.11, 0.085)


def _create_eye_mask() -> FloatArray:
    """Return a weight for each patch pixel: 0 on the eyes and their lids, and 1 elsewhere."""
    pixels = np.indices(_PATCH_SIZE, float).T
    points = transform_points(invert_transform(CANONICAL_POSE) @ _PATCH_TO_VIEW, pixels)
    radii = np.linalg.norm((abs(points) - _EYE_OFFSET) / _EYE_RADII, axis=-1)
    return (2 * radii - 2).clip(0, 1)


def _compute_regressors(image: FloatArray) -> FloatArray:
    """Return the (6, height, width) regressors for gain, scale, rotation, x, y and bias."""
    dy, dx = np.gradient(image)
    y, x = np.indices(image.shape) - _PATCH_CENTRE[::-1, None, None]
    return np.array([image, dx * x + dy * y, dy * x - dx * y, dx, dy, np.ones_like(x)])


def _blur_images(images: FloatArray, sigma: float) -> FloatArray:
    return np.array([cv2.GaussianBlur(image, (0, 0), sigma) for image in images])


def _compute_update_matrix(template: Image, sigma: float, mask: FloatArray | None) -> FloatArray:
    """Return the (5, pixel_count) map from a patch to its gain, and to gain times four motions."""
    if mask is None:
        regressors = _compute_regressors(_blur_images(template[None].astype("f4"), sigma)[0])
        design = regressors.reshape(6, -1)
        least_squares = np.linalg.pinv(design @ design.T, hermitian=True) @ design
        rows = _blur_images(least_squares[:5].reshape(5, *template.shape), sigma).reshape(5, -1)
        rows -= rows.mean(axis=1, keepdims=True)
        gain_row = rows[0]
        rows[1:] -= np.outer(rows[1:] @ template.ravel(), gain_row) / (
            gain_row @ template.ravel() or 1
        )
        return rows
    # The filters must invert the unblurred regressors, or the mask's edges cause overshoot.
    regressors = _compute_regressors(template.astype(float))
    filters = mask * _blur_images(_blur_images(mask * regressors, sigma), sigma)
    rows = filters.reshape(6, -1)
    return (np.linalg.pinv(rows @ regressors.reshape(6, -1).T) @ rows)[:5]


class _TemplateAligner:
    """Inverse compositional image alignment (Baker and Matthews, 2004)."""

    def __init__(self, template: Image, mask: FloatArray | None) -> None:
        self._template = template
        self._update_matrices = [
            _compute_update_matrix(template, sigma, mask) for sigma in _BLUR_SIGMAS
        ]
        self._is_compared = slice(None) if mask is None else mask.ravel() > 0.5
        centred = template.ravel()[self._is_compared].astype(float)
        centred -= centred.mean()
        self._unit_template = centred / (np.linalg.norm(centred) or 1)

    def _refine_transform(self, image: Image, transform: FloatArray) -> FloatArray | None:
        """Iterate from a patch transform. Return None if it diverges or matches poorly."""
        centre_x, centre_y = _PATCH_CENTRE.tolist()
        is_fine_stage = False
        for _ in range(_MAX_ITERATIONS):
            patch = warp_image(image, transform, _PATCH_SIZE).ravel().astype(float)
            gain, *motion = (self._update_matrices[is_fine_stage] @ patch).tolist()
            if gain < 0.1 or max(map(abs, motion[:2])) > 0.2 * gain:
                return None
            scale, angle, x, y = (-value / gain for value in motion)
            shift_x = x - scale * centre_x + angle * centre_y
            shift_y = y - angle * centre_x - scale * centre_y
            update = [[1 + scale, -angle, shift_x], [angle, 1 + scale, shift_y], [0, 0, 1]]
            transform = transform @ update
            has_converged = abs(x) + abs(y) + centre_x * (abs(scale) + abs(angle)) < 0.4
            if has_converged and is_fine_stage:
                break
            is_fine_stage |= has_converged
        patch = patch[self._is_compared]
        centred_norm = np.sqrt(patch @ patch - patch.sum() ** 2 / len(patch) + 1e-6)
        is_match = self._unit_template @ patch > _MIN_CORRELATION * centred_norm
        return transform if is_match and is_fine_stage else None

    def align(self, image: Image, initial_transform: FloatArray) -> FloatArray | None:
        """Return the face view transform that aligns `image` with the template, or None."""
        patch_transform = initial_transform @ _PATCH_TO_VIEW
        if (transform := self._refine_transform(image, patch_transform)) is None:
            radius = _SEARCH_RADIUS
            search_transform = patch_transform @ [[1, 0, -radius], [0, 1, -radius], [0, 0, 1]]
            search_size = _PATCH_SIZE[0] + 2 * radius, _PATCH_SIZE[1] + 2 * radius
            search_region = warp_image(image, search_transform, search_size)
            correlations = cv2.matchTemplate(search_region, self._template, cv2.TM_CCOEFF_NORMED)
            x, y = cv2.minMaxLoc(correlations)[3]
            patch_transform = search_transform @ [[1, 0, x], [0, 1, y], [0, 0, 1]]
            transform = self._refine_transform(image, patch_transform)
        return None if transform is None else transform @ _VIEW_TO_PATCH


def register_frames(
    images: Sequence[Image],
    reference_index: int,
    reference_transform: FloatArray,
    pending_indices: set[int],
    *,
    mask_eyes: bool,
) -> dict[int, FloatArray]:
    """Track a face forwards and backwards from a reference frame.

    Args:
        images: Greyscale frames.
        reference_index: Index of the frame in which the face was detected.
        reference_transform: Transform from the face view to that frame.
        pending_indices: Frames to register. Tracking stops at the first frame outside this set.
        mask_eyes: Whether to ignore the eyes, so that blinks do not move the face view.

    Returns:
        The face view transform of each registered frame, by index.
    """
    template = warp_image(
        images[reference_index], reference_transform @ _PATCH_TO_VIEW, _PATCH_SIZE
    )
    aligner = _TemplateAligner(template, _create_eye_mask() if mask_eyes else None)
    transforms = {reference_index: reference_transform}
    for step in (1, -1):
        previous_index = reference_index
        index = reference_index + step
        while index in pending_indices and abs(index - previous_index) <= _MAX_GAP_FRAMES:
            if (transform := aligner.align(images[index], transforms[previous_index])) is not None:
                transforms[index] = transform
                previous_index = index
            index += step
    return transforms
