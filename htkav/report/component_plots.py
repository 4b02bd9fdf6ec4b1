"""Showing what the visual features respond to, by averaging the crops that they were computed of.

The weights of a discriminant cancel noise, so as an image they are speckle, and those of a network
are no image at all. The mean crop at a high value of a feature is readable for any front end.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.formats.parameters import UNITS_PER_SECOND, Features
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.pipeline import FeaturePipeline
from htkav.frontend.visual_features import CACHE_NAME, convert_crops_to_grey, load_aligned_crops
from htkav.media.container import Image
from htkav.report.charts import open_figure, save_figure
from htkav.subspace.scatter import Scatter
from htkav.utils.choices import Modality
from htkav.visual.timing import interpolate_frames

_COMPONENT_COUNT = 6
_MAX_UTTERANCE_COUNT = 200
_MAX_FRAME_COUNT = 300  # Of each utterance.
_TAIL_FRACTION = 0.1
_OFFSET_STEP_SECONDS = 0.08
_OFFSET_STEPS = np.arange(-2, 3)

Sample = tuple[Image, Features]


def read_samples(feature_set: FeatureSet, pipeline: FeaturePipeline) -> list[Sample]:
    """Return the crops of some utterances whose recordings exist, with each crop's features."""
    corpus = feature_set.corpus
    front_end = feature_set.pipeline.require_front_end(feature_set.origin)
    shift = pipeline.period / UNITS_PER_SECOND
    indices = range(0, len(corpus), 1 + len(corpus) // _MAX_UTTERANCE_COUNT)
    samples = []
    with tempfile.TemporaryDirectory() as directory:  # The first cache is written to.
        Path(directory, CACHE_NAME).mkdir()
        cache_roots = [Path(directory), *corpus.feature_indexes]
        for index, frames in feature_set.iterate_streams(pipeline, lambda *_: None, indices):
            with contextlib.suppress(HtkavError):
                crops, first_time = load_aligned_crops(corpus[index], front_end, cache_roots)
                values = frames[Modality.VISUAL]
                times = first_time + shift * np.arange(len(values))
                values = interpolate_frames(values, times, crops.times[:_MAX_FRAME_COUNT])
                samples.append((convert_crops_to_grey(crops.images[:_MAX_FRAME_COUNT]), values))
    return samples


def _average_tails(samples: list[Sample], offsets: NDArray[np.int64]) -> Iterator[FloatArray]:
    """Yield, for each principal component, the mean motion around its low and its high values.

    Each array has shape (2, len(offsets), height, width). Motion is a crop less its utterance's
    mean crop, and `offsets` are in frames.
    """
    features = np.concatenate([values for _, values in samples])
    scores = features @ Scatter().add(features).fit_pca(_COMPONENT_COUNT)
    motion = np.concatenate([crops - crops.mean(axis=0, dtype="f4") for crops, _ in samples])
    lengths = [len(crops) for crops, _ in samples]
    ends = np.cumsum(lengths).repeat(lengths)[:, None]
    starts = ends - np.repeat(lengths, lengths)[:, None]
    neighbours = (np.arange(len(motion))[:, None] + offsets).clip(starts, ends - 1)
    count = max(round(_TAIL_FRACTION * len(motion)), 1)
    for order in scores.argsort(axis=0).T:
        yield np.array(
            [motion[neighbours[t]].mean(axis=0) for t in (order[:count], order[-count:])]
        )


def plot_components(samples: list[Sample], frame_rate: float, output_path: Path) -> None:
    """Plot the mean crops at each main component's extremes, and their difference over time."""
    offsets = _OFFSET_STEPS * max(round(_OFFSET_STEP_SECONDS * frame_rate), 1)
    mean_crop = np.mean([crops.mean(axis=0) for crops, _ in samples], axis=0)
    tails = list(_average_tails(samples, offsets))
    mean_images = np.array([mean_crop + tail[:, len(offsets) // 2] for tail in tails])
    titles = ["lowest tenth", "highest tenth"]
    titles += [f"{1000 * offset / frame_rate:+.0f} ms" for offset in offsets]
    with open_figure(1.4 * len(titles) + 0.4, 1.5 * len(tails) + 0.8) as figure:
        figure.suptitle(
            "Mean crops by the main components of the visual features, and highest less lowest "
            "(red is brighter)",
            fontsize="medium",
        )
        grid = figure.subplots(len(tails), len(titles), squeeze=False)
        for index, (row, (low, high)) in enumerate(zip(grid, tails, strict=True)):
            for axes, image in zip(row, mean_images[index], strict=False):
                axes.imshow(image, "gray", vmin=mean_images.min(), vmax=mean_images.max())
            limit = float(abs(high - low).max()) or 1
            for axes, image in zip(row[2:], high - low, strict=True):
                axes.imshow(image, "RdBu_r", vmin=-limit, vmax=limit)
            row[0].set_ylabel(f"component {index + 1}")
        for axes in grid.flat:
            axes.set(xticks=[], yticks=[])
        for axes, title in zip(grid[0], titles, strict=True):
            axes.set_title(title, fontsize="medium")
        save_figure(figure, output_path)
