"""Choosing the weights of late fusion (Lucey 9.3.4)."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from htkav.formats.models import FloatArray


def search_weights(
    compute_error: Callable[[FloatArray], float], classifier_count: int = 2
) -> FloatArray:
    """Grid-search the weights that minimise `compute_error`.

    Args:
        compute_error: Maps weights of shape (classifier_count,), which sum to 1, to an error.
        classifier_count: The number of weights.

    Returns:
        Of the grid points with the minimum error, the one nearest to their centroid.
    """
    step_count = max({2: 20, 3: 10, 4: 8}.get(classifier_count, 4), 1)
    partitions = combinations(range(step_count + classifier_count - 1), classifier_count - 1)
    grid = (
        np.array(
            [
                np.diff([-1, *boundaries, step_count + classifier_count - 1]) - 1
                for boundaries in partitions
            ]
        )
        / step_count
    )
    errors = np.array([compute_error(weights) for weights in grid])
    minima = grid[errors <= errors.min() + 1e-12]
    return minima[np.linalg.norm(minima - minima.mean(axis=0), axis=1).argmin()]


def scale_weights(clean_weights: ArrayLike, reliabilities: ArrayLike) -> FloatArray:
    """Scale the weights for clean data by each classifier's reliability (9.32, 9.37).

    Args:
        clean_weights: Weights of shape (classifiers,).
        reliabilities: Shape (classifiers,) or (classifiers, utterances), clipped to (0, 1]. Each
            is the cepstral variance (9.33, where the printed ratio is inverted) or the score
            dispersion (9.35), as a fraction of its value in training.

    Returns:
        Weights of the shape of `reliabilities`, which sum to 1 over the classifiers.
    """
    scaled = (np.clip(reliabilities, 1e-9, 1).T * np.asarray(clean_weights)).T
    return scaled / scaled.sum(axis=0)
