"""Lip contours in colour crops: Lucey's chapter 6, and Ahmad's threshold (5.5.2)."""

from typing import NamedTuple

import cv2
import numpy as np

from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.hmm.gmm import Gmm
from htkav.media.container import Image
from htkav.mouth.geometry import Crop, invert_transform, transform_points, warp_image
from htkav.mouth.locators.appearance import compute_chromaticity
from htkav.visual.kinds import VisualPart

LIP_CROP = Crop(48, 36, 0.5)  # The resolution of the lip model.

_CHUNK_FRAMES = 128  # Frames that are fitted together, with one adapted colour model.
_FLOW_ITERATIONS = 30
_FLOW_SMOOTHNESS = 0.2
_TRANSLATION_ITERATIONS = 20
_DEFORMATION_ITERATIONS = 40


class LipModel(NamedTuple):
    """Colour models of the lips, and a point distribution model of their contour.

    Attributes:
        colour_models: For each colour feature, its decorrelating axes and a GMM whose two
            components are the lips and the background.
        mean: Mean contour of shape (point_count, 2), in pixels of `LIP_CROP`.
        modes: Modes of variation, of shape (2 * point_count, mode_count).
        deviations: Standard deviations of the modes, of shape (mode_count,).
    """

    colour_models: dict[str, tuple[FloatArray, Gmm]]
    mean: FloatArray
    modes: FloatArray
    deviations: FloatArray


def compute_colour_features(crops: Image, colour_feature: str) -> Features:
    """Compute a colour feature vector for each pixel (6.3 to 6.6).

    Args:
        crops: RGB images of shape (frame_count, height, width, 3).
        colour_feature: "rg" for the chromaticity, or "ratio" for R/G. Any other name selects R/G
            with its local mean and log standard deviation.

    Returns:
        Matrix of shape (pixel_count, dimension), where the dimension is 2, 1 or 3 respectively.
    """
    if colour_feature == "rg":
        return compute_chromaticity(crops)
    ratios = (crops[..., 0] + np.float32(1)) / (crops[..., 1] + np.float32(1))
    if colour_feature == "ratio":
        return ratios.reshape(-1, 1)
    means = np.array([cv2.blur(image, (7, 7)) for image in ratios])
    mean_squares = np.array([cv2.blur(image, (7, 7)) for image in ratios**2])
    log_deviations = 0.5 * np.log(np.maximum(mean_squares - means**2, 1e-6))
    return np.stack([ratios, means, log_deviations], axis=3).reshape(-1, 3)


def _threshold_green_channel(crops: Image) -> Image:
    """Threshold the green channel at the level where the foreground area changes least."""
    green = crops[..., 1]
    # The lips cover about 10% to 45% of a crop.
    min_level, max_level = np.percentile(green[::4], (10, 45))
    levels = np.arange(min_level, max_level + 1, 0.02 * 255)
    areas = np.searchsorted(np.sort(green[::4], axis=None), [*levels, levels[-1] + 5.1])
    return (green < levels[np.diff(areas).argmin()] + 2.5).view(np.uint8)


