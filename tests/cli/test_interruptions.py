"""Recovery from signals and write failures."""

import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from random_labs import create_training_data
from support import run_htkav


def build_training_command(corpus):
    options = "--labels", corpus / "words.mlf", "--mixtures", "1", "--noisy-copies", "1"
    return "train", corpus / "train.scp", *options, "--warped-copies", "1"


def start_module(*arguments, max_file_size=resource.RLIM_INFINITY):
    def configure_child():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))
        signal.signal(signal.SIGINT, signal.default_int_handler)

    command = [sys.executable, "-m", *arguments]
    return subprocess.Popen(command, preexec_fn=configure_child, stderr=subprocess.PIPE, text=True)


@pytest.fixture(scope="module")
def expected_hmmdefs(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    run_htkav(*build_training_command(corpus), "-o", directory)
    return (directory / "hmmdefs").read_bytes()


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_training_resumes_after_a_signal_at_each_stage(corpus, expected_hmmdefs, signal_number):
    workspace = ".htkav-model.tmp/staging/work"
    for pattern in (
        "features/cache/*.npz",
        "noisy/1/.htkav-features.tmp/hcopy/*.wav",
        f"{workspace}/audio/hmm3",
        f"{workspace}/*-following",
    ):
        process = start_module("htkav", *build_training_command(corpus), "-o", "m")
        while not any(Path("m").glob(pattern)):
            assert process.poll() is None, f"the run ended without writing {pattern}"
            time.sleep(0.002)
        process.send_signal(signal_number)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == (-signal_number if signal_number == signal.SIGKILL else 130)
        result = run_htkav("decode", "m", corpus / "test.scp", "-o", "x", status=1)
        assert "unfinished" in result.err
    run_htkav(*build_training_command(corpus), "-o", "m")
    assert Path("m/hmmdefs").read_bytes() == expected_hmmdefs


def test_a_full_disk_gives_one_error_and_training_resumes(corpus, expected_hmmdefs):
    # The limits stop the writing of a waveform, of the mouth crops, and of the training data.
    for size_limit in (20_000, 140_000, 280_000):
        process = start_module(
            "htkav", *build_training_command(corpus), "-q", "-o", "m", max_file_size=size_limit
        )
        stderr = process.communicate()[1]
        assert (process.returncode, stderr.count("error: ")) == (1, 1)
        assert "File too large" in stderr
    run_htkav(*build_training_command(corpus), "-o", "m")
    assert Path("m/hmmdefs").read_bytes() == expected_hmmdefs


def test_a_failed_save_preserves_the_input_model():
    create_training_data(np.random.default_rng(0))
    original = Path("mmf").read_bytes()
    command_line = "htkav.tools HERest -H mmf -I mlf -S scp list"
    assert (
        "mmf: cannot be written"
        in start_module(*command_line.split(), max_file_size=200).communicate()[1]
    )
    assert Path("mmf").read_bytes() == original
    assert not list(Path().glob(".*.part"))
