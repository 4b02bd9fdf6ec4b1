"""`htkav fuse` and `htkav join`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

import htkav
from htkav.cli import options
from htkav.cli.groups import create_local_runtime, create_runtime, with_option_groups
from htkav.cli.options import create_option, create_output_option, require_finite
from htkav.utils.choices import DEFAULT_DISPERSION_THRESHOLD, FusionRule, JoinLevel


@with_option_groups(runtime=create_local_runtime)
def run_fuse(
    tables: Annotated[
        list[Path], Argument(metavar="TABLE...", help="CSV files of id,label,score.")
    ],
    output: Annotated[
        Path, create_output_option("OUT", "An MLF of the winners or, named .csv, a table.")
    ],
    rule: Annotated[
        FusionRule, create_option("RULE", f"{', '.join(FusionRule)}.", "--rule")
    ] = FusionRule.WEIGHTED_PRODUCT,
    weights: Annotated[
        str | None, create_option("W,W...", "One for each table.", default="equal")
    ] = None,
    held_out: Annotated[
        list[Path] | None,
        create_option("TABLE", "The same classifiers, in order, on other utterances."),
    ] = None,
    labels: Annotated[
        Path | None, create_option("LABELS", "Search for the best weights.", "--labels")
    ] = None,
    oracle: Annotated[
        bool, Option("--oracle", help="Search on the test tables themselves.")
    ] = False,
    by_spread: Annotated[
        bool,
        Option("--by-spread", help="Weight a table less where its scores have a low dispersion."),
    ] = False,
    threshold: Annotated[
        float | None,
        create_option(
            "S",
            "The dispersion at which hybrid and smooth change rule.",
            default=DEFAULT_DISPERSION_THRESHOLD,
            min=1e-6,
            callback=require_finite,
        ),
    ] = None,
    *,
    runtime: "htkav.Runtime",
) -> None:
    """Combine the scores of any number of classifiers: late fusion."""
    try:
        weight_values = [float(text) for text in weights.split(",")] if weights else []
    except ValueError:
        raise BadParameter("it is numbers with commas between", param_hint="--weights") from None
    config = htkav.FusionConfig(
        rule, weight_values, held_out or (), labels, oracle, by_spread, threshold
    )
    htkav.fuse_scores(tables, config, output=output, runtime=runtime)


@with_option_groups(runtime=create_runtime)
def run_join(
    audio: Annotated[Path, Argument(metavar="AUDIO_MODEL", help="An audio model directory.")],
    visual: Annotated[
        Path, Argument(metavar="VISUAL_MODEL", help="A visual one with the same units.")
    ],
    output: options.ModelOutput,
    level: Annotated[
        JoinLevel, Option(help="Pair the states in order, or in every combination.")
    ] = JoinLevel.SYNC,
    weight: Annotated[
        float | None,
        create_option(
            "W",
            "The audio weight.",
            default="auto, and 0.7 on the transitions",
            min=0,
            max=1,
            callback=require_finite,
        ),
    ] = None,
    *,
    runtime: "htkav.Runtime",
) -> None:
    """Make a two-stream model from two that were trained apart: middle fusion."""
    recogniser = htkav.Recogniser.load(audio).join(
        htkav.Recogniser.load(visual), level=level, audio_weight=weight, runtime=runtime
    )
    recogniser.save(output, runtime=runtime)
    logging.getLogger(__name__).info("The model is in %s", output)
