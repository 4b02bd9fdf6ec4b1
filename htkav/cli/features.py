"""`htkav features`."""

import logging
from pathlib import Path
from typing import Annotated

import htkav
from htkav.cli import options
from htkav.cli.groups import (
    create_feature_config,
    create_noise_config,
    create_reduction_config,
    create_runtime,
    exit_on_failures,
    with_option_groups,
)
from htkav.cli.options import Panel, create_option, create_output_option
from htkav.errors import refuse_options
from htkav.utils.choices import ReductionMethod


@with_option_groups(
    config=create_feature_config,
    reduction=create_reduction_config,
    noise=create_noise_config,
    runtime=create_runtime,
)
def run_features(
    sources: options.Sources,
    output: Annotated[Path, create_output_option("FEATS", "The feature directory to write.")],
    like: Annotated[
        Path | None, create_option("FEATS|MODEL", "Take all settings from this directory.")
    ] = None,
    audio_offset: options.AudioOffset = None,
    labels: Annotated[
        Path | None,
        create_option("LABELS", "The transcripts, for LDA.", "--labels", panel=Panel.REDUCTION),
    ] = None,
    speakers: options.Speakers = None,
    *,
    config: "htkav.FeatureConfig",
    reduction: "htkav.ReductionConfig",
    noise: "htkav.NoiseConfig",
    runtime: "htkav.Runtime",
) -> None:
    """Turn recordings into HTK parameter files: audio, visual and joined."""
    if not (like or reduction.normalise or reduction.base_method is ReductionMethod.SLDA):
        refuse_options("only --like, --normalise and --reduce slda use it", speakers=speakers)
    if not reduction.needs_alignment:
        refuse_options("no reduction needs an alignment", labels=labels)
    corpus = htkav.Corpus.from_paths(
        *sources, labels=labels, speakers=speakers, audio_offset=audio_offset
    )
    feature_set = htkav.extract_features(
        corpus,
        config,
        like=like,
        noise=noise,
        reduction=reduction,
        output_directory=output,
        runtime=runtime,
    )
    corpus = feature_set.corpus
    counts = " and ".join(
        f"{sum(modality in utterance.features for utterance in corpus)} {modality}"
        for modality in corpus.feature_modalities
    )
    logging.getLogger(__name__).info("%s: %s files of %d utterances", output, counts, len(corpus))
    exit_on_failures(feature_set.failures)
