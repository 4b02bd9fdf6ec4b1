"""Resampling visual features to the audio frame times."""

import numpy as np

from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features


def interpolate_frames(frames: Features, times: FloatArray, target_times: FloatArray) -> Features:
    """Interpolate linearly in time, repeating the first and last frames outside the range.

    Args:
        frames: Feature matrix of shape (frame_count, dimension).
        times: The increasing time of each frame.
        target_times: The output times, in the same unit.

    Returns:
        Matrix of shape (len(target_times), dimension).
    """
    positions = np.interp(target_times, times, np.arange(len(times)))
    lower = positions.astype(int)
    upper = np.minimum(lower + 1, len(times) - 1)
    fraction = (positions - lower)[:, None]
    values = frames[upper] * fraction.astype(np.float32)
    values += frames[lower] * (1 - fraction).astype(np.float32)
    return values
