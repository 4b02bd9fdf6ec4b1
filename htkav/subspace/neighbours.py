"""Frame splicing and deltas. Both pad by repeating the first and last frames."""

import numpy as np

from htkav.formats.parameters import Features


def splice_frames(frames: Features, *, context: int, step: int = 1) -> Features:
    """Concatenate each frame with its neighbours.

    Args:
        frames: Feature matrix of shape (frame_count, dimension).
        context: Number of neighbours on each side.
        step: Distance between neighbours, in frames.

    Returns:
        Matrix of shape (frame_count, dimension * (2 * context + 1)).
    """
    indices = np.arange(len(frames))[:, None] + step * np.arange(-context, context + 1)
    return frames.take(indices, axis=0, mode="clip").reshape(len(frames), -1)


def compute_deltas(
    frames: Features, *, window: int = 2, simple: bool = False, step: int = 1
) -> Features:
    """Compute the regression slope of each column over time.

    Args:
        frames: Feature matrix of shape (frame_count, dimension).
        window: Number of neighbours on each side.
        simple: Whether to use only the outermost neighbours (HTK's SIMPLEDIFFS).
        step: Distance between neighbours, in frames.

    Returns:
        Matrix of the same shape as `frames`.
    """
    frame_count = len(frames)
    margin = window * step
    padded = frames.take(np.arange(-margin, frame_count + margin), axis=0, mode="clip")
    lags = [window] if simple else range(1, window + 1)
    scale = 2 * sum(lag * lag for lag in lags)
    deltas = np.zeros_like(frames)
    for lag in lags:
        later = padded[margin + lag * step :]
        earlier = padded[margin - lag * step :]
        deltas += (later[:frame_count] - earlier[:frame_count]) * (lag / scale)
    return deltas
