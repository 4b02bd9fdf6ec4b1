"""Differential tests of random jobs against HTK. HTKAV_SEEDS sets the number of seeds per job."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from comparing import assert_files_equal
from random_labs import JOB_FACTORIES, create_training_data
from support import create_file, run_tool_line

SEEDS = range(int(os.environ.get("HTKAV_SEEDS", 25)))
MAX_ATTEMPTS = 5  # HTK rejects or crashes on a few random jobs, and those are resampled.


def run_htk(bin_directory, command, working_directory="."):
    tool, *arguments = command.split()
    return subprocess.run(
        [bin_directory / tool, *arguments], cwd=working_directory, capture_output=True, text=True
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("job_name", JOB_FACTORIES)
def test_output_matches_htk(real_htk, job_name, seed, monkeypatch, tmp_path):
    rng = np.random.default_rng(seed)
    for attempt in range(MAX_ATTEMPTS):
        htkav_directory = tmp_path / f"htkav{attempt}"
        htk_directory = tmp_path / f"htk{attempt}"
        (htkav_directory / "out").mkdir(parents=True)
        monkeypatch.chdir(htkav_directory)
        commands, output_patterns = JOB_FACTORIES[job_name](rng)
        shutil.copytree(htkav_directory, htk_directory)
        htk_results = [run_htk(real_htk, command, htk_directory) for command in commands]
        if not (htk_errors := [result.stderr for result in htk_results if result.returncode]):
            break
    assert not htk_errors
    for index, (command, htk_result) in enumerate(zip(commands, htk_results, strict=True)):
        print(command)
        create_file(htk_directory / f"{index}.log", htk_result.stdout)
        create_file(f"{index}.log", run_tool_line(command).out)
    expected_paths = [
        path for pattern in output_patterns for path in sorted(htk_directory.glob(pattern))
    ]
    assert expected_paths
    for path in expected_paths:
        assert_files_equal(htkav_directory / path.relative_to(htk_directory), path)


@pytest.mark.parametrize("seed", SEEDS)
def test_accumulator_files_are_interchangeable_with_htk(real_htk, seed):
    rng = np.random.default_rng(seed)
    create_training_data(rng)
    create_file("edit", "TI s {(a,b).state[2]}\n" if seed % 2 else "")
    run_tool_line("HHEd -H mmf edit list")
    data_paths = Path("scp").read_text().split()
    herest = f"HERest -H mmf -I mlf -c 50 -u {rng.choice(['tmvw', 'mv', 'tw', 'm'])}"
    for directory in ("htkav", "htk", "serial"):
        Path(directory).mkdir()
    run_tool_line(f"{herest} -p 1 list {' '.join(data_paths[:5])}")
    run_htk(real_htk, f"{herest} -p 2 list {' '.join(data_paths[5:])}").check_returncode()
    run_tool_line(f"{herest} -p 0 -M htkav list HER1.acc HER2.acc")
    run_htk(real_htk, f"{herest} -p 0 -M htk list HER1.acc HER2.acc").check_returncode()
    run_tool_line(f"{herest} -S scp -M serial list")
    for directory in ("htkav", "htk"):
        assert_files_equal(Path(directory, "mmf"), Path("serial/mmf"))
