"""The progress of long loops, on standard error."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator

lazy from rich.console import Console
lazy from rich.progress import track

_logger = logging.getLogger(__name__)

_LOG_INTERVAL_SECONDS = 10


def track_progress[Item](items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    """Yield `items`, with a progress bar on a terminal and otherwise with lines in the log."""
    if sys.stderr.isatty() and _logger.isEnabledFor(logging.INFO):
        yield from track(items, title, total, console=Console(stderr=True))
        return
    _logger.info("%s: %d to do", title, total)
    last_log_time = time.monotonic()
    for done_count, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
            _logger.info("%s: %d of %d", title, done_count, total)
            last_log_time = time.monotonic()
