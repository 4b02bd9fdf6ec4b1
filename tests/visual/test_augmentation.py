"""Random warps of mouth crops."""

import numpy as np
import pytest

from htkav.visual.augmentation import Augmentation, augment_crops


@pytest.mark.parametrize("shape", [(3, 9, 14), (2, 12, 7, 3)])
def test_zero_strength_gives_the_crops_or_their_mirror_image(shape):
    crops = np.random.default_rng(0).integers(0, 255, shape, dtype=np.uint8)
    rng = np.random.default_rng(0)
    assert np.array_equal(augment_crops(crops, Augmentation(0, mirrors=False), rng), crops)
    results = {augment_crops(crops, Augmentation(0, mirrors=True), rng).tobytes() for _ in range(9)}
    assert results == {crops.tobytes(), crops[:, :, ::-1].tobytes()}


@pytest.mark.parametrize("seed", range(5))
def test_all_frames_get_one_small_warp(seed):
    crops = np.zeros((2, 72, 64), np.uint8)
    crops[:, 32:40, 28:36] = 255
    warped = augment_crops(crops, Augmentation(1, mirrors=True), np.random.default_rng(seed))
    assert np.array_equal(warped[0], warped[1])
    assert not np.array_equal(warped, crops)
    assert np.argwhere(warped[0] > 127).mean(axis=0) == pytest.approx([35.5, 31.5], abs=6)
