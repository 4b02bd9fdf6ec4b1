"""Word error rates and CPU times of `htkav train` and `decode` on corpora of many speakers.

Usage: python benchmarks/many_speakers.py [--stages] OUT CORPUS...

A CORPUS has train.scp, test.scp, text (lines of `ID words...`) and speakers (lines of
`ID speaker`). With a `dict` it gets triphones and a trigram; without one, word models and GRID's
grammar. --stages also measures the systems that lead up to the default. OUT must not exist.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

GRID_GRAMMAR = Path(__file__).parents[1] / "recipes/grid/grammar"
PARTIAL_FAILURE_STATUS = 3


class Stage(NamedTuple):
    """A system, and which of the options `--units` and `--speakers` it is trained with."""

    title: str
    units: str
    has_speakers: bool = False
    options: tuple[str, ...] = ()


STAGES = [
    Stage("Monophones", "phone"),
    Stage("Word-internal triphones", "word-internal"),
    Stage("Cross-word triphones, or words", "triphone"),
    Stage("Speaker normalisation, LDA and MLLT", "triphone", True, ("--no-speaker-adaptive",)),
    Stage("Speaker-adaptive", "triphone", True),
]


def run_htkav(*arguments: object) -> tuple[str, float]:
    """Run a command on one core. Return its output and its CPU seconds."""
    environment = os.environ | {"HTKAV_JOBS": "1", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "htkav", *map(str, arguments)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    process = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if process.returncode not in (0, PARTIAL_FAILURE_STATUS):
        sys.exit(process.returncode)
    return process.stdout, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_decoding(corpus: Path, model: Path, options: list[object]) -> tuple[float, float]:
    """Return the word error rate of the test set, and the CPU seconds of decoding it."""
    hypotheses = model.with_suffix(".mlf")
    test_list = corpus / "test.scp"
    _, seconds = run_htkav("decode", model, test_list, *options, "--quiet", "-o", hypotheses)
    report, _ = run_htkav("score", corpus / "text", hypotheses, "--list", test_list, "--json")
    return json.loads(report)["wer"], seconds


def print_stage(corpus: Path, stage: Stage, model: Path) -> None:
    """Train `stage` on `corpus`, and print its row: for a speaker-adaptive one, two rows."""
    speaker_options: list[object] = (
        ["--speakers", corpus / "speakers"] if stage.has_speakers else []
    )
    language: list[object] = ["--grammar", GRID_GRAMMAR]
    if (corpus / "dict").exists():
        language = ["--dict", corpus / "dict", "--units", stage.units]
    options = "--labels", corpus / "text", *language, *speaker_options, *stage.options
    _, training_seconds = run_htkav("train", corpus / "train.scp", *options, "--quiet", "-o", model)
    rows = {stage.title: speaker_options}
    if stage is STAGES[-1]:
        rows[f"{stage.title}, decoded without `--speakers`"] = []
    for title, decoding_options in rows.items():
        wer, seconds = measure_decoding(corpus, model, decoding_options)
        cells = corpus.name, title, f"{wer:.1f}", f"{training_seconds:.0f}", f"{seconds:.0f}"
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--stages", action="store_true")
    parser.add_argument("output_directory", metavar="OUT", type=Path)
    parser.add_argument("corpora", metavar="CORPUS", type=Path, nargs="+")
    arguments = parser.parse_args()
    if arguments.output_directory.exists():
        parser.error(f"{arguments.output_directory}: exists, and its models would not be timed")
    print("| Corpus | System | Word error rate (%) | Training (CPU s) | Decoding (CPU s) |")
    print("|---|---|--:|--:|--:|")
    for corpus in arguments.corpora:
        stages = STAGES if arguments.stages else STAGES[-1:]
        for index, stage in enumerate(stages):
            if stage.units == "triphone" or (corpus / "dict").exists():
                print_stage(corpus, stage, arguments.output_directory / f"{corpus.name}-{index}")


if __name__ == "__main__":
    main()
