"""Runs jobs with the drop-in tools and with HTK, compares the results, and prints the speedups.

Usage: python benchmarks/side_by_side.py HTK_BIN GRID WORK [PATTERN]
The directory WORK caches the data, the models and HTK's results. The regular expression PATTERN
selects jobs by name.
"""

import compileall
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from lab import ensure_inputs

import htkav
from htkav.engine.launchers import write_launchers
from htkav.formats.labels import read_mlf
from htkav.formats.model_reader import read_models
from htkav.formats.parameters import read_parameters
from htkav.formats.trees import read_trees

MIN_HTK_SECONDS = 10  # The input list is extended until HTK takes at least this long.


class Job(NamedTuple):
    """A benchmark.

    Attributes:
        command_line: HTK command line.
        input_directory: Directory of the files for the script file `list`, if the command has one.
        target: Target speedup over HTK.
        is_comparable: Whether the results should equal HTK's.
    """

    command_line: str
    input_directory: str = ""
    target: float = 1
    is_comparable: bool = True


def _format_herest(
    model: str, options: str = "", labels: str = "word", model_file: str = "hmmdefs"
) -> str:
    inputs = f"-H {model}/{model_file} -I {labels}.mlf -S list"
    return f"HERest {options} {inputs} -M out {model}/hmmlist"


def _format_hvite(model: str, options: str = "", model_file: str = "hmmdefs") -> str:
    if "-a" not in options:
        options = f"{options} -w {model}/network.slf"
    inputs = f"-H {model}/{model_file} -S list"
    return f"HVite {options} {inputs} -l * -i out/mlf {model}/dict {model}/hmmlist"


BEAM_OPTIONS = "-t 250 150 1000"
ISOLATED_OPTIONS = "-l blue -I timed.mlf -S list -M out"
JOBS = {
    "HCopy, MFCC_0_D_A_Z": Job("HCopy -C code.conf -S list", "wav", 4),
    "HERest, no beam": Job(_format_herest("word"), "39", 8),
    "HERest, beam": Job(_format_herest("word", BEAM_OPTIONS), "39", 4),
    "HVite, no beam": Job(_format_hvite("word"), "39", 12),
    "HVite, beam": Job(_format_hvite("word", "-t 250"), "39", 3),
    "HVite -a -m": Job(_format_hvite("word", "-a -m -I words.mlf"), "39", 4),
    "HInit, 1 mixture": Job(f"HInit -i 10 {ISOLATED_OPTIONS} single", "39", 4),
    "HInit, 4 mixtures": Job(f"HInit -i 10 {ISOLATED_OPTIONS} proto", "39", 4, is_comparable=False),
    "HRest": Job(f"HRest -i 10 {ISOLATED_OPTIONS} blue", "39", 4),
    "HVite, triphones, 1,000-word bigram": Job(
        "HVite -t 250 -s 12 -w big.slf -H tri/hmmdefs -S list -l * -i out/mlf big.tri tri/hmmlist",
        "39",
        3,
    ),
    "HHEd, trees over 6,000 triphones": Job("HHEd -B -H untied -M out trees.hed untied.list"),
    "HHEd, load and save 50,000 Gaussians": Job("HHEd -H large -M out empty.hed large.list"),
    "HResults, 100,000 words": Job("HResults -I long.lab big.list long.rec"),
    "HERest, beam, 1 mixture": Job(_format_herest("word1", BEAM_OPTIONS), "39", 4),
    "HERest, beam, 16 mixtures": Job(_format_herest("word16", BEAM_OPTIONS), "39", 4),
    "HERest, beam, triphones": Job(_format_herest("tri", BEAM_OPTIONS, "tri"), "39", 4),
    "HERest, beam, 129 dimensions": Job(_format_herest("wide", BEAM_OPTIONS), "129", 4),
    "HERest, beam, two streams": Job(
        _format_herest("wide", BEAM_OPTIONS, model_file="two"), "129", 4, is_comparable=False
    ),
    "HVite, beam, 1 mixture": Job(_format_hvite("word1", "-t 250"), "39", 3),
    "HVite, beam, 16 mixtures": Job(_format_hvite("word16", "-t 250"), "39", 3),
    "HVite, beam, 129 dimensions": Job(_format_hvite("wide", "-t 250"), "129", 3),
    "HVite, beam, two streams": Job(_format_hvite("wide", "-t 250", "two"), "129", 3),
}
# The target of these jobs is the maximum overhead relative to HTK, in seconds.
SINGLE_UTTERANCE_JOBS = {
    "HCopy": Job("HCopy -C code.conf -S list", "wav", 0.2),
    "HERest": Job(_format_herest("word", "-m 1"), "39", 0.2),
    "HVite": Job(_format_hvite("word"), "39", 0.2),
    "HCompV": Job("HCompV -m -S list -M out proto", "39", 0.2),
    "HResults": Job("HResults -I one.lab big.list one.rec", "", 0.08),
    "HLEd": Job("HLEd -i out/mlf empty.hed one.lab", "", 0.08),
    "HDMan": Job("HDMan out/dict word/dict", "", 0.08),
    "HParse": Job("HParse grammar out/net", "", 0.08),
}


