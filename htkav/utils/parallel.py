"""Ordered parallel maps over the cores of this machine."""

import contextlib
import contextvars
import fcntl
import os
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle
from typing import BinaryIO, NoReturn
lazy from concurrent.futures import ThreadPoolExecutor

from htkav.errors import HtkavError

_PIPE_BUFFER_BYTES = 1 << 20

_thread_state = threading.local()
_job_count = contextvars.ContextVar[int | None]("job_count", default=None)


@contextlib.contextmanager
def use_job_count(job_count: int | None) -> Iterator[None]:
    """Override `HTKAV_JOBS` in the current context. `None` selects the default job count."""
    if job_count is not None and job_count < 1:
        raise HtkavError(f"job_count must be a positive integer, but is {job_count}")
    with _job_count.set(job_count):
        yield


def get_job_count() -> int:
    """Return the value from `use_job_count`, else `HTKAV_JOBS`, else the usable core count."""
    if (job_count := _job_count.get()) is not None:
        return job_count
    if setting := os.environ.get("HTKAV_JOBS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise HtkavError(f'HTKAV_JOBS is "{setting}", but must be a positive integer')
        return int(setting)
    return os.process_cpu_count() or 1


def prepare_process() -> None:
    """Limit BLAS to one thread and tune malloc. Entry points call this before importing NumPy."""
    bytes(30 << 20)  # Freeing a large block raises glibc's mmap threshold, so arrays use the heap.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(name, "1")


def _mark_worker_thread() -> None:
    _thread_state.is_worker = True


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Apply `function` to `items` in a thread pool, and yield the results in input order.

    Each call runs in a copy of the caller's context variables. About two results per thread are
    buffered, and closing the iterator cancels the pending calls. A nested map runs serially.
    """
    job_count = get_job_count()
    is_single_item = isinstance(items, Sequence) and len(items) == 1
    if job_count == 1 or is_single_item or hasattr(_thread_state, "is_worker"):
        yield from map(function, items)
        return
    context = contextvars.copy_context()
    executor = ThreadPoolExecutor(job_count, initializer=_mark_worker_thread)
    try:
        yield from executor.map(
            lambda item: context.copy().run(function, item), items, buffersize=2 * job_count
        )
    finally:
        executor.shutdown(cancel_futures=True)


def _run_worker[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], write_fd: int
) -> NoReturn:
    """In a child process, pickle each result or the first exception to `write_fd`, then exit."""
    try:
        _mark_worker_thread()
        with os.fdopen(write_fd, "wb") as pipe:
            try:
                for item in items:
                    pipe.write(pickle.dumps((function(item), None), pickle.HIGHEST_PROTOCOL))
                    pipe.flush()
            except Exception as error:
                pipe.write(pickle.dumps((None, error)))
    finally:
        os._exit(0)


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Like `map_in_threads`, for a `function` that holds the GIL and mutates no shared state.

    It forks only on Linux and in a single-threaded interpreter, and uses threads otherwise.
    Python also warns about forking with idle native thread pools, but BLAS restarts its pool
    and `function` must use no other.

    It calls `os.fork` directly to keep the tools' start-up short: `ProcessPoolExecutor` and
    `multiprocessing.Process` add 20 to 55 ms of CPU time per run, about 10% of HCopy on 20 files.
    """
    job_count = min(get_job_count(), len(items))
    if job_count < 2 or sys.platform != "linux" or threading.active_count() > 1:
        yield from map_in_threads(function, items)
        return
    pipes_by_pid: dict[int, BinaryIO] = {}
    try:
        for worker_index in range(job_count):
            read_fd, write_fd = os.pipe()
            with contextlib.suppress(OSError):
                fcntl.fcntl(write_fd, fcntl.F_SETPIPE_SZ, _PIPE_BUFFER_BYTES)
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pid = os.fork()
            if not pid:
                for descriptor in (read_fd, *(pipe.fileno() for pipe in pipes_by_pid.values())):
                    os.close(descriptor)
                _run_worker(function, items[worker_index::job_count], write_fd)
            os.close(write_fd)
            pipes_by_pid[pid] = os.fdopen(read_fd, "rb")
        for _, pipe in zip(items, cycle(pipes_by_pid.values())):
            try:
                result, error = pickle.load(pipe)
            except EOFError, pickle.UnpicklingError:
                raise HtkavError("a worker process was killed, possibly out of memory") from None
            if error:
                raise error
            yield result
    finally:
        for pipe in pipes_by_pid.values():  # A running child exits when its next write fails.
            pipe.close()
        for pid in pipes_by_pid:
            os.waitpid(pid, 0)
