"""Training batches, which need no PyTorch."""

import numpy as np
import pytest

from htkav.neural.batches import BATCH_FRAME_COUNT, BatchSampler
from htkav.neural.inputs import MeanImage, resize_crops, sample_motion
from htkav.neural.network import Network, resample_frames
from htkav.visual.augmentation import IDENTITY


@pytest.mark.parametrize("seed", range(5))
def test_batch_is_a_function_of_the_seed_with_consistent_sequences(examples, seed):
    sampler = BatchSampler(examples, Network(25, 2, 1, mirrors=True))
    batch, again = (sampler.draw_batch(np.random.default_rng(seed)) for _ in range(2))
    assert all(len(array) == BATCH_FRAME_COUNT for array in batch)
    assert all(map(np.array_equal, batch, again, strict=True))
    assert batch.images.dtype == np.float32
    assert np.isfinite(batch.images).all()
    assert batch.weights.sum(axis=1) == pytest.approx(1)
    assert (batch.targets[..., 0] == batch.targets[..., 1] % 2).all()
    for index in np.unique(batch.sequence_indices):
        is_inside = batch.sequence_indices == index
        assert len(np.unique(batch.targets[is_inside], axis=0)) == 1
        assert not batch.images[is_inside][0, 2].any()  # No difference from the previous sequence.


def test_input_is_invariant_to_brightness_and_contrast():
    crops = np.random.default_rng(0).integers(0, 100, (5, 8, 8), dtype=np.uint8)
    inputs = []
    for frames in map(resize_crops, (crops, 2 * crops + 30)):
        inputs.append(sample_motion(frames, MeanImage.compute(frames), 1, IDENTITY)[0])
    assert abs(inputs[0] - inputs[1]).mean() < 0.05 * abs(inputs[0]).mean()


def test_frames_are_resampled_to_the_network_rate_across_gaps():
    times = np.delete(np.arange(51) / 50, [20, 21, 22]) + 3
    frames = np.rint(100 * (times - 3)).astype(np.uint8)[:, None, None].repeat(2, axis=1)
    resampled, new_times = resample_frames(frames, times, 25)
    assert new_times == pytest.approx(3 + np.arange(26) / 25)
    assert resampled[:, 1, 0].tolist() == list(range(0, 101, 4))
