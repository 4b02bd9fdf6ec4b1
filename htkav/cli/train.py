"""`htkav train`, `adapt` and `import`: the commands that write a model directory."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import htkav
from htkav.cli import options
from htkav.cli.groups import (
    create_feature_config,
    create_local_runtime,
    create_reduction_config,
    create_runtime,
    exit_on_failures,
    with_option_groups,
)
from htkav.cli.options import Panel, create_option, create_output_option
from htkav.errors import refuse_options
from htkav.utils.choices import (
    DEFAULT_NOISY_COPY_COUNT,
    DEFAULT_WARPED_COPY_COUNT,
    AdaptationMethod,
    Modality,
    StreamFusion,
    Units,
)

_logger = logging.getLogger(__name__)


def collect_training_settings(
    dictionary: Annotated[
        Path | None,
        create_option("FILE", "A pronunciation dictionary.", "--dict", panel=Panel.LANGUAGE),
    ] = None,
    visemes: options.Visemes = None,
    grammar: options.Grammar = None,
    lm: Annotated[
        str | None,
        create_option(
            "bigram|trigram|ARPA",
            "A language model from the labels, or from a file.",
            panel=Panel.LANGUAGE,
        ),
    ] = None,
    modality: options.Modality = None,
    units: Annotated[
        Units | None,
        create_option(
            None,
            "What a model stands for.",
            panel=Panel.MODELS,
            default="phone with --dict; otherwise word",
        ),
    ] = None,
    states: options.States = None,
    mixtures: options.Mixtures = None,
    flat_start: Annotated[
        bool, create_option(None, "Ignore the labels' times.", "--flat-start", panel=Panel.MODELS)
    ] = False,
    fusion: Annotated[
        StreamFusion | None,
        create_option(
            None,
            "Two weighted streams, or one vector.",
            panel=Panel.MODELS,
            default=StreamFusion.STREAMS,
        ),
    ] = None,
    guide: Annotated[
        Path | None,
        create_option(
            "MODEL", "Take the states and the alignment from this audio model.", panel=Panel.MODELS
        ),
    ] = None,
    noisy_copies: Annotated[
        int | None,
        create_option(
            "N",
            "Copies of the audio in noise to train on.",
            panel=Panel.MODELS,
            default=f"{DEFAULT_NOISY_COPY_COUNT} for av; otherwise 0",
            min=0,
            max=20,
        ),
    ] = None,
    warped_copies: Annotated[
        int | None,
        create_option(
            "N",
            "Copies of the mouth crops, randomly warped, to train on.",
            panel=Panel.MODELS,
            default=f"{DEFAULT_WARPED_COPY_COUNT} for cnn, little video or several speakers",
            min=0,
            max=20,
        ),
    ] = None,
    epochs: Annotated[
        int | None,
        create_option(
            "N",
            "The epochs of --visual cnn. With 0, cnn:MODEL is used as it is.",
            panel=Panel.MODELS,
            default="10 to 80, by the amount of video",
            min=0,
        ),
    ] = None,
    seed: Annotated[
        int | None,
        create_option("N", "The seed of --visual cnn.", panel=Panel.MODELS, default=0, min=0),
    ] = None,
    speaker_adaptive: Annotated[
        bool | None,
        create_option(
            None,
            "Train models for decoding that adapts to each speaker.",
            "--speaker-adaptive/--no-speaker-adaptive",
            panel=Panel.MODELS,
            default="on if --speakers names several",
        ),
    ] = None,
) -> dict[str, Any]:
    """Return the fields of `TrainingConfig`, but for the features and their reduction."""
    return {
        "modality": modality,
        "units": units,
        "dictionary": dictionary,
        "visemes": visemes,
        "grammar": grammar,
        "lm": lm,
        "state_count": states,
        "mixture_count": mixtures,
        "flat_start": flat_start,
        "guide": guide,
        "fusion": fusion,
        "noisy_copy_count": noisy_copies,
        "warped_copy_count": warped_copies,
        "epoch_count": epochs,
        "seed": seed,
        "speaker_adaptive": speaker_adaptive,
    }


@with_option_groups(
    settings=collect_training_settings,
    features=create_feature_config,
    reduction=create_reduction_config,
    runtime=create_runtime,
)
def run_train(
    sources: options.Sources,
    labels: options.Labels,
    output: options.ModelOutput,
    speakers: options.Speakers = None,
    *,
    settings: dict[str, Any],
    audio_offset: options.AudioOffset = None,
    features: "htkav.FeatureConfig",
    reduction: "htkav.ReductionConfig",
    runtime: "htkav.Runtime",
) -> None:
    """Train a recogniser on labelled recordings or features."""
    config = htkav.TrainingConfig(**settings, features=features, reduction=reduction)
    corpus = htkav.Corpus.from_paths(
        *sources, labels=labels, speakers=speakers, audio_offset=audio_offset
    )
    has_video = any(Modality.VISUAL in {*u.recordings, *u.features} for u in corpus)
    is_audio_only = config.modality is Modality.AUDIO or not (has_video or config.modality)
    if is_audio_only and not corpus.has_several_speakers:
        refuse_options("it names one speaker, and there is no visual stream", speakers=speakers)
    recogniser = htkav.train_recogniser(corpus, config, output_directory=output, runtime=runtime)
    _logger.info("The model is in %s", output)
    exit_on_failures(recogniser.failures)


@with_option_groups(runtime=create_runtime)
def run_adapt(
    model: options.ModelDirectory,
    sources: options.Sources,
    output: Annotated[Path, create_output_option("NEW", "The directory for the speaker's model.")],
    labels: options.OptionalLabels = None,
    method: Annotated[
        AdaptationMethod, Option(help="The adaptation method.")
    ] = AdaptationMethod.MLLR_MAP,
    audio_offset: options.AudioOffset = None,
    *,
    runtime: "htkav.Runtime",
) -> None:
    """Adapt a model to one speaker."""
    recogniser = htkav.Recogniser.load(model)
    corpus = htkav.Corpus.from_paths(*sources, labels=labels, audio_offset=audio_offset)
    adapted = recogniser.adapt(corpus, method=method, output_directory=output, runtime=runtime)
    _logger.info("The model is in %s", output)
    exit_on_failures(adapted.failures)


def run_import(
    sources: Annotated[
        list[Path], Argument(metavar="HMMDEFS...", help="Model files, or a directory of them.")
    ],
    dictionary: Annotated[Path, create_option("FILE", "The pronunciation dictionary.", "--dict")],
    output: options.ModelOutput,
    hmm_list: options.HmmList = None,
    rate: options.HtkSampleRate = None,
    configs: options.Configs = None,
    grammar: options.Grammar = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Make a model directory from a lab's own HTK models. With -C it takes recordings."""
    runtime = create_local_runtime(overwrite=overwrite)
    htkav.Recogniser.from_htk(
        *sources,
        dictionary=dictionary,
        hmm_list=hmm_list,
        config_files=configs or (),
        sample_rate=rate,
        grammar=grammar,
        output_directory=output,
        runtime=runtime,
    )
    _logger.info("The model is in %s", output)
