"""A working directory for HTK commands, with a script that replays them."""

import re
import shlex
import shutil
import signal
from pathlib import Path

from htkav.engine.engines import CommandResult, Engine
from htkav.errors import ToolError
from htkav.utils.files import encode_text, write_file

_SCRIPT_HEADER = """#!/bin/sh
# The HTK commands that ran in this directory, in order. Requires HTK or `htkav bin` on PATH.
set -e
unset HCONFIG
cd "$(dirname "$0")"
"""
_MAX_STDERR_CHARACTERS = 300
# Keyed by HTK's error code or, as a fallback, by its module number (code // 100).
_LIKELY_CAUSES = {
    **dict.fromkeys((5010, 6210, 6310, 7010), "a file is missing or cannot be read"),
    **dict.fromkeys((5011, 6311, 7011), "a file cannot be written; the disk may be full"),
    **dict.fromkeys((2021, 2121, 2221, 2127, 7120), "there is too little data for this model"),
    **dict.fromkeys((2050, 2150, 3231, 7350), "the features and models differ in parameter kind"),
    **dict.fromkeys((7321, 8231), "a label or a phone has no model"),
    50: "a setting in the configuration is invalid",
    62: "the audio is in a format that HTK cannot read",
    63: "the features are corrupt, or the front end's settings are inconsistent",
    65: "a label file is missing or malformed",
    70: "a model file is malformed; if you changed a template, check what it renders",
    73: "an utterance cannot be aligned with its transcription",
    80: "the dictionary is malformed",
    82: "the network has a word that is not in the dictionary, or a loop that consumes no frames",
}


def _create_tool_error(result: CommandResult, command_line: str, directory: Path) -> ToolError:
    code = cause = None
    if htk_errors := re.findall(r"ERROR \[([-+]\d+)\] *(.*)", result.stderr + result.stdout):
        code = abs(int(htk_errors[0][0]))
        summary = "; ".join(f"ERROR [{number}] {text.strip()}" for number, text in htk_errors)
        cause = _LIKELY_CAUSES.get(code) or _LIKELY_CAUSES.get(code // 100)
    elif result.status < 0:
        summary = f"it was killed ({signal.strsignal(-result.status)})"
        cause = "it ran out of memory, or this build of HTK is faulty"
    else:
        summary = f"status {result.status}: {result.stderr.strip()[-_MAX_STDERR_CHARACTERS:]}"
    tool = command_line.split()[0]
    lines = [f"{tool} failed: {summary}", f"command: {command_line}", f"in: {directory}"]
    if cause:
        lines.append(f"likely cause: {cause}")
    return ToolError("\n  ".join(lines), code)


class Workspace:
    """A working directory, which is emptied on construction, and the engine that runs in it.

    Commands use paths relative to it, as HTK requires short paths without special characters.
    """

    def __init__(self, directory: Path, engine: Engine) -> None:
        self.directory = directory.absolute()
        self.engine = engine
        shutil.rmtree(self.directory, ignore_errors=True)
        self.directory.mkdir(parents=True)
        self.write("commands.sh", _SCRIPT_HEADER).chmod(0o755)

    def __truediv__(self, name: str) -> Path:
        return self.directory / name

    def create_directory(self, name: str) -> str:
        """Create the subdirectory `name`, and return `name`."""
        (self.directory / name).mkdir(parents=True, exist_ok=True)
        return name

    def write(self, name: str, text: str) -> Path:
        """Write `text` to the file `name`, and return its absolute path."""
        write_file(self.directory / name, text)
        return self.directory / name

    def _append_text(self, name: str, text: str) -> None:
        with (self.directory / name).open("ab") as file:
            file.write(encode_text(text))

    def run(self, *arguments: object, builtin: bool = False) -> str:
        """Run and log a command, and return its standard output. Raise `ToolError` if it fails.

        If `builtin`, the built-in tool runs it with any engine, as HTK's cannot.
        """
        engine = self.engine._replace(htk_directory=None) if builtin else self.engine
        command = list(map(str, arguments))
        command_line = shlex.join(command)
        self._append_text("commands.sh", command_line + "\n")
        result = engine.run(command, self.directory)
        self._append_text("commands.log", f"$ {command_line}\n{result.stdout}{result.stderr}")
        if result.status:
            raise _create_tool_error(result, command_line, self.directory)
        return result.stdout
