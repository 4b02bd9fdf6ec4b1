"""Plots of parameter files and of projections."""

import logging
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from htkav.corpus.corpus import Corpus
from htkav.corpus.feature_index import PROJECTION_NAME, is_feature_directory
from htkav.corpus.matching import Matcher
from htkav.corpus.transcripts import list_label_files, read_transcripts
from htkav.errors import HtkavError, refuse_options
from htkav.formats.labels import Label
from htkav.formats.parameters import UNITS_PER_SECOND, Features, read_parameters
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.front_end import FrontEnd
from htkav.frontend.pipeline import FeaturePipeline
from htkav.frontend.preparation import FEATURES_NAME
from htkav.mouth.geometry import Crop
from htkav.report.charts import get_image_type, open_figure, save_figure
from htkav.report.component_plots import Sample, plot_components, read_samples
from htkav.subspace.projection import Projection
from htkav.utils.choices import Modality
from htkav.utils.output_guard import OutputGuard
from htkav.visual.kinds import EXTERNAL_KIND, LIP_SHAPE_KINDS, VisualPart, parse_kind
from htkav.visual.vectors import compute_visual_features, render_basis_image

_logger = logging.getLogger(__name__)

_MAX_BASIS_VECTOR_COUNT = 8
_COLOUR_MAP = "RdBu_r"


def _read_labels(path: Path, label_source: Path) -> list[Label]:
    """Return the labels of the parameter file `path`."""
    transcripts = read_transcripts(label_source)
    if transcripts[0].content == label_source:  # A single label file needs no matching by ID.
        return transcripts[0].read_labels()
    paths = Corpus.from_paths(path).get_paths()
    matcher = Matcher(transcripts, paths)
    (utterance_id,) = paths
    if not (transcript := matcher.find(utterance_id)):
        hint = matcher.describe_mismatch(utterance_id)
        raise HtkavError(f"{label_source}: has no labels for {path}{hint}")
    return transcript.read_labels()


def _plot_timed_labels(axes: Axes, labels: Sequence[Label]) -> None:
    """Draw the boundaries of the labels that have times, and their names above the axes."""
    names = []
    midpoints = []
    for label in labels:
        if label.end:
            start = (label.start or 0) / UNITS_PER_SECOND
            end = label.end / UNITS_PER_SECOND
            transform = axes.get_xaxis_transform()
            axes.vlines([start, end], 0, 1, "k", transform=transform, linewidth=0.7)
            names.append(label.name)
            midpoints.append((start + end) / 2)
    top_axis = axes.secondary_xaxis("top")
    top_axis.set_xticks(midpoints, names)
    top_axis.tick_params(length=0)


def _plot_parameters(path: Path, labels: Sequence[Label], output_path: Path) -> None:
    """Plot one-dimensional parameters as a waveform, and others as a heat map of z-scores."""
    values, period, kind = read_parameters(path)
    frame_count, dimension = values.shape
    duration = frame_count * period / UNITS_PER_SECOND
    with open_figure(10, 4) as figure:
        axes = figure.subplots()
        if dimension == 1:
            axes.plot(np.linspace(0, duration, frame_count), values, linewidth=0.5)
        else:
            finite_values = np.ma.masked_invalid(values)
            deviations = finite_values - finite_values.mean(axis=0)
            z_scores = deviations / (finite_values.std(axis=0) + 1e-9)
            image = axes.imshow(
                z_scores.T,
                _COLOUR_MAP,
                aspect="auto",
                vmin=-3,
                vmax=3,
                origin="lower",
                extent=(0, duration, 0.5, dimension + 0.5),
                interpolation="nearest",
            )
            figure.colorbar(image, label="z-score within the component", pad=0.01)
            axes.set_ylabel("component")
        _plot_timed_labels(axes, labels)
        axes.set(xlabel="seconds", xlim=(0, duration))
        untimed_text = " ".join(label.name for label in labels if label.end is None)
        figure.suptitle(f"{path.name}: {frame_count} frames of {kind}  {untimed_text}")
        save_figure(figure, output_path)


def _compute_part_boundaries(
    parts: Sequence[VisualPart], crop_shape: tuple[int, int], dimension: int
) -> list[int]:
    """Return the index at which each part but the first starts in a vector of `dimension`."""
    blank_crops = np.zeros((2, *crop_shape), np.uint8)
    widths = [
        0 if part.name in LIP_SHAPE_KINDS else compute_visual_features(blank_crops, part).shape[1]
        for part in parts
    ]
    lip_shape_width = (dimension - sum(widths)) // max(widths.count(0), 1)
    return np.cumsum([width or lip_shape_width for width in widths])[:-1].tolist()


