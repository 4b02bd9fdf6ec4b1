"""The sections of a report, which an experiment stores in `OUT/sections` as JSON."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from htkav.errors import HtkavError
from htkav.scoring.detection import DetCurve
from htkav.utils.files import decode_text, read_bytes, write_file
from htkav.utils.output_directory import OutputDirectory

_MAX_DET_POINT_COUNT = 400

# A JSON object with `title`, `note` and `rows`, the first of which is the header. A chart adds
# `series`, `labels` and perhaps `intervals`, a DET chart `curves`, and a matrix `confusions`. The
# optional flags are `main` (printed as well), `bars` (not lines) and `plain` (left-aligned text).
Section = dict[str, Any]
# The values of each series by its name, and then by the label of the step.
Series = Mapping[str, Mapping[str, float]]


def create_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[object]], note: str = ""
) -> Section:
    """Create a section that has only a table.

    Args:
        title: The heading.
        header: The name of each column.
        rows: The cells. The first of each row is its name.
        note: A paragraph below the heading.

    Returns:
        The section.
    """
    return {"title": title, "note": note, "rows": [list(header), *map(list, rows)]}


def create_chart(title: str, series: Series, labels: tuple[str, str], note: str = "") -> Section:
    """Create a section that has a chart and the table of its values.

    Args:
        title: The heading.
        series: The values of each series, by the label of the step on the x-axis.
        labels: The labels of the x-axis and the y-axis.
        note: A paragraph below the heading.

    Returns:
        The section.
    """
    steps = list(dict.fromkeys(step for values in series.values() for step in values))
    rows = [[name, *(values.get(step, "") for step in steps)] for name, values in series.items()]
    section = create_table(
        title, [f"system / {labels[0]}" if labels[0] else "system", *steps], rows, note
    )
    return section | {"series": series, "labels": labels}


def _subsample_curve(curve: DetCurve) -> list[list[float]]:
    """Return the curve's two error rates at evenly spaced indexes."""
    indexes = np.unique(np.linspace(0, len(curve.misses) - 1, _MAX_DET_POINT_COUNT).astype(int))
    return [rates[indexes].tolist() for rates in curve[1:]]


def create_det_chart(title: str, curves: Mapping[str, DetCurve], note: str = "") -> Section:
    """Create a section that has DET curves and a table of their EERs and minimum costs.

    Args:
        title: The heading.
        curves: The curve of each system, by its name.
        note: A paragraph below the heading.

    Returns:
        The section.
    """
    rows = [
        [name, 100 * curve.compute_eer()[0], curve.compute_min_dcf()]
        for name, curve in curves.items()
    ]
    section = create_table(title, ["system", "EER %", "minimum cost"], rows, note)
    return section | {"curves": {name: _subsample_curve(curve) for name, curve in curves.items()}}


def get_section_name(experiment: str) -> str:
    """Return the relative path of an experiment's sections."""
    return f"sections/{experiment}.json"


def write_sections(
    directory: OutputDirectory, experiment: str, sections: Sequence[Section], fingerprint: str = ""
) -> None:
    """Write the sections of one experiment.

    Args:
        directory: The directory of results.
        experiment: Names the file. The report orders experiments by this name.
        sections: Their values may be NumPy scalars.
        fingerprint: Identifies the experiment's inputs in the manifest.
    """
    text = json.dumps(sections, default=lambda scalar: scalar.item())
    name = get_section_name(experiment)
    directory.write(name, lambda path: write_file(path, text), fingerprint=fingerprint)


def read_sections(directory: Path) -> list[Section]:
    """Return the sections of every experiment in `directory`, in the order of their file names."""
    sections = []
    for path in sorted(directory.glob(get_section_name("*"))):
        try:
            for section in json.loads(decode_text(read_bytes(path))):
                header, *rows = section["rows"]
                sections.append(create_table(section["title"], header, rows) | section)
        except ValueError, KeyError, TypeError:
            raise HtkavError(f"{path}: is damaged; run the recipe again") from None
    return sections
