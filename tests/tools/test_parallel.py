"""The parallel maps that the tools run on."""

import itertools
import threading
from pathlib import Path

import pytest

from htkav.errors import HtkavError
from htkav.utils.files import resolve_path, use_working_directory
from htkav.utils.parallel import get_job_count, map_in_processes, map_in_threads, use_job_count


def test_use_job_count_overrides_environment_unless_none(monkeypatch):
    monkeypatch.setenv("HTKAV_JOBS", "3")
    with use_job_count(5):
        assert get_job_count() == 5
        with use_job_count(None):
            assert get_job_count() == 3
    assert get_job_count() == 3


def test_use_job_count_rejects_zero():
    with pytest.raises(HtkavError, match=r"job_count .* is 0"), use_job_count(0):
        pass


@pytest.mark.parametrize("parallel_map", [map_in_threads, map_in_processes])
def test_workers_inherit_context_and_results_keep_input_order(parallel_map):
    names = [str(index) for index in range(30)]
    with use_job_count(3), use_working_directory(Path("data")):
        results = list(parallel_map(lambda name: (resolve_path(name), get_job_count()), names))
    assert results == [(f"data/{name}", 3) for name in names]


def test_map_in_threads_consumes_a_bounded_number_of_items():
    items = itertools.count()
    thread_count = threading.active_count()
    with use_job_count(2):
        results = map_in_threads(str, items)
        assert next(results) == "0"
        results.close()
    assert next(items) <= 5
    assert threading.active_count() <= thread_count


def test_nested_map_runs_in_the_calling_thread():
    def count_threads(_):
        thread_ids = map_in_threads(lambda _: threading.get_ident(), range(5))
        return len({threading.get_ident(), *thread_ids})

    with use_job_count(2):
        assert list(map_in_threads(count_threads, range(4))) == [1] * 4
