"""The arguments and options that several commands share."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from htkav.utils import choices


class Panel(StrEnum):
    """The topics under which `--help` groups options."""

    FRONT_END = "Front end"
    REDUCTION = "Visual reduction"
    NOISE = "Noise and degradation"
    MODELS = "Models"
    LANGUAGE = "Language"
    SEARCH = "Search"
    NBEST = "N-best scores"
    HTK_MODELS = "A lab's own models"
    RUNTIME = "Runtime"


def require_finite(value: float | None) -> float | None:
    """Refuse nan and inf, which Python reads as numbers."""
    if value is not None and not math.isfinite(value):
        raise BadParameter("it must be a finite number")
    return value


def create_option(
    metavar: str | None,
    help_text: str,
    *flags: str,
    panel: str | None = None,
    default: object = None,
    **settings: Any,
) -> Any:
    """Declare an option.

    Args:
        metavar: The name of its value. If None, an enum's values are listed.
        help_text: Its meaning.
        flags: Its spellings, if the parameter's name is not the only one.
        panel: The topic that it is listed under.
        default: What `--help` shows as the default of an option whose value is None if not given.
        settings: Further arguments of `typer.Option`.
    """
    if default is not None:
        settings["show_default"] = f"{default:g}" if isinstance(default, float) else str(default)
    return Option(*flags, metavar=metavar, help=help_text, rich_help_panel=panel, **settings)


def create_output_option(metavar: str, help_text: str, **settings: Any) -> Any:
    """Declare -o."""
    return create_option(metavar, help_text, "-o", "--output", **settings)


def parse_audio_weight(text: str | None) -> float | Literal["auto"] | None:
    """Return the value of --weight."""
    if text is None:
        return None
    try:
        return "auto" if text == "auto" else float(text)
    except ValueError:
        raise BadParameter("it is auto, or a number from 0 to 1", param_hint="--weight") from None


LABELS_HELP = (
    "An MLF, a table, lines of 'ID words', or a directory of .lab, .txt or TextGrid files."
)
BY_DATA = "chosen from the data"
SAMPLE_RATE_LIMITS = {"min": 1000, "max": 192_000}

Sources = Annotated[
    list[Path],
    Argument(
        metavar="SOURCE...",
        help="Recordings, directories or .scp lists of them, feature directories, or HTK "
        "parameter files.",
    ),
]
ModelDirectory = Annotated[Path, Argument(metavar="MODEL", help="A directory from htkav train.")]
ModelOutput = Annotated[Path, create_output_option("MODEL", "The model directory to write.")]
Labels = Annotated[Path, create_option("LABELS", LABELS_HELP, "--labels")]
OptionalLabels = Annotated[
    Path | None, create_option("LABELS", "The transcripts.", "--labels", default="as recognised")
]
Grammar = Annotated[
    Path | None, create_option("FILE", "An HParse grammar or an SLF network.", panel=Panel.LANGUAGE)
]
Speakers = Annotated[
    str | None,
    create_option(
        "RULE",
        "The speakers: a mask such as '%%/*', a file of lines 'ID speaker', folder or folder:N.",
    ),
]
AudioOffset = Annotated[
    str | None,
    create_option(
        "SECONDS|FILE",
        "When the audio of a separate file starts in its video; or lines of 'ID seconds'.",
        "--audio-offset",
        panel=Panel.FRONT_END,
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

Engine = Annotated[
    choices.EngineName | None,
    create_option(
        None,
        "Whose HTK tools to run.",
        "--engine",
        panel=Panel.RUNTIME,
        default="HTKAV_ENGINE, or builtin",
    ),
]
HtkBin = Annotated[
    Path | None,
    create_option(
        "DIR",
        "The directory of HTK's programs.",
        "--htk-bin",
        panel=Panel.RUNTIME,
        default="HTK_BIN, or PATH",
    ),
]
Templates = Annotated[
    Path | None,
    create_option(
        "DIR", "Templates that override the built-in ones.", "--templates", panel=Panel.RUNTIME
    ),
]
Scheduler = Annotated[
    str | None,
    create_option(
        "ADDRESS",
        "Spread the work over a Dask cluster.",
        panel=Panel.RUNTIME,
        envvar="HTKAV_SCHEDULER",
    ),
]
Jobs = Annotated[
    int | None,
    create_option(
        "N",
        "The number of cores.",
        "--jobs",
        "-j",
        panel=Panel.RUNTIME,
        default="HTKAV_JOBS, or all",
        min=1,
    ),
]
Overwrite = Annotated[
    bool,
    create_option(
        None,
        "Also replace files of another type, and edited or unlisted ones.",
        "--overwrite",
        panel=Panel.RUNTIME,
    ),
]
Quiet = Annotated[
    bool,
    create_option(None, "Print only warnings and errors.", "--quiet", "-q", panel=Panel.RUNTIME),
]

Mouth = Annotated[
    str | None,
    create_option(
        "LOCATOR",
        "landmark, cascade, yunet, appearance, motion, fixed, fixed:X,Y,W,H, none, or a directory "
        "of tracks.",
        panel=Panel.FRONT_END,
        default=choices.DEFAULT_MOUTH_LOCATOR,
    ),
]
Crop = Annotated[
    str | None,
    create_option(
        "WxH@SPAN",
        "The mouth image: its pixels and, optionally, its fraction of the face's width.",
        panel=Panel.FRONT_END,
        default=choices.DEFAULT_CROP,
    ),
]
Configs = Annotated[
    list[Path] | None,
    create_option("FILE", "HTK's front-end settings.", "-C", "--config", panel=Panel.FRONT_END),
]
Fps = Annotated[
    float | None,
    create_option(
        "HZ",
        "The frame rate of directories of images.",
        panel=Panel.FRONT_END,
        default=choices.DEFAULT_FRAME_RATE,
        min=1,
        max=1000,
        callback=require_finite,
    ),
]

HmmList = Annotated[
    Path | None,
    create_option(
        "FILE", "The list of the models.", "--hmm-list", panel=Panel.HTK_MODELS, default="all"
    ),
]
HtkSampleRate = Annotated[
    int | None,
    create_option(
        "HZ",
        "The sample rate that they were trained at.",
        panel=Panel.HTK_MODELS,
        default=f"SOURCERATE, or {choices.WIDEBAND_RATE}",
        **SAMPLE_RATE_LIMITS,
    ),
]
Weight = Annotated[
    str | None,
    create_option(
        "auto|W",
        "The audio weight, from 0 to 1, or estimated from the noise.",
        panel=Panel.SEARCH,
        default="auto, or that of htkav join",
    ),
]

Modality = Annotated[
    choices.Modality | None,
    create_option(None, "The streams to use.", panel=Panel.MODELS, default="all available"),
]
States = Annotated[
    int | None,
    create_option(
        "N", "Emitting states in a model.", panel=Panel.MODELS, default=BY_DATA, min=1, max=200
    ),
]
Mixtures = Annotated[
    int | None,
    create_option(
        "M", "Gaussians in a state.", panel=Panel.MODELS, default=BY_DATA, min=1, max=1024
    ),
]
Visemes = Annotated[
    choices.VisemeSet | None, create_option(None, "Replace phones by the visemes of this set.")
]
