"""`htkav decode` and `htkav align`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import htkav
from htkav.cli import options
from htkav.cli.groups import create_runtime, exit_on_failures, with_option_groups
from htkav.cli.options import (
    Panel,
    create_option,
    create_output_option,
    parse_audio_weight,
    require_finite,
)
from htkav.errors import refuse_options
from htkav.utils import choices

_logger = logging.getLogger(__name__)


def _refuse_unused_speakers(
    recogniser: "htkav.Recogniser", corpus: "htkav.Corpus", speakers: str | None
) -> None:
    if speakers and not recogniser.uses_speakers(corpus):
        reason = "the model is not speaker-adaptive, and does not normalise these sources"
        refuse_options(reason, speakers=speakers)


@with_option_groups(runtime=create_runtime)
def run_decode(
    model: options.ModelDirectory,
    sources: options.Sources,
    output: Annotated[Path, create_output_option("OUT.mlf", "The MLF to write.")],
    grammar: options.Grammar = None,
    lm: Annotated[
        Path | None, create_option("ARPA", "An n-gram language model.", panel=Panel.LANGUAGE)
    ] = None,
    weight: options.Weight = None,
    lm_scale: Annotated[
        float | None,
        create_option(
            "S",
            "The language model scale: HVite's -s.",
            panel=Panel.SEARCH,
            default=f"{choices.DEFAULT_LM_SCALE:g} for an n-gram",
            callback=require_finite,
        ),
    ] = None,
    penalty: Annotated[
        float | None,
        create_option(
            "P",
            "The word insertion penalty: HVite's -p.",
            panel=Panel.SEARCH,
            default=f"{choices.DEFAULT_WORD_PENALTY:g} for an n-gram",
            callback=require_finite,
        ),
    ] = None,
    beam: Annotated[
        float | None,
        create_option(
            "B",
            "The beam: HVite's -t.",
            panel=Panel.SEARCH,
            default=f"by the scale of an n-gram; {choices.DEFAULT_BEAM:g} in a large network",
            min=0,
            callback=require_finite,
        ),
    ] = None,
    scores: Annotated[
        Path | None, create_option("TABLE", "Also write scores, for htkav fuse.", panel=Panel.NBEST)
    ] = None,
    best: Annotated[
        int | None,
        create_option(
            "N",
            "The number of sentences that --scores lists.",
            panel=Panel.NBEST,
            default=choices.DEFAULT_NBEST_COUNT,
            min=1,
            max=1000,
        ),
    ] = None,
    rescore: Annotated[
        list[Path] | None, create_option("TABLE", "Score its sentences too.", panel=Panel.NBEST)
    ] = None,
    mouth: options.Mouth = None,
    speakers: options.Speakers = None,
    audio_offset: options.AudioOffset = None,
    *,
    runtime: "htkav.Runtime",
) -> None:
    """Recognise the words in recordings or features."""
    if (rescore or best) and not scores:
        raise BadParameter("it needs --scores", param_hint="--rescore" if rescore else "--best")
    config = htkav.DecodingConfig(
        grammar=grammar,
        lm=lm,
        audio_weight=parse_audio_weight(weight),
        lm_scale=lm_scale,
        word_penalty=penalty,
        beam=beam,
        mouth=mouth,
        nbest_count=best or 0,
        rescore=rescore or (),
    )
    recogniser = htkav.Recogniser.load(model)
    corpus = htkav.Corpus.from_paths(*sources, speakers=speakers, audio_offset=audio_offset)
    _refuse_unused_speakers(recogniser, corpus, speakers)
    result = recogniser.decode(corpus, config, output=output, scores_output=scores, runtime=runtime)
    _logger.info("%s: %d utterances", output, len(result))
    exit_on_failures(result.failures)


@with_option_groups(runtime=create_runtime)
def run_align(
    model: options.ModelDirectory,
    sources: options.Sources,
    labels: options.Labels,
    output: Annotated[Path, create_output_option("OUT", "The MLF, or the directory, to write.")],
    output_format: Annotated[
        choices.AlignmentFormat, Option("--format", help="The format of the output.")
    ] = choices.AlignmentFormat.MLF,
    dictionary: Annotated[
        Path | None,
        create_option(
            "FILE", "More words for MODEL; or the words of a lab's own models.", "--dict"
        ),
    ] = None,
    hmm_list: options.HmmList = None,
    rate: options.HtkSampleRate = None,
    configs: options.Configs = None,
    audio_offset: options.AudioOffset = None,
    weight: options.Weight = None,
    speakers: options.Speakers = None,
    *,
    runtime: "htkav.Runtime",
) -> None:
    """Find the times of the words and phones of each transcript."""
    if dictionary:
        recogniser = htkav.Recogniser.load_with_dictionary(
            model, dictionary, hmm_list=hmm_list, config_files=configs or (), sample_rate=rate
        )
    elif hmm_list or configs or rate:
        raise BadParameter("a lab's own models need it", param_hint="--dict")
    else:
        recogniser = htkav.Recogniser.load(model)
    corpus = htkav.Corpus.from_paths(
        *sources, labels=labels, speakers=speakers, audio_offset=audio_offset
    )
    _refuse_unused_speakers(recogniser, corpus, speakers)
    result = recogniser.align(
        corpus,
        audio_weight=parse_audio_weight(weight),
        output=output,
        output_format=output_format,
        runtime=runtime,
    )
    _logger.info("%s: %d utterances", output, len(result))
    exit_on_failures(result.failures)
