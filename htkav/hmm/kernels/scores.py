"""The searches' interface to output densities: log scores, computed lazily in blocks of frames."""

import numpy as np


class Scorer:
    """Caches the scores of one block of frames per state. Subclasses implement `score_block`."""

    def __init__(self, state_count):
        self.cache = np.empty((state_count, BLOCK), np.float32)  # noqa: F821 (from scores.pxd)
        self.cached_block = np.full(state_count, -1, np.intc)

    def score_block(self, state, block):
        """Write the scores of `state` for the frames of `block` to `cache[state]`."""
