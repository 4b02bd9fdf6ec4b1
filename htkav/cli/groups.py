"""Groups of options that several commands take, each of which makes one value."""

import contextlib
import functools
import inspect
import logging
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from typer import BadParameter, Exit

from htkav.cli import options
from htkav.cli.options import Panel, create_option, require_finite
from htkav.utils import choices
lazy from htkav import FeatureConfig, NoiseConfig, ReductionConfig, Runtime
lazy from htkav.cli.progress import track_progress

Command = Callable[..., None]
PARTIAL_FAILURE_STATUS = 3


def with_option_groups(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Replace the named parameters of a command by the options of the functions that make them."""

    def decorate(command: Command) -> Command:
        group_parameters = {
            name: inspect.signature(group).parameters for name, group in groups.items()
        }

        @functools.wraps(command)
        def run_command(**values: Any) -> None:
            for name, group in groups.items():
                values[name] = group(**{key: values.pop(key) for key in group_parameters[name]})
            with values["runtime"].activate() if "runtime" in groups else contextlib.nullcontext():
                command(**values)

        parameters = [
            parameter
            for name, declared in inspect.signature(command).parameters.items()
            for parameter in group_parameters.get(name, {name: declared}).values()
        ]
        vars(run_command)["__signature__"] = inspect.Signature(
            [p.replace(kind=p.KEYWORD_ONLY) for p in parameters]
        )
        run_command.__annotations__ = {p.name: p.annotation for p in parameters}
        return run_command

    return decorate


def exit_on_failures(failures: Mapping[str, str]) -> None:
    """End the command with `PARTIAL_FAILURE_STATUS` if any utterance failed."""
    if failures:
        logging.getLogger(__name__).warning("finished, but for the %d named above", len(failures))
        raise Exit(PARTIAL_FAILURE_STATUS)


def create_runtime(
    engine: options.Engine = None,
    htk_bin: options.HtkBin = None,
    templates: options.Templates = None,
    scheduler: options.Scheduler = None,
    jobs: options.Jobs = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> "Runtime":
    """Return the runtime of a command that runs HTK tools, and set the level of its log."""
    logging.getLogger("htkav").setLevel(logging.WARNING if quiet else logging.INFO)
    return Runtime.create(
        engine=engine,
        htk_directory=htk_bin,
        template_directory=templates,
        scheduler=scheduler,
        job_count=jobs,
        progress=track_progress,
        overwrite=overwrite,
    )


def create_local_runtime(
    jobs: options.Jobs = None, overwrite: options.Overwrite = False, quiet: options.Quiet = False
) -> "Runtime":
    """Return the runtime of a command that runs no HTK tool."""
    return create_runtime(choices.EngineName.BUILTIN, jobs=jobs, overwrite=overwrite, quiet=quiet)


def create_feature_config(
    audio: Annotated[
        str | None,
        create_option(
            "KIND",
            "mfcc, plp, fbank, psf, none, or an HTK kind such as MFCC_E_D; or external:DIR.",
            panel=Panel.FRONT_END,
            default=choices.DEFAULT_AUDIO_KIND,
        ),
    ] = None,
    visual: Annotated[
        str | None,
        create_option(
            "KIND",
            "dct, cnn[:MODEL], external:DIR, dwt:B/4, pixels, flow, ..., joined by +; or none.",
            panel=Panel.FRONT_END,
            default=f"{choices.DEFAULT_VISUAL_KIND}; pixels for speakers",
        ),
    ] = None,
    mouth: options.Mouth = None,
    crop: options.Crop = None,
    configs: options.Configs = None,
    fps: options.Fps = None,
    rate: Annotated[
        int | None,
        create_option(
            "HZ",
            "The sample rate that audio is resampled to.",
            panel=Panel.FRONT_END,
            default=f"{choices.WIDEBAND_RATE}; {choices.NARROWBAND_RATE} for narrowband audio",
            **options.SAMPLE_RATE_LIMITS,
        ),
    ] = None,
) -> "FeatureConfig":
    """Return how recordings become features."""
    return FeatureConfig(audio, visual, mouth, crop, configs or (), fps, rate)


def create_reduction_config(
    reduce: Annotated[
        choices.ReductionMethod | None,
        create_option(
            "METHOD",
            "lda, wlda, slda, pca, mrpca or none, perhaps with +mllt.",
            panel=Panel.REDUCTION,
            default="lda for words; slda for speakers; none for features",
        ),
    ] = None,
    dimensions: Annotated[
        int | None,
        create_option(
            "N",
            "The size of the reduced vector.",
            panel=Panel.REDUCTION,
            default=f"{choices.DEFAULT_DIMENSION}; fewer in training on little video",
            min=1,
        ),
    ] = None,
    splice: Annotated[
        float | None,
        create_option(
            "SECONDS",
            "The span of frames that are concatenated first.",
            panel=Panel.REDUCTION,
            default=f"{choices.DEFAULT_SPLICE_SECONDS} for lda; otherwise 0",
            min=0,
            max=2,
            callback=require_finite,
        ),
    ] = None,
    deltas: Annotated[
        int | None,
        create_option(
            "N",
            "The orders of deltas to append afterwards.",
            panel=Panel.REDUCTION,
            default="0; 1 for speakers",
            min=0,
            max=3,
        ),
    ] = None,
    deltas_at: Annotated[
        choices.DeltaRate | None,
        create_option(
            None,
            "The frame rate at which deltas are taken.",
            panel=Panel.REDUCTION,
            default=choices.DeltaRate.AUDIO,
        ),
    ] = None,
    normalise: Annotated[
        bool | None,
        create_option(
            None,
            "Normalise the visual features over each of --speakers, or else each utterance.",
            "--normalise/--no-normalise",
            panel=Panel.REDUCTION,
            default="on in training on little video or several speakers",
        ),
    ] = None,
) -> "ReductionConfig":
    """Return how the visual stream is reduced."""
    return ReductionConfig(reduce, dimensions, splice, deltas, deltas_at, normalise)


def create_noise_config(
    noise: Annotated[
        str | None,
        create_option(
            "KIND|FILE",
            "Add white, pink, speech or babble noise, or a recording.",
            panel=Panel.NOISE,
            default=choices.DEFAULT_NOISE_KIND,
        ),
    ] = None,
    snr: Annotated[
        float | None,
        create_option(
            "DB",
            "The signal-to-noise ratio.",
            panel=Panel.NOISE,
            min=-100,
            max=200,
            callback=require_finite,
        ),
    ] = None,
    spoil: Annotated[
        choices.VideoDegradation | None,
        create_option(
            "FAULT", "Make the video dim, dark, frozen, covered or warped.", panel=Panel.NOISE
        ),
    ] = None,
    seed: Annotated[
        int | None, create_option("N", "The seed of the noise.", panel=Panel.NOISE, default=0)
    ] = None,
) -> "NoiseConfig":
    """Return how recordings are degraded."""
    if noise and snr is None:
        raise BadParameter("it needs --snr", param_hint="--noise")
    if seed is not None and snr is None and not spoil:
        raise BadParameter("it needs --snr or --spoil", param_hint="--seed")
    return NoiseConfig(noise or choices.DEFAULT_NOISE_KIND, snr, spoil, seed or 0)
