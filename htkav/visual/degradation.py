"""Simulated video degradations, for robustness tests and for fitting stream weights."""

import numpy as np
from numpy.typing import NDArray
lazy import cv2

from htkav.visual.augmentation import sample_images

_GAINS = {"dim": 0.5, "dark": 0.05}
_SENSOR_NOISE = 2.0  # Standard deviation, in grey levels.
_WARP_GRID_SIZE = 4  # Control points along each side of a crop.
_WARP_DEVIATIONS = (0.02, 0.12)  # The range of their displacement, as a fraction of that side.


def _warp_crops(crops: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Apply one random smooth displacement field to every frame."""
    height, width = crops.shape[1:3]
    shape = _WARP_GRID_SIZE, _WARP_GRID_SIZE, 2
    displacements = rng.normal(0, rng.uniform(*_WARP_DEVIATIONS), shape) * (width, height)
    field = cv2.resize(displacements, (width, height), interpolation=cv2.INTER_CUBIC)
    pixels = field + np.moveaxis(np.indices((height, width))[::-1], 0, 2)
    return sample_images(crops, pixels.astype(np.float32, order="C"), reflect=True)


def degrade_video(
    crops: NDArray[np.uint8], degradation: str, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Return degraded mouth crops.

    Args:
        crops: Images of shape (frame_count, height, width[, 3]).
        degradation: "dim" scales intensity by 0.5 and "dark" by 0.05; "frozen" repeats the first
            frame; "covered" fills with the mean intensity. "dark" and "covered" add sensor noise.
            "warped" deforms all frames alike, which simulates another face.
        rng: The generator of the sensor noise and of the deformation.
    """
    if degradation == "warped":
        return _warp_crops(crops, rng)
    if degradation == "frozen":
        return crops[:1].repeat(len(crops), axis=0)
    intensities = (
        np.full(crops.shape, crops.mean(), "f4")
        if degradation == "covered"
        else crops * np.float32(_GAINS[degradation])
    )
    if degradation != "dim":
        intensities += _SENSOR_NOISE * rng.standard_normal(crops.shape, np.float32)
    return np.rint(intensities).clip(0, 255).astype(np.uint8)