def segment_lips(crops: Image, part: VisualPart, model: LipModel) -> Image:
    """Classify each pixel as lip or background.

    Args:
        crops: RGB images of shape (frame_count, height, width, 3).
        part: The method: "green" thresholds the green channel, "supervised" uses the colour model
            unchanged, and "shape" first adapts it to `crops`.
        model: Lip model.

    Returns:
        Masks of shape (frame_count, height, width), with 1 at the lip pixels.
    """
    if part.name == "green":
        return _threshold_green_channel(crops)
    axes, gmm = model.colour_models[part.colour]
    features = compute_colour_features(crops, part.colour) @ axes.astype(np.float32)
    if part.name == "shape":
        sample = features[:: 1 + len(features) // 20_000]
        gmm = gmm._replace(means=gmm.means + sample.mean(axis=0) - gmm.weights @ gmm.means)
        gmm = gmm.refine(sample)
    lip_scores, background_scores = gmm.compute_log_joint(features).T
    lip_direction = (gmm.means[0] - gmm.means[1]) / gmm.variances.mean(0)
    projections = (features - gmm.means[1]) @ lip_direction
    is_lip = (lip_scores > background_scores) & (projections > 0)
    return is_lip.reshape(crops.shape[:3]).view(np.uint8)


def _compute_edge_map(mask: Image) -> Features:
    """Return a blurred image of the outer contours of the largest regions in `mask`."""
    closed = cv2.morphologyEx(cv2.medianBlur(mask, 3), cv2.MORPH_CLOSE, np.ones((5, 3), np.uint8))
    contours, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    max_area = max(map(cv2.contourArea, contours), default=0)
    large_contours = [contour for contour in contours if cv2.contourArea(contour) > max_area / 4]
    edges = np.zeros(mask.shape, np.float32)
    cv2.drawContours(edges, large_contours, -1, (1,))
    return np.asarray(cv2.GaussianBlur(edges, (0, 0), 1), np.float32)


def compute_gradient_vector_flow(edge_maps: Features) -> Features:
    """Diffuse the gradients of edge maps (6.13 and 6.14).

    Args:
        edge_maps: Images of shape (frame_count, height, width).

    Returns:
        Unit vectors (x, y), of shape (frame_count, height, width, 2).
    """
    padded = np.pad(edge_maps, ((0, 0), (2, 2), (0, 0)))
    stacked = padded.reshape(-1, padded.shape[2])
    flow = np.stack(np.gradient(stacked)[::-1], axis=2)
    squared_norms = (flow**2).sum(axis=2, keepdims=True).repeat(2, axis=2)
    decay = 1 - squared_norms
    data_term = squared_norms * flow
    for _ in range(_FLOW_ITERATIONS):
        flow = decay * flow + data_term + cv2.Laplacian(flow, cv2.CV_32F, scale=_FLOW_SMOOTHNESS)
    flow /= np.sqrt(np.einsum("ywc,ywc->yw", flow, flow))[..., None] + 1e-12
    return flow.reshape(*padded.shape, 2)[:, 2:-2]


def _fit_shape_model(masks: Image, model: LipModel) -> tuple[FloatArray, FloatArray]:
    """Translate and then deform the mean contour (6.10). Return its points and shape weights."""
    flow = compute_gradient_vector_flow(np.array(list(map(_compute_edge_map, masks))))
    frame_count = len(masks)
    frame_indices = np.arange(frame_count)[:, None]
    max_coordinates = np.array(masks.shape[:0:-1]) - 1
    centres = np.tile(max_coordinates / 2, (frame_count, 1, 1))
    weights = np.zeros((frame_count, len(model.deviations)))
    iteration_count = _TRANSLATION_ITERATIONS + _DEFORMATION_ITERATIONS
    for iteration in range(iteration_count + 1):
        points = centres + model.mean + (weights @ model.modes.T).reshape(frame_count, -1, 2)
        x, y = np.rint(points).clip(0, max_coordinates).astype(int).transpose(2, 0, 1)
        displacements = flow[frame_indices, y, x] * min(1, (iteration_count - iteration) / 15)
        centres += displacements.mean(axis=1, keepdims=True)
        if iteration >= _TRANSLATION_ITERATIONS:
            weights += displacements.reshape(frame_count, -1) @ model.modes
            weights = weights.clip(-3 * model.deviations, 3 * model.deviations)
    return points, weights


def fit_lip_contours(
    crops: Image, crop: Crop, part: VisualPart, model: LipModel
) -> tuple[FloatArray, FloatArray]:
    """Fit the outer lip contour in each crop.

    Args:
        crops: RGB images of shape (frame_count, crop.height, crop.width, 3).
        crop: Geometry of `crops`.
        part: Segmentation method; see `segment_lips`.
        model: Lip model.

    Returns:
        The contours, of shape (frame_count, point_count, 2), in face coordinates and clockwise
        from the left corner; and their shape weights, of shape (frame_count, mode_count).
    """
    transform = LIP_CROP.get_transform(invert_transform(crop.get_transform(np.eye(3))))
    results = []
    for chunk in np.array_split(crops, -(-len(crops) // _CHUNK_FRAMES)):
        lip_crops = np.array([warp_image(image, transform, LIP_CROP.size) for image in chunk])
        results.append(_fit_shape_model(segment_lips(lip_crops, part, model), model))
    points, weights = map(np.concatenate, zip(*results, strict=True))
    return transform_points(LIP_CROP.get_transform(np.eye(3)), points), weights


def compute_lip_features(crops: Image, crop: Crop, part: VisualPart, model: LipModel) -> Features:
    """Measure the lip contour in each crop. The arguments are those of `fit_lip_contours`.

    Returns:
        Matrix of shape (frame_count, 3 + mode_count): the contour's width, height and area, with
        the face width as the unit of length, and then its shape weights.
    """
    points, weights = fit_lip_contours(crops, crop, part, model)
    x, y = points.transpose(2, 0, 1)
    area = 0.5 * abs((x * np.roll(y, 1, axis=1) - y * np.roll(x, 1, axis=1)).sum(axis=1))
    return np.column_stack([np.ptp(points, axis=1), area, weights]).astype(np.float32)
