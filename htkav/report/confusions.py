"""The confusion matrix of words, phones or visemes, as a CSV file and as a shaded plot."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

lazy import numpy as np
lazy from matplotlib.figure import Figure

from htkav.formats.tables import write_table
from htkav.utils.files import FileType
from htkav.utils.output_guard import create_parent
lazy from htkav.report.charts import get_image_type, open_figure, save_figure

# A reference label, a hypothesis label and their count. None marks an insertion or a deletion.
type Confusion = tuple[str | None, str | None, int]

_CORNER = "reference/hypothesis"
_CSV_TYPE = FileType("a confusion matrix", f"{_CORNER},".encode())
_INSERTED = "(inserted)"
_DELETED = "(deleted)"
_OTHER = "(other words)"  # No label contains a blank.
_MAX_PLOTTED_LABELS = 60
_MAX_TICK_LENGTH = 24
_CELL_INCHES = 0.24
_MARGIN_INCHES = 2.2


def _create_matrix(confusions: Iterable[Confusion]) -> tuple[list[str], Iterator[list[int]]]:
    """Return the sorted labels, and a row for each. Deletions and insertions come last."""
    counts = Counter[tuple[str | None, str | None]]()
    for reference, hypothesis, count in confusions:
        counts[reference, hypothesis] += count
    labels = sorted({label for pair in counts for label in pair if label is not None})
    axis = [*labels, None]
    return labels, ([counts.get((row, column), 0) for column in axis] for row in axis)


def _merge_rare_labels(confusions: list[Confusion]) -> list[Confusion]:
    """Keep the `_MAX_PLOTTED_LABELS` labels that take part in the most errors."""
    error_counts = Counter[str | None]()
    for reference, hypothesis, count in confusions:
        for label in filter(None, (reference, hypothesis)):
            error_counts[label] += 0 if reference == hypothesis else count
    names = {label: label for label, _ in error_counts.most_common(_MAX_PLOTTED_LABELS)}
    names[None] = None
    return [(names.get(r, _OTHER), names.get(h, _OTHER), count) for r, h, count in confusions]


def plot_confusions(figure: Figure, confusions: list[Confusion]) -> None:
    """Resize `figure`, and draw the counts, each shaded by its fraction of its row."""
    labels, rows = _create_matrix(_merge_rare_labels(confusions))
    counts = np.array(list(rows))
    percentages = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    cell_inches = max(_CELL_INCHES, 0.08 * len(str(counts.max())), 3 / len(counts))
    side = _MARGIN_INCHES + cell_inches * len(counts)
    figure.set_size_inches(side + 0.8, side - 0.6)
    axes = figure.subplots()
    mesh = axes.pcolormesh(percentages, cmap="Blues", vmin=0, vmax=100, rasterized=True)
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if percentages[row, column] > 55 else "black"
        position = column + 0.5, row + 0.5
        axes.text(*position, str(counts[row, column]), c=colour, ha="center", va="center", size=7)
    ticks = np.arange(0.5, len(counts))
    names = [label[:_MAX_TICK_LENGTH] for label in labels]
    axes.set_xticks(ticks, [*names, _DELETED], rotation=90, size=8)
    axes.set_yticks(ticks, [*names, _INSERTED], size=8)
    axes.set(xlabel="hypothesis", ylabel="reference", aspect=1, ylim=(len(counts), 0))
    figure.colorbar(mesh, label="fraction of the row (%)", shrink=0.6)


def get_confusion_file_type(path: Path) -> FileType:
    """Return the type that the extension of `path` selects: CSV, or an image."""
    return _CSV_TYPE if path.suffix.lower() == ".csv" else get_image_type(path)


def write_confusions(path: Path, confusions: list[Confusion]) -> None:
    """Write the whole matrix as CSV, or its plot, by the extension of `path`."""
    if get_confusion_file_type(path) is _CSV_TYPE:
        labels, rows = _create_matrix(confusions)
        named_rows = ([name, *row] for name, row in zip([*labels, _INSERTED], rows, strict=True))
        write_table(create_parent(path), [_CORNER, *labels, _DELETED], named_rows)
        return
    with open_figure(1, 1) as figure:
        plot_confusions(figure, confusions)
        save_figure(figure, path)
