"""Measures time and peak memory on ten times the corpus, an hour of video, and a long utterance.

Usage: python benchmarks/memory.py GRID WORK
WORK is the workspace directory of side_by_side.py.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
from lab import ensure_inputs

from htkav.formats.labels import read_mlf
from htkav.formats.parameters import read_parameters, write_parameters
from htkav.formats.script import read_script
from htkav.utils.files import write_lines


def measure_command(title: str, command_line: str) -> None:
    """Print an `htkav` command's wall time, and the peak resident memory of its largest process."""
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "htkav", *command_line.split(), "-q"])
    _, wait_status, usage = os.wait4(process.pid, 0)
    elapsed_seconds = time.perf_counter() - start_time
    if wait_status:
        sys.exit(f"exit status {os.waitstatus_to_exitcode(wait_status)}: {command_line}")
    print(f"| {title} | {elapsed_seconds:.1f} | {usage.ru_maxrss / 1024:.0f} |", flush=True)


def repeat_video(clip_path: Path, output_path: str, repeat_count: int) -> None:
    """Concatenate `repeat_count` copies of a three-second clip, without re-encoding."""
    with av.open(clip_path) as template, av.open(output_path, "w") as output:
        streams = [output.add_stream_from_template(stream) for stream in template.streams]
        for index in range(repeat_count):
            with av.open(clip_path) as source:
                for packet in source.demux():
                    if packet.dts is None or packet.pts < 0:
                        continue
                    offset = round(3 * index / packet.time_base)
                    packet.pts += offset
                    packet.dts += offset
                    packet.stream = streams[packet.stream.index]
                    output.mux(packet)


def main() -> None:
    """Print the table in docs/performance.md."""
    grid_directory = Path(sys.argv[1]).absolute()
    os.chdir(sys.argv[2])
    ensure_inputs(grid_directory)
    transcripts = {
        Path(entry.pattern).stem: [label.name for label in entry.alternatives[0]]
        for entry in read_mlf("words.mlf")
    }
    write_lines(
        "transcripts.txt", [" ".join([name, *words]) for name, words in transcripts.items()]
    )
    output_directory = f"memory-{os.getpid()}"
    print("| Job | Seconds | MB |\n|---|--:|--:|")
    for copy_count in (1, 10):
        corpus = Path(output_directory, f"x{copy_count}")
        for copy_index in range(copy_count):
            (corpus / f"c{copy_index}").mkdir(parents=True)
            for name in transcripts:
                os.link(f"39/{name}.htk", corpus / f"c{copy_index}/{name}.htk")
        corpus_size = f"{copy_count * len(transcripts):,} sentences"
        measure_command(
            f"`train`, {corpus_size}",
            f"train {corpus} --labels transcripts.txt --mixtures 2 -o {corpus}-model",
        )
        measure_command(f"`decode`, {corpus_size}", f"decode word {corpus} -o {corpus}.mlf")

    names = list(transcripts)[:203]
    segments = [read_parameters(f"39/{name}.htk") for name in names]
    frames = np.vstack([segment.values for segment in segments])
    words = [word for name in names for word in transcripts[name]]
    prefix = f"{output_directory}/long"
    write_parameters(f"{prefix}.htk", segments[0]._replace(values=frames))
    write_lines(f"{prefix}.txt", [" ".join(["long", *words])])
    measure_command(
        "`align`, one utterance of 60,000 frames",
        f"align word {prefix}.htk --labels {prefix}.txt -o {prefix}.mlf",
    )

    prefix = f"{output_directory}/hour"
    clip_path = grid_directory / read_script(grid_directory / "train.scp")[0]
    repeat_video(clip_path, f"{prefix}.mkv", 1200)
    measure_command("`features`, an hour of video", f"features {prefix}.mkv -o {prefix}")
    shutil.rmtree(output_directory)


if __name__ == "__main__":
    main()
