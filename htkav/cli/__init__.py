"""The `htkav` command. The subcommands import their work lazily, to start quickly."""

import io
import logging
import sys

from htkav.errors import HtkavError
from htkav.utils.parallel import prepare_process


class _StderrHandler(logging.Handler):
    """Prints the library's progress and warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def main() -> None:
    """Run the command line, turning bad input into one message."""
    prepare_process()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("htkav")
    logger.handlers = [_StderrHandler()]
    logger.setLevel(logging.WARNING)
    try:
        from htkav.cli.app import app  # At the top, the submodule would take this name over.

        app(prog_name="htkav")
    except KeyboardInterrupt:
        sys.exit(130)
    except HtkavError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename or 'system error'}: {error.strerror}")
