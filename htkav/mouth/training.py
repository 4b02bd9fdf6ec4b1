"""Training the `appearance` locator and the lip model from labelled faces."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.hmm.gmm import estimate_gmm
from htkav.media.container import Image
from htkav.mouth.face_model import FaceModel
from htkav.mouth.geometry import estimate_pose, invert_transform, transform_points, warp_image
from htkav.mouth.labelled import LabelledFace, sample_patches, split_skin_pixels
from htkav.mouth.lips import LIP_CROP, LipModel, compute_colour_features
from htkav.mouth.locators.appearance import PATCH_SIZES, compute_chromaticity
from htkav.mouth.locators.detectors import DEFAULT_SCORE, fit_two_class_detector, train_detectors
from htkav.subspace.scatter import Scatter
from htkav.visual.kinds import COLOURS

_MIN_FACE_COUNT = 5
_TARGET_PATCH_COUNT = 4000  # For each part, over all the faces.
_BACKGROUND_PATCH_COUNT = 16_000
_PIXEL_COUNT = 20_000  # For each of the classes skin and background.
_MODE_COUNT = 4
_AUGMENTATIONS_PER_CONTOUR = 20


def _train_lip_model(
    crops: list[Image], contours: list[FloatArray], rng: np.random.Generator
) -> LipModel:
    masks = np.zeros((len(crops), LIP_CROP.height, LIP_CROP.width), np.uint8)
    for mask, contour in zip(masks, contours, strict=True):
        cv2.fillPoly(mask, [np.rint(16 * contour).astype(np.int32)], (1,), shift=4)
    classes = 1 - masks.ravel().astype(np.intp)  # 0 is lip, and 1 is background.
    colour_models = {}
    for colour_feature in COLOURS:
        features = compute_colour_features(np.array(crops), colour_feature)
        class_means = np.array([features[classes == index].mean(axis=0) for index in (0, 1)])
        axes = Scatter().add(features - class_means[classes]).fit_pca(features.shape[1])
        gmm = estimate_gmm((features @ axes).astype(np.float32), np.eye(2)[classes])
        colour_models[colour_feature] = axes, gmm
    # Portraits contain no speech, so random scaling along x and y simulates articulation.
    scales = rng.uniform((0.8, 0.9), (1.1, 1.9), (_AUGMENTATIONS_PER_CONTOUR, len(contours), 1, 2))
    shapes = ((contours - np.mean(contours, axis=1, keepdims=True)) * scales).astype(np.float32)
    scatter = Scatter().add(shapes.reshape(_AUGMENTATIONS_PER_CONTOUR * len(contours), -1))
    modes = scatter.fit_pca(_MODE_COUNT)
    deviations = np.sqrt(np.diag(modes.T @ scatter.compute_covariance() @ modes))
    return LipModel(colour_models, scatter.mean.reshape(-1, 2), modes, deviations)


def train_face_model(faces: Sequence[LabelledFace]) -> FaceModel:
    """Train on colour images. The result has a lip model if any of `faces` has a lip contour."""
    if len(faces) < _MIN_FACE_COUNT:
        raise HtkavError(
            f"training requires at least {_MIN_FACE_COUNT} faces, but there are {len(faces)}"
        )
    rng = np.random.default_rng(0)
    pixels_per_face = math.ceil(_PIXEL_COUNT / len(faces))
    patches_per_face = (
        math.ceil(_TARGET_PATCH_COUNT / len(faces)),
        math.ceil(_BACKGROUND_PATCH_COUNT / len(faces)),
    )
    # For each detector, the (target, background) samples of each face.
    face_samples: dict[str, list[tuple[np.ndarray, ...]]] = {
        name: [] for name in ("skin", *PATCH_SIZES)
    }
    crops = []
    contours = []
    for face in faces:
        image = face.read_image()
        class_pixels = split_skin_pixels(image, face.landmarks)
        if not all(map(len, class_pixels)):
            raise HtkavError(
                f"{face.path}: the landmarks select no skin pixels or no background pixels"
            )
        # Random channel gains simulate differences in white balance.
        augmented_pixels = (
            rng.choice(pixels, pixels_per_face) * rng.normal(1, 0.03, (pixels_per_face, 3))
            for pixels in class_pixels
        )
        face_samples["skin"].append(tuple(map(compute_chromaticity, augmented_pixels)))
        for part in PATCH_SIZES:
            patches = sample_patches(image, face.landmarks, part, patches_per_face, rng)
            face_samples[part].append(patches)
        if face.lips is not None:
            transform = LIP_CROP.get_transform(estimate_pose(face.landmarks))
            crops.append(warp_image(image, transform, LIP_CROP.size))
            contours.append(transform_points(invert_transform(transform), face.lips))
    samples = {
        name: [np.concatenate(class_samples) for class_samples in zip(*pairs, strict=True)]
        for name, pairs in face_samples.items()
    }
    skin = fit_two_class_detector(samples["skin"][0], samples["skin"][1], np.eye(2), (8, 32))
    detectors = {part: train_detectors(*samples[part]) for part in PATCH_SIZES}
    # A search scores thousands of patches, so the thesis's 1.5% false alarm rate is too high.
    threshold = np.median(detectors["eye"][DEFAULT_SCORE].score(samples["eye"][0])) / 2
    lips = _train_lip_model(crops, contours, rng) if crops else None
    return FaceModel(skin, detectors, float(threshold), lips)
