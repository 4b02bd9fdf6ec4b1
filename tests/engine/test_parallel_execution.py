import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from comparing import assert_files_equal
from distributed import LocalCluster
from support import run_htkav

from htkav.engine.cluster import connect_to_scheduler, map_on_cluster
from htkav.errors import HtkavError
from htkav.utils.parallel import map_in_processes


def build_training_command(corpus, source):
    return "train", source, "--labels", corpus / "words.mlf", "--modality", "audio", "--mixtures", 2


def test_job_count_does_not_change_the_model(corpus, feats):
    for jobs in (1, 3):
        run_htkav(
            *build_training_command(corpus, feats / "train"), "--jobs", jobs, "-o", f"m{jobs}"
        )
    assert Path("m1/hmmdefs").read_bytes() == Path("m3/hmmdefs").read_bytes()


def test_process_map_preserves_order_and_exceptions(monkeypatch):
    def process_item(item):
        if item == 20:
            raise HtkavError("bad", 7)
        return item

    monkeypatch.setenv("HTKAV_JOBS", "3")
    assert list(map_in_processes(process_item, range(20))) == list(range(20))
    with pytest.raises(HtkavError, match="bad") as exception_info:
        list(map_in_processes(process_item, range(10**5)))
    assert exception_info.value.code == 7


@pytest.fixture
def cluster(tmp_path):
    """Start a scheduler and two workers on loopback."""
    scheduler_file = str(tmp_path / "scheduler.json")
    processes = []
    shared_options = ["--scheduler-file", scheduler_file, "--host", "127.0.0.1", "--no-dashboard"]
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
    for arguments in (
        ["scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"],
        worker,
        worker,
    ):
        command = [sys.executable, "-m", "dask", *arguments, *shared_options]
        processes.append(
            subprocess.Popen(command, cwd="/", stderr=subprocess.DEVNULL, start_new_session=True)
        )
    connect_to_scheduler(scheduler_file).wait_for_workers(2, 60)
    yield scheduler_file, processes[1]
    connect_to_scheduler(scheduler_file).close()
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_cluster_result_matches_local_result_after_a_worker_is_killed(corpus, feats, cluster):
    scheduler, worker = cluster
    worker_killed = threading.Event()
    workspace = Path("remote/.htkav-model.tmp/staging/work")

    def kill_worker_during_reestimation():
        for _ in range(6000):
            if any(workspace.glob("audio/data*.scp.2")) and (workspace / "parts.conf").exists():
                os.killpg(worker.pid, signal.SIGKILL)
                worker_killed.set()
                return
            time.sleep(0.01)

    run_htkav("features", corpus / "train.scp", "--scheduler", scheduler, "-o", "f")
    (kill_thread := threading.Thread(target=kill_worker_during_reestimation)).start()
    run_htkav(*build_training_command(corpus, "f"), "--scheduler", scheduler, "-o", "remote")
    kill_thread.join()
    run_htkav("decode", "remote", "f", "--scheduler", scheduler, "-o", "remote.mlf")
    run_htkav(*build_training_command(corpus, feats / "train"), "-o", "local")
    run_htkav("decode", "local", feats / "train", "-o", "local.mlf")
    assert worker_killed.is_set()
    assert_files_equal(Path("remote/hmmdefs"), Path("local/hmmdefs"), 1e-6)
    assert_files_equal(Path("remote.mlf"), Path("local.mlf"), 1e-4)


def test_a_missing_scheduler_file_or_worker_times_out_with_a_message(monkeypatch, caplog):
    monkeypatch.setenv("HTKAV_SCHEDULER_TIMEOUT", "2")
    with pytest.raises(HtkavError, match="no such scheduler file after 2 s"):
        connect_to_scheduler("absent.json")
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with LocalCluster(n_workers=0, processes=False, **options) as cluster:
        with pytest.raises(HtkavError, match="has no workers after 2 s"):
            list(map_on_cluster(cluster.scheduler_address, abs, [1]))
        connect_to_scheduler(cluster.scheduler_address).close()
    assert "has no workers; waiting" in caplog.text
