"""Figures, line charts and DET curves. Names are plotted literally, never as math text."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.scoring.detection import DetCurve
from htkav.utils.files import FileType, open_atomic
from htkav.utils.output_guard import create_parent

_RC_PARAMS: Any = {"text.parse_math": False, "svg.hashsalt": "htkav", "svg.fonttype": "none"}
_IMAGE_TYPES = {
    ".png": FileType("a PNG image", rb"\x89PNG"),
    ".svg": FileType("an SVG image", rb"\s*<.*<svg|\s*<svg"),
    ".pdf": FileType("a PDF file", rb"%PDF"),
}
_DPI = 110
_COLOUR_COUNT = 10
_LINE_STYLES = ("-", "--", ":")
_BAR_GROUP_WIDTH = 0.8
_HATCHES = ("", "//", "..")
_MARKERS = "os^Dv"
_MAX_HORIZONTAL_LABEL_LENGTH = 45  # In characters, of all the x-axis tick labels together.
_DET_TICK_PERCENTAGES = (0.1, 0.5, 2, 5, 10, 20, 40, 60)
_MIN_PROBABILITY = _DET_TICK_PERCENTAGES[0] / 100  # Lower rates are drawn at the first tick.


@contextlib.contextmanager
def open_figure(width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of `width` by `height` inches, which must be saved inside the context."""
    with rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure(figsize=(width, height), layout="constrained")


def get_image_type(path: Path) -> FileType:
    """Return the file type of the extension of `path`. Raise `HtkavError` if it is unsupported."""
    if (suffix := path.suffix.lower()) not in _IMAGE_TYPES:
        raise HtkavError(f"{path}: the name of an image must end in .png, .svg or .pdf")
    return _IMAGE_TYPES[suffix]


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` atomically, in the format of the extension of `path`."""
    get_image_type(path)
    with open_atomic(create_parent(path)) as file:
        figure.savefig(file, format=path.suffix.lower().removeprefix("."), dpi=_DPI)


def render_svg(figure: Figure) -> str:
    """Return `figure` as an `<svg>` element without metadata."""
    buffer = io.StringIO()
    empty_metadata = dict.fromkeys(("Date", "Creator", "Type", "Format"))
    figure.savefig(buffer, format="svg", metadata=empty_metadata)
    document = buffer.getvalue()
    return document[document.index("<svg") :]


def _add_grid_and_legend(axes: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    axes.legend(
        handles, names, frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)
    )


def _get_line_style(index: int) -> dict[str, Any]:
    cycle_index, colour_index = divmod(index, _COLOUR_COUNT)
    return {"color": f"C{colour_index}", "linestyle": _LINE_STYLES[cycle_index % len(_LINE_STYLES)]}


def plot_series(
    axes: Axes,
    series: Mapping[str, Mapping[str, float]],
    labels: tuple[str, str],
    intervals: Mapping[str, Mapping[str, Sequence[float]]],
    *,
    as_bars: bool,
) -> None:
    """Plot a line, or bars, for each series over a categorical x-axis.

    Args:
        axes: The axes to plot on.
        series: The values of each series, by the label of the step on the x-axis.
        labels: The labels of the x-axis and the y-axis.
        intervals: The lower and the upper limit of those values that have them.
        as_bars: Whether the steps are not on a scale, so that lines between them would mislead.
    """
    steps = list(dict.fromkeys(step for values in series.values() for step in values))
    width = (_BAR_GROUP_WIDTH if as_bars else 0) / len(series)
    handles: list[Any] = []
    for index, (name, values) in enumerate(series.items()):
        offset = width * (index - (len(series) - 1) / 2)
        positions = {step: steps.index(step) + offset for step in values}
        points = list(positions.values()), list(values.values())
        style = _get_line_style(index)
        if as_bars:
            hatch = _HATCHES[index // _COLOUR_COUNT % len(_HATCHES)]
            handles.append(axes.bar(*points, 0.9 * width, color=style["color"], hatch=hatch))
        else:
            marker = _MARKERS[index % len(_MARKERS)]
            handles += axes.plot(*points, marker=marker, markersize=4, clip_on=False, **style)
        for step, limits in intervals.get(name, {}).items():
            colour = "black" if as_bars else style["color"]
            axes.plot([positions[step]] * len(limits), limits, "_-", color=colour, linewidth=0.8)
    rotation = 30 if sum(map(len, steps)) > _MAX_HORIZONTAL_LABEL_LENGTH else 0
    axes.set_xticks(range(len(steps)), steps, rotation=rotation)
    axes.set(xlabel=labels[0], ylabel=labels[1], ylim=(0, None), axisbelow=True)
    _add_grid_and_legend(axes, handles, list(series))


def _compute_probit(probabilities: FloatArray) -> list[float]:
    clipped = np.clip(probabilities, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return list(map(NormalDist().inv_cdf, clipped.tolist()))


def plot_det_curves(axes: Axes, curves: Mapping[str, DetCurve]) -> None:
    """Plot miss rates against false alarm rates, on probit scales.

    Args:
        axes: The axes to plot on.
        curves: Each curve by its name. The legend adds its equal error rate.
    """
    names = []
    handles = []
    for index, (name, curve) in enumerate(curves.items()):
        style = _get_line_style(index)
        handles += axes.plot(*map(_compute_probit, (curve.false_alarms, curve.misses)), **style)
        eer, _ = curve.compute_eer()
        axes.plot(*_compute_probit(np.array([eer, eer])), "o", color=style["color"], markersize=4)
        names.append(f"{name} (EER {100 * eer:.1f}%)")
    ticks = _compute_probit(np.array(_DET_TICK_PERCENTAGES) / 100)
    lowest, *others = (f"{percentage:g}" for percentage in _DET_TICK_PERCENTAGES)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"≤{lowest}", *others])
    limits = ticks[0] - 0.15, ticks[-1]
    axes.set(xlabel="false alarms (%)", ylabel="misses (%)", xlim=limits, ylim=limits, aspect=1)
    _add_grid_and_legend(axes, handles, names)
