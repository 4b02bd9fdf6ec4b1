"""The subcommands, in the order of their use."""

from collections.abc import Callable
from typing import Annotated

import typer

from htkav.cli import (
    decode,
    experiments,
    features,
    fuse,
    launch,
    mouth,
    report,
    score,
    speaker,
    study,
    train,
)
from htkav.cli.help import GroupedHelpCommand
from htkav.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"htkav {__version__}")
        raise typer.Exit


@app.callback()
def _run_htkav(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Recognise words and speakers from audio and lip video, in HTK's files and with HTK's tools.

    The exit status is 1 after an error, and 3 if the work is done but for the utterances named.
    """


def _add_commands(group: typer.Typer, commands: dict[str, Callable[..., None]]) -> None:
    for name, command in commands.items():
        group.command(name, cls=GroupedHelpCommand)(command)


def _add_group(name: str, help_text: str, **commands: Callable[..., None]) -> None:
    group = typer.Typer(no_args_is_help=True, help=help_text)
    _add_commands(group, commands)
    app.add_typer(group, name=name)


_add_commands(
    app,
    {
        "features": features.run_features,
        "train": train.run_train,
        "decode": decode.run_decode,
        "align": decode.run_align,
        "score": score.run_score,
        "split": experiments.run_split,
        "cross-validate": experiments.run_cross_validate,
        "adapt": train.run_adapt,
        "fuse": fuse.run_fuse,
        "join": fuse.run_join,
        "mouth": mouth.run_mouth,
        "show": report.run_show,
        "report": report.run_report,
        "demo": launch.run_demo,
        "recipe": launch.run_recipe,
        "import": train.run_import,
        "bin": launch.run_bin,
    },
)
_add_group(
    "locator",
    "Train and evaluate mouth locators.",
    train=mouth.run_locator_train,
    evaluate=mouth.run_locator_evaluate,
)
_add_group(
    "speaker",
    "Recognise who is speaking.",
    enrol=speaker.run_enrol,
    identify=speaker.run_identify,
    verify=speaker.run_verify,
)
for _command in study.app.registered_commands:
    _command.cls = GroupedHelpCommand
app.add_typer(study.app, name="study")
