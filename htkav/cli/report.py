"""`htkav report` and `htkav show`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from htkav.cli.options import LABELS_HELP, Overwrite, create_option, create_output_option
lazy from htkav.report.feature_plots import plot_features
lazy from htkav.report.page import write_report


def run_report(
    directory: Annotated[
        Path, Argument(metavar="OUT", help="The directory that has scores/CONDITION/SYSTEM.json.")
    ],
    title: Annotated[str, create_option("TEXT", "The heading of the page.")] = "Word error rate",
    overwrite: Overwrite = False,
) -> None:
    """Collect scores and the recipes' sections in OUT/results.csv and OUT/report.html."""
    print(write_report(directory, title, overwrite=overwrite))


def run_show(
    file: Annotated[
        Path,
        Argument(metavar="FILE", help="A parameter file, or a model or feature directory."),
    ],
    output: Annotated[
        Path | None, create_output_option("IMAGE", "A PNG, SVG or PDF file; by default NAME.png.")
    ] = None,
    labels: Annotated[Path | None, create_option("LABELS", LABELS_HELP, "--labels")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Plot a parameter file with its labels, or what the visual features respond to."""
    output_path = output or Path(f"{file.absolute().stem}.png")
    plot_features(file, output_path, label_source=labels, overwrite=overwrite)
    print(output_path)