def _plot_basis_images(row: Sequence[Axes], images: Sequence[Features], label: str) -> None:
    """Plot the image of each spliced frame, on one colour scale."""
    limit = max(float(abs(image).max()) for image in images) or 1
    for axes, image in zip(row, images, strict=True):
        if len(image) == 1:
            axes.imshow(image, _COLOUR_MAP, vmin=-limit, vmax=limit, aspect="auto")
        else:
            axes.imshow(image, _COLOUR_MAP, vmin=-limit, vmax=limit)
        axes.set(xticks=[], yticks=[])
    row[0].set_ylabel(label)


def _plot_basis(front_end: FrontEnd, projection: Projection, output_path: Path) -> None:
    """Plot the first basis vectors as images, one for each part and spliced frame."""
    crop = Crop.parse(front_end.crop)
    crop_shape = (crop.height, crop.width)
    parts = parse_kind(front_end.visual)
    boundaries = _compute_part_boundaries(parts, crop_shape, projection.input_width)
    frame_count = 2 * projection.context + 1
    basis_vectors = projection.matrix.T[:_MAX_BASIS_VECTOR_COUNT].reshape(
        -1, frame_count, projection.input_width
    )
    is_spliced = frame_count > 1
    row_count = len(basis_vectors) * len(parts) if is_spliced else len(parts)
    column_count = frame_count if is_spliced else len(basis_vectors)
    with open_figure(1.4 * column_count + 1, 1.1 * row_count + 0.6) as figure:
        grid = figure.subplots(row_count, column_count, squeeze=False)
        for vector_index, basis_vector in enumerate(basis_vectors):
            part_weights = np.split(basis_vector, boundaries, axis=1)
            for part_index, (part, weights) in enumerate(zip(parts, part_weights, strict=True)):
                if is_spliced:
                    row = list(grid[vector_index * len(parts) + part_index])
                else:
                    row = [grid[part_index, vector_index]]
                images = [render_basis_image(values, part, crop_shape) for values in weights]
                _plot_basis_images(row, images, f"{part.name} {vector_index + 1}")
        if is_spliced:
            step_seconds = projection.step * front_end.acoustic_config.targetrate / UNITS_PER_SECOND
            for offset, axes in enumerate(grid[0], -projection.context):
                axes.set_title(f"{1000 * offset * step_seconds:+.0f} ms", fontsize="medium")
        save_figure(figure, output_path)


def _find_samples(directory: Path, pipeline: FeaturePipeline) -> list[Sample]:
    """Return crops and features of the data that `directory` was made of, if they still exist."""
    candidates = [pipeline.feature_directory or directory / FEATURES_NAME, directory]
    path = next(filter(is_feature_directory, map(Path, candidates)), None)
    if not path or pipeline.require_front_end().visual == EXTERNAL_KIND:
        return []
    try:
        feature_set = FeatureSet.load(path)
        target = (
            pipeline if pipeline.streams else feature_set.create_pipeline([Modality.VISUAL], {})
        )
        feature_set.check_compatibility(target, directory)
    except HtkavError:  # The directory has been filled with other features since.
        return []
    return read_samples(feature_set, target.select([Modality.VISUAL]))


def plot_features(
    path: Path, output_path: Path, *, label_source: Path | None = None, overwrite: bool = False
) -> None:
    """Plot a parameter file, or what the main components of reduced visual features respond to.

    Args:
        path: A parameter file; or a feature, model or speaker directory, or its `projection.npz`.
        output_path: A PNG, SVG or PDF file.
        label_source: Labels to draw over a parameter file.
        overwrite: Whether `output_path` may replace a file of another type.
    """
    directory = path.parent if path.name == PROJECTION_NAME and not path.is_dir() else path
    input_paths = chain(
        [path], list_label_files(label_source), FeaturePipeline.list_files(directory)
    )
    guard = OutputGuard(input_paths, overwrite=overwrite)
    guard.check_file(output_path, get_image_type(output_path))
    if not directory.is_dir():
        labels = _read_labels(path, label_source) if label_source else []
        _plot_parameters(path, labels, output_path)
        return
    refuse_options("a projection is plotted", labels=label_source)
    pipeline = FeaturePipeline.load(directory)
    front_end = pipeline.front_end
    if front_end and (pipeline.projection or front_end.network):
        if samples := _find_samples(directory, pipeline):
            plot_components(samples, front_end.visual_rate, output_path)
            return
        if front_end.network or not front_end.uses_only_crops:
            raise HtkavError(
                f"{path}: the crops of its features cannot be read; name a parameter file"
            )
        _logger.warning("%s: its recordings cannot be read, so only weights are plotted", path)
    if not pipeline.projection:
        raise HtkavError(f"{path}: has no projection to plot; name a parameter file")
    _plot_basis(pipeline.require_front_end(directory), pipeline.projection, output_path)
