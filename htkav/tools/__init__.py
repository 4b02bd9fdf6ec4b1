"""Drop-in HTK tools. Each module maps one tool's options to library calls, files and messages.

A tool's module defines `USAGE` and `run_command(invocation)`.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TextIO

from htkav.errors import HtkavError
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.usage import Usage

TOOL_NAMES = (
    *("HBuild", "HCompV", "HCopy", "HDecode", "HDMan", "HERest", "HHEd", "HInit"),
    *("HLEd", "HLRescore", "HLStats", "HList", "HParse", "HRest", "HResults", "HVite"),
)


def get_usage(tool: str) -> Usage:
    """Return the synopsis and options of `tool`, one of `TOOL_NAMES`."""
    return import_module(f"htkav.tools.{tool.lower()}").USAGE


def run_tool(
    command: Sequence[str], out: TextIO | None = None, err: TextIO | None = None, hconfig: str = ""
) -> int:
    """Run a tool in this process.

    Args:
        command: Tool name and arguments, such as `["HList", "-h", "a.mfc"]`.
        out: Stream for standard output; `sys.stdout` by default.
        err: Stream for errors and warnings; `sys.stderr` by default.
        hconfig: Path of a configuration file to read before those of -C.

    Returns:
        HTK's exit status: 0, or the error code modulo 256.
    """
    tool = command[0]
    out = out or sys.stdout
    err = err or sys.stderr
    module = import_module(f"htkav.tools.{tool.lower()}")
    if len(command) == 1:
        out.write(module.USAGE.format_help())
        return 0
    try:
        invocation = ToolInvocation(module.USAGE, command, out, err, hconfig)
        if invocation.arguments or not invocation.has_option("V"):
            invocation.check_argument_count()
            module.run_command(invocation)
        invocation.display_settings()  # HTK's tools repeat the output of -D before they exit.
    except HtkavError as error:
        code = error.code or module.USAGE.error_base + 99
        out.flush()
        err.write(f"  ERROR [+{code}]  {error}\n FATAL ERROR - Terminating program {tool}\n")
        return code % 256 or 1
    return 0
