"""Appearance and motion feature vectors of greyscale mouth crops, and their basis images."""

import numpy as np
from numpy.typing import NDArray
lazy import cv2

from htkav.errors import HtkavError
from htkav.formats.parameters import Features
from htkav.visual import transforms
from htkav.visual.blocks import compute_block_motion
from htkav.visual.kinds import DEFAULT_COUNT, VisualPart
lazy from htkav.visual.flow import compute_optical_flow

_CHUNK_FRAMES = 256  # Limits the memory used for floating-point copies of the crops.
_DEFAULT_ENERGY_COUNT = 100


def normalise_images(images: Features) -> Features:
    """Flatten each image to a zero-mean, unit-norm vector, for illumination invariance."""
    flat = images.reshape(len(images), -1)
    flat = flat - flat.mean(axis=1, keepdims=True)
    return flat / np.sqrt(np.einsum("nd,nd->n", flat, flat)[:, None] + 1e-3)


def _compute_planes(
    previous: NDArray[np.uint8], current: NDArray[np.uint8], part: VisualPart
) -> list[Features]:
    """Return the image stacks (intensity, difference or motion components) for `part`."""
    if part.name == "flow":
        motion = compute_optical_flow(previous, current)
    elif part.name == "blocks":
        motion = compute_block_motion(previous, current, size=part.size)
    else:
        return [
            current.astype(np.float32) - previous if part.name == "diff" else current.astype("f4")
        ]
    return [motion["xy".index(axis)] for axis in part.axes]


def _transform_images(images: Features, part: VisualPart) -> Features:
    name = part.name
    band = (part.band, part.band_count)
    if part.band_count > min(images.shape[1:]):
        raise HtkavError(f"the crop is too small for {part.band_count} bands of {name}")
    if name == "pixels":
        size = [side // (part.number or 2) for side in images.shape[:0:-1]]
        return normalise_images(
            np.array([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images])
        )
    if name.startswith("resized"):
        subsampled = images[:, :: part.number or 4, :: part.number or 4]
        return (
            transforms.compute_dct(subsampled)
            if name == "resized"
            else transforms.compute_haar(subsampled)
        )
    if name == "energy":
        coefficients = (
            transforms.compute_dct_band(images, *band)
            if part.band
            else transforms.compute_dct(images)
        )
        return transforms.select_highest_energy(coefficients, part.number or _DEFAULT_ENERGY_COUNT)
    if part.band:
        return (transforms.compute_dwt_band if name == "dwt" else transforms.compute_dct_band)(
            images, *band
        )
    if name == "blocks" and not part.number:
        return images
    return transforms.compute_zigzag_dct(images, part.number or DEFAULT_COUNT)


def compute_visual_features(crops: NDArray[np.uint8], part: VisualPart) -> Features:
    """Compute one kind of visual feature for each frame.

    Motion is relative to the previous frame. Zigzag `compute_dct` and `diff` are divided by the
    recording's mean intensity, and `compute_dct` has its mean over time subtracted. The other kinds
    follow the theses.

    Args:
        crops: Greyscale mouth images of shape (frame_count, height, width).
        part: The kind of feature.

    Returns:
        Matrix of shape (frame_count, dimension).
    """
    chunks = []
    for start in range(0, len(crops), _CHUNK_FRAMES):
        current = crops[start : start + _CHUNK_FRAMES]
        previous = crops.take(np.arange(len(current)) + start - 1, axis=0, mode="clip")
        planes = (
            _transform_images(plane, part) for plane in _compute_planes(previous, current, part)
        )
        chunks.append(np.hstack([plane.reshape(len(current), -1) for plane in planes]))
    values = np.concatenate(chunks, dtype=np.float32)
    if part.name in ("dct", "diff") and not part.band:
        values /= np.float32(max(crops.mean(), 1))
        if part.name == "dct":
            values -= values.mean(axis=0)
    return values


def render_basis_image(values: Features, part: VisualPart, shape: tuple[int, int]) -> Features:
    """Map a weight vector over the features of `part` back to image space.

    Args:
        values: Weights of shape (dimension,).
        part: The kind of feature.
        shape: The (height, width) of a crop.

    Returns:
        A 2-D image, with motion components side by side. Features that have no spatial layout
        are rendered as one row.
    """
    images = []
    for weights in np.split(values, len(part.axes) if part.name in ("flow", "blocks") else 1):
        factor = {"blocks": part.size, "pixels": part.number or 2}.get(part.name, 1)
        plane = np.zeros((1, shape[0] // factor, shape[1] // factor), np.float32)
        if part.name not in ("dct", "diff", "flow", "blocks", "pixels"):
            images.append(weights[None])
        elif len(weights) == plane.size and not (part.number and part.name != "pixels"):
            images.append(weights.reshape(plane.shape[1:]))
        else:
            indices = (
                transforms.get_band_slices(plane.shape[1:], part.band, part.band_count)
                if part.band
                else transforms.get_zigzag_indices(*plane.shape[1:], len(weights))
            )
            plane[0][indices] = weights.reshape(plane[0][indices].shape)
            images.append(transforms.compute_inverse_dct(plane)[0])
    return np.hstack(images)
