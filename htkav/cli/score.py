"""`htkav score`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

import htkav
from htkav.cli.groups import exit_on_failures
from htkav.cli.options import (
    LABELS_HELP,
    Engine,
    HtkBin,
    Json,
    Overwrite,
    Speakers,
    Visemes,
    create_option,
)
from htkav.errors import prefix_errors
lazy from htkav.corpus.transcripts import list_label_files
lazy from htkav.report.confusions import get_confusion_file_type, write_confusions
lazy from htkav.report.scores import (
    ScoredSystem,
    create_comparison_record,
    create_score_record,
    format_comparison,
    format_score,
)
lazy from htkav.report.tags import parse_tags


def run_score(
    reference: Annotated[Path, Argument(metavar="REFERENCE", help=LABELS_HELP)],
    hypotheses: Annotated[
        list[Path],
        Argument(
            metavar="HYPOTHESIS...",
            help="The recogniser's output. Any others are tested against the first.",
        ),
    ],
    listed: Annotated[
        list[Path] | None,
        create_option("SOURCE", "Count its utterances with no hypothesis as deletions.", "--list"),
    ] = None,
    ignore: Annotated[
        list[str] | None, create_option("LABEL", "Ignore this label, as well as sil and sp.")
    ] = None,
    ignore_case: Annotated[
        bool, Option("--ignore-case", help="Compare words case-insensitively.")
    ] = False,
    normalise: Annotated[
        bool,
        Option("--normalise", help="Ignore case, punctuation and noises, and spell out numbers."),
    ] = False,
    characters: Annotated[
        bool, Option("--characters", help="Score characters, not words.")
    ] = False,
    dictionary: Annotated[
        Path | None, create_option("FILE", "Score the phones of the words.", "--dict")
    ] = None,
    visemes: Visemes = None,
    speakers: Speakers = None,
    show_errors: Annotated[
        bool, Option("--errors", help="Print the utterances with errors, and the confusions.")
    ] = False,
    confusions: Annotated[
        list[Path] | None,
        create_option("FILE", "Write the confusion matrix: .csv, .png, .svg or .pdf."),
    ] = None,
    as_json: Json = False,
    tag_options: Annotated[
        list[str] | None,
        create_option(
            "KEY=VALUE",
            "Store this tag in the JSON. htkav report reads system, condition, noise, snr, "
            "degradation and step.",
            "--tag",
        ),
    ] = None,
    engine: Engine = None,
    htk_bin: HtkBin = None,
    overwrite: Overwrite = False,
) -> None:
    """Compute the word error rate, as HResults does, and compare recognisers."""
    if tag_options and not as_json:
        raise BadParameter("it requires --json", param_hint="--tag")
    if len(hypotheses) > 1 and (tag_options or confusions):
        hint = "--tag" if tag_options else "--confusions"
        raise BadParameter("it takes one HYPOTHESIS", param_hint=hint)
    tags = parse_tags(tag_options or ())
    runtime = htkav.Runtime.create(engine=engine, htk_directory=htk_bin, overwrite=overwrite)
    listed_corpus = htkav.Corpus.from_paths(*listed) if listed else None
    guard = runtime.create_guard(
        *map(list_label_files, (reference, *hypotheses)),
        [dictionary, Path(speakers) if speakers else None, *(listed or ())],
    )
    for path in confusions or ():
        guard.check_file(path, get_confusion_file_type(path))
    systems: list[ScoredSystem] = []
    for hypothesis in hypotheses:
        word_errors = htkav.compute_wer(
            reference,
            hypothesis,
            listed=listed_corpus,
            ignore=ignore or (),
            ignore_case=ignore_case,
            normalise=normalise,
            characters=characters,
            dictionary=dictionary,
            visemes=visemes,
            keep_alignments=bool(show_errors or as_json or confusions or hypotheses[1:]),
            runtime=runtime,
        )
        speaker_counts = word_errors.group_by_speaker(speakers) if speakers else {}
        with prefix_errors(hypothesis):
            comparison = (
                htkav.compare_systems(systems[0].word_errors, word_errors) if systems else None
            )
        systems.append(ScoredSystem(str(hypothesis), word_errors, speaker_counts, comparison))
    for path in confusions or ():
        write_confusions(path, [(*pair, n) for pair, n in word_errors.count_pairs().items()])
    unit = "character" if characters else "word"
    if as_json and systems[1:]:
        print(json.dumps(create_comparison_record(systems), indent=1))
    elif as_json:
        print(json.dumps(create_score_record(word_errors, speaker_counts, tags), indent=1))
    elif systems[1:]:
        print(format_comparison(systems, unit, show_errors=show_errors))
    else:
        print(format_score(word_errors, speaker_counts, unit, show_errors=show_errors))
    exit_on_failures(word_errors.failures)
