"""Splitting an HTK command into parallel commands over partitions of its script file (`-S`).

The partitions depend only on the script file, so the result is the same for any worker count.
"""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

from htkav.formats.labels import MLF_HEADER
from htkav.utils.files import read_lines, write_file, write_lines

_MIN_FILES_PER_PART = {"HCopy": 25, "HVite": 10, "HDecode": 10, "HERest": 20}
# Parts per square root of the file count: 650 files give 6 parts, and a million give 250.
_PART_COUNT_FACTOR = 0.25


class SplitCommand(NamedTuple):
    """A command, split for parallel execution.

    Attributes:
        parts: Commands that can run in parallel.
        merge: Command that merges their accumulators, or an empty list.
        temporary_files: Names of the temporary files that the parts write.
    """

    parts: list[list[str]]
    merge: list[str]
    temporary_files: list[str]


def _get_flag_value(command: list[str], flag: str) -> str:
    return command[command.index(flag) + 1] if flag in command else ""


def _replace_flag_values(command: list[str], values: dict[str, str]) -> list[str]:
    return [values.get(flag, argument) for flag, argument in itertools.pairwise(["", *command])]


def split_into_parts(command: list[str], directory: Path) -> SplitCommand | None:
    """Partition the script file of `command`, and write one script file per part.

    Args:
        command: Tool name and arguments.
        directory: Working directory of the command.

    Returns:
        The parallel commands, or None if the command is unsupported or has too few files.
    """
    tool = command[0]
    script = _get_flag_value(command, "-S")
    if tool not in _MIN_FILES_PER_PART or not script or (tool == "HERest" and "-u" in command):
        return None
    lines = list(filter(None, read_lines(directory / script)))
    max_part_count = max(round(_PART_COUNT_FACTOR * len(lines) ** 0.5), 2)
    part_count = min(len(lines) // _MIN_FILES_PER_PART[tool], max_part_count)
    if part_count < 2:
        return None
    batch_size = math.ceil(len(lines) / part_count)
    output_mlf = _get_flag_value(command, "-i")
    parts = []
    temporary_files = []
    for index, batch in enumerate(itertools.batched(lines, batch_size, strict=False), 1):
        part_script = f"{script}.{index}"
        part_mlf = f"{output_mlf}.{index}"
        write_lines(directory / part_script, list(batch))
        part = _replace_flag_values(command, {"-S": part_script, "-i": part_mlf})
        if tool == "HERest":
            part[1:1] = ["-C", "parts.conf", "-p", str(index)]
            temporary_files.append(f"{_get_flag_value(command, '-M')}/HER{index}.acc")
        elif tool in ("HVite", "HDecode"):
            temporary_files.append(_get_flag_value(part, "-i"))
        parts.append(part)
    merge = []
    if tool == "HERest":
        write_file(directory / "parts.conf", "DOUBLEACCS = T\n")
        flag_index = command.index("-S")
        arguments = command[1:flag_index] + command[flag_index + 2 :]
        merge = [tool, "-p", "0", *arguments, *temporary_files]
    return SplitCommand(parts, merge, temporary_files)


def merge_outputs(command: list[str], split_command: SplitCommand, directory: Path) -> None:
    """Concatenate the parts' MLFs into that of `command`, if any, and delete temporary files."""
    if output_mlf := _get_flag_value(command, "-i"):
        part_bodies = (read_lines(directory / name)[1:] for name in split_command.temporary_files)
        lines = [line for body in part_bodies for line in body if line]
        write_lines(directory / output_mlf, [MLF_HEADER, *lines])
    part_scripts = [_get_flag_value(part, "-S") for part in split_command.parts]
    for name in split_command.temporary_files + part_scripts:
        (directory / name).unlink()
