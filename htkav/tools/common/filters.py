"""Reading or writing a file through a shell command, such as `HWAVEFILTER = "gunzip -c $"`."""

import re
from collections.abc import Callable
from typing import IO
lazy import subprocess
lazy import tempfile

from htkav.errors import HtkavError
from htkav.utils.files import resolve_path


def _run_filter(
    command: str, path: str, *, stdin: IO[bytes] | None = None, stdout: IO[bytes] | None = None
) -> None:
    """Run `command`. Its `$` is a positional parameter, so the shell never evaluates `path`."""
    script = re.sub(r"""(["']?)\$\1""", '"$1"', command)
    arguments = ["sh", "-c", script, "sh", path]
    if status := subprocess.call(arguments, stdin=stdin, stdout=stdout, cwd=resolve_path(".")):
        raise HtkavError(f'{path}: the filter "{command}" exited with status {status}', 6210)


def read_filtered[Content](command: str, path: str, read_file: Callable[[str], Content]) -> Content:
    """Parse with `read_file` the output of any filter `command` on `path`, or else `path`."""
    if not command:
        return read_file(path)
    with tempfile.NamedTemporaryFile() as output_file:
        _run_filter(command, path, stdout=output_file)
        try:
            return read_file(output_file.name)
        except HtkavError as error:
            message = str(error).replace(output_file.name, f'{path} after "{command}"')
            raise HtkavError(message, error.code) from None


def write_filtered(command: str, path: str, write_file: Callable[[str], None]) -> None:
    """Pass what `write_file` writes to the filter `command`, or else write it to `path` itself."""
    if not command:
        write_file(path)
        return
    with tempfile.TemporaryDirectory() as directory:
        write_file(f"{directory}/input")
        with open(f"{directory}/input", "rb") as input_file:  # noqa: PTH123
            _run_filter(command, path, stdin=input_file)
