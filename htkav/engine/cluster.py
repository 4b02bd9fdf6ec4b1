"""Distributing tasks over Dask workers that share this machine's file system."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import cache
from pathlib import Path
from typing import Any

from htkav.errors import HtkavError

_logger = logging.getLogger(__name__)

_TIMEOUT_VARIABLE = "HTKAV_SCHEDULER_TIMEOUT"
_DEFAULT_TIMEOUT_SECONDS = 20
_POLL_SECONDS = 0.2
_WORKER_CHECK_SECONDS = 5


def _get_timeout() -> int:
    text = os.environ.get(_TIMEOUT_VARIABLE) or str(_DEFAULT_TIMEOUT_SECONDS)
    if not text.isdecimal():
        raise HtkavError(
            f'{_TIMEOUT_VARIABLE} is "{text}", but must be an integer number of seconds'
        )
    return int(text)


def _wait_until(is_ready: Callable[[], object], address: str, reason: str) -> None:
    """Poll `is_ready`, after logging `reason`. Raise `HtkavError` at the timeout."""
    if is_ready():
        return
    timeout = _get_timeout()
    _logger.warning("%s: %s; waiting for up to %d s", address, reason, timeout)
    deadline = time.monotonic() + timeout
    while not is_ready():
        if time.monotonic() > deadline:
            raise HtkavError(f"{address}: {reason} after {timeout} s ({_TIMEOUT_VARIABLE})")
        time.sleep(_POLL_SECONDS)


@cache
def connect_to_scheduler(address: str) -> Any:
    """Return a cached Dask client. `address` is a scheduler's address or its JSON file."""
    try:
        from distributed import Client
    except ImportError:
        raise HtkavError("--scheduler requires Dask: pip install 'htkav[cluster]'") from None
    is_file = address.endswith(".json") or Path(address).is_file()
    if is_file:
        _wait_until(Path(address).is_file, address, "there is no such scheduler file")
    location = {"scheduler_file" if is_file else "address": address}
    try:
        return Client(**location, timeout=_get_timeout(), set_as_default=False)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise HtkavError(f"{address}: cannot connect to a Dask scheduler: {error}") from None


def map_on_cluster[Item, Result](
    address: str, function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Apply `function` to `items` on the workers of the scheduler at `address`.

    Results are yielded in order. Dask reschedules the tasks of a worker that terminates.
    """
    client = connect_to_scheduler(address)
    from distributed import KilledWorker

    def wait_for_workers() -> None:
        _wait_until(client.nthreads, address, "the scheduler has no workers")

    futures = []
    try:
        wait_for_workers()
        futures += [client.submit(function, item, pure=False) for item in items]
        for future in futures:
            while not future.done():
                try:
                    future.exception(timeout=_WORKER_CHECK_SECONDS)
                except TimeoutError:
                    wait_for_workers()
            yield future.result()
    except (KilledWorker, OSError, CancelledError) as error:
        hint = "do the workers have htkav, enough memory, and this machine's files?"
        raise HtkavError(f"{address}: a task failed on the cluster ({error}); {hint}") from None
    finally:
        client.cancel(futures)
