"""Random, augmented batches of training frames."""

import math
from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.neural.inputs import SOURCE_SIZE, MeanImage, resize_crops, sample_motion, stack_channels
from htkav.neural.network import Network, resample_frames
from htkav.visual.timing import interpolate_frames

BATCH_FRAME_COUNT = 256
_MAX_SEQUENCE_SECONDS = 2.5
_MAX_LOG_SPEED = 0.2
_MAX_LOG_GAIN = 0.2
_MIXUP_ALPHA = 0.4
_MAX_MASKED_FRACTION = 0.15

Targets = NDArray[np.int64]


class LabelledVideo(NamedTuple):
    """The crops of an utterance, and the classes to predict.

    Attributes:
        crops: Grey images of shape (frame_count, height, width).
        times: Their times, in seconds.
        targets: Class indices of shape (target_count, task_count), for the part that is trained on.
        target_times: The increasing times of `targets`, in seconds.
    """

    crops: NDArray[np.uint8]
    times: FloatArray
    targets: Targets
    target_times: FloatArray


class Example(NamedTuple):
    """A `LabelledVideo` at the network's size and frame rate, with its target times in frames."""

    frames: NDArray[np.uint8]
    mean_image: MeanImage
    targets: Targets
    target_positions: FloatArray

    @property
    def length(self) -> float:
        """The distance from the first target to the last, in frames."""
        return float(self.target_positions[-1] - self.target_positions[0])


class Batch(NamedTuple):
    """Concatenated sequences, each of which mixes two examples. The first axis is the frame.

    Attributes:
        images: The network's input.
        sequence_indices: The sequence of each frame.
        targets: Of shape (frame_count, 2, task_count): the classes of both examples.
        weights: Of shape (frame_count, 2): the fraction of each example in the mixture.
    """

    images: Features
    sequence_indices: Targets
    targets: Targets
    weights: Features


def store_examples(videos: Iterable[LabelledVideo], frame_rate: float, path: Path) -> list[Example]:
    """Return the examples of `videos`, whose frames are mapped from the new file `path`."""
    rows = []
    with path.open("wb") as file:
        for video in videos:
            frames, times = resample_frames(resize_crops(video.crops), video.times, frame_rate)
            positions = np.interp(video.target_times, times, np.arange(len(times)))
            rows.append((len(frames), MeanImage.compute(frames), video.targets, positions))
            file.write(frames.data)
    stored = np.asarray(np.memmap(path, np.uint8, "r")).reshape(-1, SOURCE_SIZE, SOURCE_SIZE)
    sequences = np.split(stored, np.cumsum([row[0] for row in rows])[:-1])
    return [Example(frames, *row[1:]) for frames, row in zip(sequences, rows, strict=True)]


class _Window(NamedTuple):
    """The `sample_motion` of the frames that cover `length` frames from `start` of an example."""

    example: Example
    start: float
    length: float
    motion: Features
    mean: Features
    frame_count: int

    def resample(self, frame_count: int) -> tuple[Features, Targets]:
        """Return the motion and the targets, stretched to `frame_count` frames."""
        positions = self.start + np.arange(frame_count) * (self.length / max(frame_count - 1, 1))
        rows = self.motion.reshape(len(self.motion), -1)
        motion = interpolate_frames(rows, np.floor(self.start) + np.arange(len(rows)), positions)
        indices = self.example.target_positions.searchsorted(positions)
        return motion.reshape(-1, *self.mean.shape), self.example.targets.take(
            indices, 0, mode="clip"
        )


class BatchSampler:
    """Draws batches of `BATCH_FRAME_COUNT` frames for `network`, as a function of a generator."""

    def __init__(self, examples: Sequence[Example], network: Network) -> None:
        self._examples = examples
        self._zoom = network.zoom
        self._augmentation = network.augmentation
        self._max_length = _MAX_SEQUENCE_SECONDS * network.frame_rate
        self._cumulative_counts = list(
            accumulate(max(e.length / self._max_length, 1) for e in examples)
        )

    def _draw_window(self, rng: np.random.Generator) -> _Window:
        """Return a warped part of a random example, and the frame count of a random speed."""
        choice, placement, speed, gain = rng.random(4).tolist()
        counts = self._cumulative_counts
        example = self._examples[bisect(counts, choice * counts[-1])]
        length = min(example.length, self._max_length)
        # Windows are clipped to the example, so that its ends are drawn as often as its middle.
        offset = placement * (example.length + length) - length
        start = example.target_positions[0] + min(max(offset, 0), example.length - length)
        first = int(start)
        frames = example.frames[first : int(start + length) + 2]
        warp = self._augmentation.draw_warp(rng)
        motion, mean = sample_motion(frames, example.mean_image, self._zoom, warp)
        frame_count = round(length * math.exp(_MAX_LOG_SPEED * (2 * speed - 1))) + 1
        gain = math.exp(_MAX_LOG_GAIN * (2 * gain - 1))
        return _Window(example, start, length, gain * motion, gain * mean, frame_count)

    def draw_batch(self, rng: np.random.Generator) -> Batch:
        """Return sequences of random warp, speed, gain and time mask, each mixed with the next."""
        windows = [self._draw_window(rng)]
        while sum(window.frame_count for window in windows) < BATCH_FRAME_COUNT:
            windows.append(self._draw_window(rng))
        frame_counts = [window.frame_count for window in windows]
        fractions = rng.beta(_MIXUP_ALPHA, _MIXUP_ALPHA, len(windows))
        weights = np.sort(np.column_stack([fractions, 1 - fractions]))[:, ::-1].astype(np.float32)
        images = []
        targets = []
        for index, (window, (weight, other_weight)) in enumerate(
            zip(windows, weights, strict=True)
        ):
            other = windows[(index + 1) % len(windows)]
            motion, own_targets = window.resample(window.frame_count)
            other_motion, other_targets = other.resample(window.frame_count)
            mean = weight * window.mean + other_weight * other.mean
            images.append(stack_channels(weight * motion + other_weight * other_motion, mean))
            centre, width = rng.random(2) * [1, _MAX_MASKED_FRACTION]
            images[-1][abs(np.linspace(0, 1, window.frame_count) - centre) < width / 2] = 0
            targets.append(np.stack([own_targets, other_targets], axis=1))
        arrays = (
            np.concatenate(images),
            np.arange(len(windows)).repeat(frame_counts),
            np.concatenate(targets),
            weights.repeat(frame_counts, axis=0),
        )
        return Batch._make(array[:BATCH_FRAME_COUNT] for array in arrays)
