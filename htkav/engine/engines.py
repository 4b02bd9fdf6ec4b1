"""The engines that run an HTK command line: the built-in tools in this process, and real HTK."""

import io
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from htkav.engine.cluster import map_on_cluster
from htkav.engine.launchers import is_launcher
from htkav.engine.splitting import merge_outputs, split_into_parts
from htkav.errors import HtkavError, format_list, refuse_options
from htkav.tools import run_tool
from htkav.utils.files import decode_text, use_working_directory
from htkav.utils.parallel import map_in_threads

REQUIRED_TOOLS = ("HCompV", "HCopy", "HERest", "HHEd", "HInit", "HResults", "HVite")
_INSTALLATION_HINT = (
    "HTK is free, after registration, from https://htk.eng.cam.ac.uk. Set --htk-bin or HTK_BIN to "
    "the directory of its executables, or add that to PATH; --engine builtin does not require HTK"
)


class CommandResult(NamedTuple):
    """The exit status, standard output and standard error of a command."""

    status: int
    stdout: str
    stderr: str


class Engine(NamedTuple):
    """Runs HTK command lines, ignoring the environment variable HCONFIG.

    Attributes:
        htk_directory: Directory of HTK's executables, or None for the built-in tools.
        scheduler: Address or file of a Dask scheduler, or None to use the local cores.
    """

    htk_directory: Path | None = None
    scheduler: str | None = None

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Apply `function` to `items` on the local cores or the cluster, preserving order."""
        if self.scheduler:
            return map_on_cluster(self.scheduler, function, items)
        return map_in_threads(function, items)

    def run(self, command: list[str], working_directory: Path) -> CommandResult:
        """Run `command`, split into parallel parts where possible.

        Without a scheduler, the built-in tools are not split, as they use all cores themselves.

        Returns:
            The result of the first part that failed, or else the parts' concatenated output.
        """
        uses_subprocesses = self.htk_directory or self.scheduler
        split_command = split_into_parts(command, working_directory) if uses_subprocesses else None
        if split_command is None:
            return self._run_locally(command, working_directory)
        run_part = partial(_run_subprocess, self.htk_directory, working_directory)
        results = list(self.map(run_part, split_command.parts))
        if split_command.merge and not any(result.status for result in results):
            results.append(self._run_locally(split_command.merge, working_directory))
        if failure := next((result for result in results if result.status), None):
            return failure
        merge_outputs(command, split_command, working_directory)
        output = "".join(result.stdout for result in results)
        errors = "".join(result.stderr for result in results)
        return CommandResult(0, output, errors)

    def _run_locally(self, command: list[str], working_directory: Path) -> CommandResult:
        if self.htk_directory:
            return _run_subprocess(self.htk_directory, working_directory, command)
        stdout = io.StringIO()
        stderr = io.StringIO()
        with use_working_directory(working_directory):
            status = run_tool(command, stdout, stderr)
        return CommandResult(status, stdout.getvalue(), stderr.getvalue())


def _run_subprocess(
    htk_directory: Path | None, working_directory: Path, command: list[str]
) -> CommandResult:
    """Run HTK's executable or, if `htk_directory` is None, the built-in tool on one core."""
    tool, *arguments = command
    if htk_directory:
        program = [str(htk_directory / tool)]
    else:
        program = [sys.executable, "-P", "-m", "htkav.tools", tool]
    environment = {name: value for name, value in os.environ.items() if name != "HCONFIG"}
    try:
        process = subprocess.run(
            program + arguments,
            cwd=working_directory,
            env=environment | {"HTKAV_JOBS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise HtkavError(
            f"{program[0]}: cannot be run in {working_directory}: {error.strerror} "
            "(was it built for this platform?)"
        ) from None
    return CommandResult(
        process.returncode, decode_text(process.stdout), decode_text(process.stderr)
    )


BUILTIN: Engine = Engine()


def _find_missing_tools(directory: Path) -> list[str]:
    return [name for name in REQUIRED_TOOLS if not os.access(directory / name, os.X_OK)]


def choose_engine(name: str | None = None, htk_directory: Path | None = None) -> Engine:
    """Resolve an engine from the arguments and the environment.

    Args:
        name: "builtin" or "htk". The default is "htk" if `htk_directory` is given, and otherwise
            HTKAV_ENGINE or "builtin".
        htk_directory: Directory of HTK's executables. The default is HTK_BIN, or the first
            directory on PATH that has them.

    Returns:
        An engine without a scheduler.
    """
    name = name or ("htk" if htk_directory else os.environ.get("HTKAV_ENGINE") or "builtin")
    if name == "builtin":
        refuse_options("--engine is builtin", htk_bin=htk_directory)
        return BUILTIN
    if name != "htk":
        raise HtkavError(f'unknown engine "{name}": expected builtin or htk')
    if configured_directory := htk_directory or os.environ.get("HTK_BIN"):
        if missing_tools := _find_missing_tools(Path(configured_directory)):
            reason = f"lacks the executables {format_list(missing_tools)}"
            raise HtkavError(f"{configured_directory}: {reason}. {_INSTALLATION_HINT}")
        return Engine(Path(configured_directory).absolute())
    for directory in map(Path, os.get_exec_path()):
        if not _find_missing_tools(directory) and not is_launcher(directory / "HERest"):
            return Engine(directory.absolute())
    raise HtkavError(f"HTK is not on PATH (htkav's launchers are excluded). {_INSTALLATION_HINT}")
