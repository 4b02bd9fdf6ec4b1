"""One self-contained HTML page and one CSV file, from a directory of results."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np
from jinja2 import Environment

from htkav.errors import HtkavError
from htkav.formats.results import Counts
from htkav.formats.tables import write_table
from htkav.report.charts import open_figure, plot_det_curves, plot_series, render_svg
from htkav.report.confusions import plot_confusions
from htkav.report.results import ExperimentScore, read_scores
from htkav.report.sections import Section, read_sections
from htkav.report.summaries import summarise_models, summarise_scores
from htkav.report.tags import CLEAN_CONDITION
from htkav.report.text_tables import format_table
from htkav.scoring.detection import DetCurve
from htkav.utils.files import FileType, write_file
from htkav.utils.output_guard import OutputGuard
from htkav.version import __version__

_CSV_TYPE = FileType("a table from htkav report", rb"(?:system,snr,wer,words|section,row,column),")
_PAGE_TYPE = FileType("a page from htkav report", rb"<!DOCTYPE html>.*<p>Made by htkav ")
_SCORE_HEADER = (
    *("system", "snr", "wer", "words"),
    *Counts._fields,
    *("correct", "wer_low", "wer_high", "noise", "condition"),
)
_CELL_HEADER = ("section", "row", "column", "value")
_PRINTED_TITLE_PREFIXES = ("Word error", "Table")


def _format_cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.2f}" if abs(value) < 10 else f"{value:.1f}"


def _render_chart(section: Section) -> str:
    """Return the section's chart as an SVG element, or "" if it has only a table."""
    if "series" in section:
        with open_figure(8.4, 3.4) as figure:
            values = section["series"], section["labels"], section.get("intervals", {})
            plot_series(figure.subplots(), *values, as_bars=section.get("bars", False))
            return render_svg(figure)
    if "confusions" in section:
        with open_figure(1, 1) as figure:
            plot_confusions(figure, section["confusions"])
            return render_svg(figure)
    if "curves" in section:
        curves = {}
        for name, points in section["curves"].items():
            rates = np.array(points)
            thresholds = np.zeros_like(rates[0])  # They are neither stored nor plotted.
            curves[name] = DetCurve(thresholds, *rates)
        with open_figure(8.4, 4.2) as figure:
            plot_det_curves(figure.subplots(), curves)
            return render_svg(figure)
    return ""


def _create_score_row(score: ExperimentScore) -> list[object]:
    snr: object = CLEAN_CONDITION
    if score.snr is not None:
        snr = int(score.snr) if score.snr.is_integer() else score.snr
    return [
        score.name,
        snr,
        round(score.wer, 2),
        score.counts.words,
        *score.counts,
        round(score.percent_correct, 2),
        *(score.interval or ("", "")),
        score.noise or "",
        score.condition or "",
    ]


def _create_cell_rows(sections: Sequence[Section]) -> Iterator[list[object]]:
    for section in sections:
        header, *rows = section["rows"]
        for row in rows:
            for column_name, value in zip(header[1:], row[1:], strict=False):
                rounded = round(value, 4) if isinstance(value, float) else value
                yield [section["title"], row[0], column_name, rounded]


def _render_page(title: str, sections: Sequence[Section]) -> str:
    source = (files("htkav.report") / "page.html.j2").read_text()
    template = Environment(autoescape=True, trim_blocks=True).from_string(source)
    return template.render(title=title, sections=sections, version=__version__)


def write_report(directory: Path, title: str, *, overwrite: bool = False) -> str:
    """Write `results.csv` and `report.html`.

    The CSV file has a row for each score or, if there is none, for each cell of the sections.

    Args:
        directory: Contains `scores`, `sections` and `models`, and receives the two files.
        title: The heading of the page.
        overwrite: Whether to replace files that are not reports.

    Returns:
        The main tables as text.
    """
    csv_path = directory / "results.csv"
    page_path = directory / "report.html"
    guard = OutputGuard(overwrite=overwrite)
    guard.check_file(csv_path, _CSV_TYPE)
    guard.check_file(page_path, _PAGE_TYPE)
    scores = read_scores(directory / "scores")
    stored_sections = read_sections(directory)
    if scores:
        write_table(csv_path, _SCORE_HEADER, map(_create_score_row, scores))
    elif stored_sections:
        write_table(csv_path, _CELL_HEADER, _create_cell_rows(stored_sections))
    else:
        raise HtkavError(
            f"{directory}: has no scores/CONDITION/SYSTEM.json from htkav score --json"
        )
    sections = [
        *summarise_scores(scores),
        *stored_sections,
        *summarise_models(directory / "models"),
    ]
    for section in sections:
        section["chart"] = _render_chart(section)
        section["cells"] = [list(map(_format_cell, row)) for row in section["rows"]]
    write_file(page_path, _render_page(title, sections))
    return "\n\n".join(
        f"{section['title']}\n{format_table(section['cells'])}"
        for section in sections
        if section.get("main") or section["title"].startswith(_PRINTED_TITLE_PREFIXES)
    )
