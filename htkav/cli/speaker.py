"""`htkav speaker enrol`, `identify` and `verify`."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter

import htkav
from htkav.cli import options
from htkav.cli.groups import (
    create_feature_config,
    create_reduction_config,
    create_runtime,
    exit_on_failures,
    with_option_groups,
)
from htkav.cli.options import Panel, create_option
from htkav.errors import refuse_options
from htkav.utils.choices import EnrolmentMethod
lazy from htkav.formats.score_tables import SCORE_TABLE
lazy from htkav.report.charts import get_image_type, open_figure, plot_det_curves, save_figure

SpeakerDirectory = Annotated[
    Path, Argument(metavar="MODEL", help="A directory from htkav speaker enrol.")
]
ScoresOutput = Annotated[Path | None, create_option("TABLE", "Also write every score, as CSV.")]


@with_option_groups(
    features=create_feature_config, reduction=create_reduction_config, runtime=create_runtime
)
def run_enrol(
    sources: options.Sources,
    output: options.ModelOutput,
    speakers: options.Speakers = None,
    labels: Annotated[
        Path | None, create_option("LABELS", "Make the models text-dependent.", "--labels")
    ] = None,
    modality: options.Modality = None,
    method: Annotated[
        EnrolmentMethod,
        create_option(None, "How a speaker's models are derived from the UBM.", panel=Panel.MODELS),
    ] = EnrolmentMethod.MAP,
    states: options.States = None,
    mixtures: options.Mixtures = None,
    audio_offset: options.AudioOffset = None,
    *,
    features: "htkav.FeatureConfig",
    reduction: "htkav.ReductionConfig",
    runtime: "htkav.Runtime",
) -> None:
    """Train a universal background model and one for each of --speakers, and set a threshold."""
    config = htkav.EnrolmentConfig(
        labels is not None, modality, method, states, mixtures, features, reduction
    )
    corpus = htkav.Corpus.from_paths(
        *sources, labels=labels, speakers=speakers, audio_offset=audio_offset
    )
    recogniser = htkav.enrol_speakers(corpus, config, output_directory=output, runtime=runtime)
    logging.getLogger(__name__).info("The speakers are in %s", output)
    exit_on_failures(recogniser.failures)


def _load_recogniser(model: Path, labels: Path | None) -> "htkav.SpeakerRecogniser":
    recogniser = htkav.SpeakerRecogniser.load(model)
    if not recogniser.is_text_dependent:
        refuse_options("the models are text-independent", labels=labels)
    return recogniser


@with_option_groups(runtime=create_runtime)
def run_identify(
    model: SpeakerDirectory,
    sources: options.Sources,
    labels: options.OptionalLabels = None,
    speakers: options.Speakers = None,
    scores: ScoresOutput = None,
    as_json: options.Json = False,
    modality: options.Modality = None,
    audio_offset: options.AudioOffset = None,
    *,
    runtime: "htkav.Runtime",
) -> None:
    """Print who spoke each utterance or, given the true --speakers, the error rate."""
    recogniser = _load_recogniser(model, labels)
    corpus = htkav.Corpus.from_paths(
        *sources, labels=labels, speakers=speakers, audio_offset=audio_offset
    )
    result = recogniser.identify(corpus, modality=modality, scores_output=scores, runtime=runtime)
    if speakers:
        error_count = result.count_errors()
        figures = {
            "error": 100 * error_count / len(corpus),
            "errors": error_count,
            "utterances": len(corpus),
        }
        text = "Identification error: {error:.2f}% ({errors} errors in {utterances} utterances)"
        print(json.dumps(figures, indent=1) if as_json else text.format(**figures))
    else:
        best = result.get_best_speakers()
        print(json.dumps(best, indent=1) if as_json else "\n".join(map("\t".join, best.items())))
    exit_on_failures(result.failures)


def _print_decisions(result: "htkav.SpeakerScores", claims: str, *, as_json: bool) -> None:
    decisions = {
        name: (speaker, "accept" if is_accepted else "reject")
        for name, (speaker, is_accepted) in result.decide_claims(claims).items()
    }
    lines = ("\t".join([name, *decision]) for name, decision in decisions.items())
    print(json.dumps(decisions, indent=1) if as_json else "\n".join(lines))


@with_option_groups(runtime=create_runtime)
def run_verify(
    model: SpeakerDirectory,
    sources: options.Sources,
    claims: Annotated[
        str | None,
        create_option("NAME|RULE", "Who each utterance claims to be: accept or reject that."),
    ] = None,
    speakers: options.Speakers = None,
    labels: options.OptionalLabels = None,
    det: Annotated[
        Path | None, create_option("IMAGE", "With --speakers, draw the DET curve.")
    ] = None,
    scores: ScoresOutput = None,
    as_json: options.Json = False,
    modality: options.Modality = None,
    audio_offset: options.AudioOffset = None,
    *,
    runtime: "htkav.Runtime",
) -> None:
    """Decide --claims or, given the true --speakers, try every claim and print the error rates."""
    if bool(claims) == bool(speakers) or (det and claims):
        raise BadParameter("give either --claims, or --speakers and perhaps --det")
    recogniser = _load_recogniser(model, labels)
    corpus = htkav.Corpus.from_paths(
        *sources, labels=labels, speakers=speakers, audio_offset=audio_offset
    )
    if det or scores:
        claim_files = [Path(claims)] if claims else []
        guard = runtime.create_guard(
            corpus.list_files(), recogniser.model.list_files(), claim_files
        )
        if scores:
            guard.check_file(scores, SCORE_TABLE)
        if det:
            guard.check_file(det, get_image_type(det))
    result = recogniser.verify(corpus, modality=modality, scores_output=scores, runtime=runtime)
    if claims:
        _print_decisions(result, claims, as_json=as_json)
    else:
        figures = result.compute_verification_errors()._asdict()
        curve = figures.pop("curve")
        if det:
            with open_figure(6.6, 4.2) as chart:
                plot_det_curves(chart.subplots(), {model.name: curve})
                save_figure(chart, det)
        text = (
            "Equal error rate: {eer:.2f}%\nMinimum detection cost: {min_dcf:.3f}\n"
            "At the threshold from enrolment: {false_rejections:.2f}% falsely rejected, "
            "{false_acceptances:.2f}% falsely accepted"
        )
        print(json.dumps(figures, indent=1) if as_json else text.format(**figures))
    exit_on_failures(result.failures)