def write_input_list(job: Job, file_count: int) -> None:
    """Write the script file `list` with `file_count` lines, cycling through the job's inputs."""
    paths = sorted(Path(job.input_directory).iterdir()) if job.input_directory else [Path()]
    lines = [str(paths[index % len(paths)]) for index in range(file_count)]
    if job.input_directory == "wav":
        lines = [f"{line} out/{index}.mfc" for index, line in enumerate(lines)]
    Path("list").write_text("\n".join(lines) + "\n")


def measure_seconds(bin_directory: Path, job: Job, run_count: int = 1, **environment: str) -> float:
    """Return the median wall time of `job`. Its results remain in the directory `out`."""
    program, *arguments = job.command_line.split()
    command = [bin_directory / program, *arguments]
    durations = []
    for _ in range(run_count):
        shutil.rmtree("out", ignore_errors=True)
        Path("out").mkdir()
        with Path("out/log").open("w") as log:
            start_time = time.perf_counter()
            subprocess.run(
                command, env=os.environ | environment, check=True, stdout=log, stderr=log
            )
            durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def _read_results(directory: Path) -> list[Any]:
    """Return a job's comparable items: features, transcriptions, trees, counts or Gaussians."""
    if (directory / "0.mfc").exists():
        return [read_parameters(directory / f"{index}.mfc").values for index in range(99)]
    if (directory / "mlf").exists():
        transcriptions = (entry.alternatives[0] for entry in read_mlf(directory / "mlf"))
        return [
            [(label.name, round(label.end / 1e5)) for label in labels]
            for labels in transcriptions
            if labels
        ]
    if (directory / "trees").exists():
        return read_trees(directory / "trees")[1]
    if not (model_paths := [path for path in directory.iterdir() if path.name != "log"]):
        return re.findall("WORD.*", (directory / "log").read_text())
    hmms = sorted(read_models(model_paths[0]).get_hmms(), key=lambda hmm: hmm.name)
    states = dict.fromkeys(state for hmm in hmms for state in hmm.states)
    return [
        gaussian.mean.values / np.sqrt(gaussian.variance.values + 1e-9)
        for state in states
        for gaussian in filter(None, state.streams[0].components)
    ]


def compute_agreement(reference_directory: Path) -> float:
    """Return the fraction of the results in `out` that equal HTK's, within rounding error."""
    pairs = zip(_read_results(Path("out")), _read_results(reference_directory), strict=True)
    return statistics.mean(
        np.allclose(actual, expected, rtol=0.001, atol=0.02)
        if isinstance(actual, np.ndarray)
        else actual == expected
        for actual, expected in pairs
    )


def ensure_reference(htk_bin: Path, name: str, job: Job) -> tuple[Path, int, float]:
    """Run `job` with HTK, unless cached. Return its result directory, file count and seconds."""
    directory = Path("htk", re.sub(r"\W+", "-", name))
    record_path = directory.with_suffix(".json")
    if not record_path.exists():
        file_count = 50
        while True:
            write_input_list(job, file_count)
            seconds = measure_seconds(htk_bin, job, 1 if job.input_directory else 3)
            if seconds >= MIN_HTK_SECONDS or not job.input_directory:
                break
            file_count = math.ceil(file_count * min(1.2 * MIN_HTK_SECONDS / seconds, 12))
        shutil.rmtree(directory, ignore_errors=True)
        shutil.copytree("out", directory)
        record_path.write_text(json.dumps([file_count, seconds]))
    return directory, *json.loads(record_path.read_text())


def main() -> None:
    """Print the tables in docs/performance.md."""
    htk_bin, grid_directory, workspace = (Path(argument).absolute() for argument in sys.argv[1:4])
    name_pattern = re.compile("".join(sys.argv[4:]))
    workspace.mkdir(exist_ok=True)
    os.chdir(workspace)
    ensure_inputs(grid_directory)
    compileall.compile_dir(Path(htkav.__file__).parent, quiet=1)  # As pip does when it installs.
    htkav_bin = write_launchers(Path("bin"))
    print("| Job | HTK (s) | Aim | Times as fast | On one core | Results that agree |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in filter(name_pattern.search, JOBS):
        job = JOBS[name]
        reference_directory, file_count, htk_seconds = ensure_reference(htk_bin, name, job)
        write_input_list(job, file_count)
        single_core_speedup = htk_seconds / measure_seconds(htkav_bin, job, HTKAV_JOBS="1")
        speedup = htk_seconds / measure_seconds(htkav_bin, job, 3)
        agreement = (
            f"{compute_agreement(reference_directory):.1%}" if job.is_comparable else "not compared"
        )
        speedups = f"{job.target:g} | {speedup:.1f} | {single_core_speedup:.1f}"
        print(f"| {name} | {htk_seconds:.1f} | {speedups} | {agreement} |", flush=True)
    print("\n| One utterance | HTK (s) | htkav (s) | Longer by | Aim |\n|---|--:|--:|--:|--:|")
    for name, job in SINGLE_UTTERANCE_JOBS.items():
        if name_pattern.search(f"small {name}"):
            write_input_list(job, 1)
            htk_seconds = measure_seconds(htk_bin, job, 9)
            htkav_seconds = measure_seconds(htkav_bin, job, 9)
            times = f"{htk_seconds:.3f} | {htkav_seconds:.3f} | {htkav_seconds - htk_seconds:.3f}"
            print(f"| {name} | {times} | {job.target} |")


if __name__ == "__main__":
    main()
