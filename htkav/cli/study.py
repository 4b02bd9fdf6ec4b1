"""`htkav study`: the computing steps of the recipes."""

from pathlib import Path
from typing import Annotated

import typer

from htkav.cli.groups import create_runtime, with_option_groups
from htkav.cli.options import Overwrite, create_option
lazy from htkav import Runtime
lazy from htkav.studies.combination import run_combination_study
lazy from htkav.studies.lucey import run_lucey_study, write_recording_lists
lazy from htkav.studies.lucey_features import TakeSplit
lazy from htkav.studies.steps import begin_step, commit_step

app = typer.Typer(no_args_is_help=True, help="The computing steps of the recipes.")

RecipeDirectory = Annotated[Path, typer.Argument(metavar="OUT", help="The recipe's directory.")]
StepFile = Annotated[
    str, typer.Argument(metavar="FILE", help="The step's main file, relative to OUT.")
]


@app.command("lucey")
@with_option_groups(runtime=create_runtime)
def run_lucey(
    table_path: Annotated[
        Path, typer.Argument(metavar="LIST", help="A CSV file of file,word,speaker,take.")
    ],
    output_directory: RecipeDirectory,
    train_takes: Annotated[
        str, create_option("TAKES", "The training takes. [1,2,3]", "--train")
    ] = "1,2,3",
    test_takes: Annotated[str, create_option("TAKES", "The test takes. [4]", "--test")] = "4",
    lists_only: Annotated[bool, typer.Option("--lists", help="Only list the recordings.")] = False,
    *,
    runtime: "Runtime",
) -> None:
    """Compute the tables and figures of Lucey's chapters 7 to 9 from the recipe's features."""
    takes = TakeSplit(train=train_takes.split(","), test=test_takes.split(","))
    if lists_only:
        write_recording_lists(table_path, output_directory, takes, runtime)
    else:
        run_lucey_study(table_path, output_directory, takes, runtime)


@app.command("combination")
def run_combination(output_directory: RecipeDirectory, overwrite: Overwrite = False) -> None:
    """Run the synthetic experiments of Lucey's chapter 8."""
    run_combination_study(output_directory, overwrite=overwrite)


@app.command("begin")
def begin_recipe_step(
    output_directory: RecipeDirectory,
    step_file: StepFile,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT]...", help="The paths and options that it depends on."),
    ] = None,
) -> None:
    """Print a staging directory for the files of a step, or nothing if they are up to date."""
    if staging_directory := begin_step(output_directory, step_file, inputs or []):
        print(staging_directory)


@app.command("commit")
def commit_recipe_step(
    output_directory: RecipeDirectory, step_file: StepFile, overwrite: Overwrite = False
) -> None:
    """Move the files of a recipe's step from its staging directory into OUT."""
    commit_step(output_directory, step_file, overwrite=overwrite)
