"""Entry point of the launchers: `python -m htkav.tools TOOL ARGUMENT...`."""

import gc
import io
import os
import signal
import sys

from htkav.tools import TOOL_NAMES, run_tool
from htkav.utils.parallel import prepare_process


def main() -> None:
    """Run the tool named by the first argument, and exit with its status."""
    if len(sys.argv) < 2 or sys.argv[1] not in TOOL_NAMES:
        sys.exit(f"the launcher must be invoked under one of these names: {', '.join(TOOL_NAMES)}")
    prepare_process()
    gc.disable()  # The tools allocate many objects and create no reference cycles.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        status = run_tool(sys.argv[1:], hconfig=os.environ.get("HCONFIG", ""))
    except KeyboardInterrupt:
        status = 130
    sys.stdout.flush()
    os._exit(status)  # Skip the slow deallocation of a large model set.


if __name__ == "__main__":
    main()
