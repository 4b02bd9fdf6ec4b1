import numpy as np
import pytest

from htkav.neural.batches import LabelledVideo, store_examples


@pytest.fixture
def examples(tmp_path):
    """Videos in which a bar moves down for class 1, and up for class 0."""
    rng = np.random.default_rng(0)
    videos = []
    for index, frame_count in enumerate([1, 9, 12, 17, 30, 200]):
        crops = rng.integers(40, 60, (frame_count, 72, 64), dtype=np.uint8)
        rows = np.linspace(15, 50, frame_count).astype(int)[:: 1 if index % 2 else -1]
        for crop, row in zip(crops, rows, strict=True):
            crop[row : row + 8] = 200
        target_times = np.arange(4 * frame_count - 3) / 100
        targets = np.tile([index % 2, index], (len(target_times), 1))
        videos.append(LabelledVideo(crops, np.arange(frame_count) / 25, targets, target_times))
    return store_examples(videos, 25, tmp_path / "frames")
