"""`htkav demo`, `recipe` and `bin`: the commands that run other commands."""

import os
import sys
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument

from htkav.cli import options
from htkav.errors import HtkavError
lazy from htkav.cli.demo import run_demo_experiment
lazy from htkav.engine.engines import choose_engine
lazy from htkav.engine.launchers import write_launchers


def run_demo(
    directory: Annotated[Path, Argument(metavar="[DIR]", help="The output directory.")] = Path(
        "htkav-demo"
    ),
    engine: options.Engine = None,
    htk_bin: options.HtkBin = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train and test on a synthetic talking-face corpus, from clean audio to noisy."""
    engine_options = ["--engine", str(engine)] if engine else []
    if htk_bin:
        engine_options += ["--htk-bin", str(htk_bin.absolute())]
    run_demo_experiment(directory, engine_options, overwrite=overwrite)


def run_recipe(
    name: Annotated[str, Argument(metavar="NAME", help="grid, an4, lucey or ahmad.")],
    corpus: Annotated[Path, Argument(metavar="CORPUS", help="The directory of the corpus.")],
    output: Annotated[Path, Argument(metavar="OUT", help="The directory for models and results.")],
    engine: options.Engine = None,
    htk_bin: options.HtkBin = None,
    scheduler: options.Scheduler = None,
    jobs: options.Jobs = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Run a whole experiment. Run it again to resume it."""
    scripts = {
        path.name: path / "run.sh"
        for path in files("htkav.recipes").iterdir()
        if (path / "run.sh").is_file()
    }
    if name not in scripts:
        raise HtkavError(f'there is no recipe "{name}": give {", ".join(sorted(scripts))}')
    htk_directory = choose_engine(engine, htk_bin).htk_directory
    settings = {
        "HTKAV_ENGINE": "htk" if htk_directory else "builtin",
        "HTK_BIN": htk_directory,
        "HTKAV_SCHEDULER": scheduler,
        "HTKAV_JOBS": jobs,
        "HTKAV_PYTHON": sys.executable,
    }
    environment = os.environ | {key: str(value) for key, value in settings.items() if value}
    environment["OVERWRITE"] = "1" if overwrite else ""
    os.execvpe(
        "sh",
        ["sh", str(scripts[name]), str(corpus.absolute()), str(output.absolute())],
        environment,
    )


def run_bin(
    directory: Annotated[
        Path | None,
        Argument(metavar="[DIR]", help="The output directory.", show_default="the user's cache"),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Print the directory of commands with HTK's names: PATH="$(htkav bin):$PATH" ./lab.sh"""
    print(write_launchers(directory, overwrite=overwrite))
