"""Small jobs on synthetic data, compared with the recorded output of HTK 3.4.1.

With HTK_BIN set, `PYTHONPATH=tests python tests/tools/test_recorded.py` regenerates the files.
"""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from comparing import assert_files_equal
from random_labs import JOB_FACTORIES
from support import create_file, run_tool_line

RECORDED_DIRECTORY = Path(__file__).absolute().parents[1] / "recorded"
JOB_NAMES = (
    "hcopy",
    "herest",
    "isolated",
    "hvite",
    "trees",
    "hled",
    "hdman",
    "hresults",
    "hlstats",
)


@pytest.mark.parametrize("job_name", JOB_NAMES)
def test_output_matches_recorded_htk_output(job_name):
    shutil.copytree(RECORDED_DIRECTORY / job_name / "given", ".", dirs_exist_ok=True)
    Path("out").mkdir()
    for index, command in enumerate(Path("commands").read_text().splitlines()):
        create_file(f"{index}.log", run_tool_line(command).out)
    expected_directory = RECORDED_DIRECTORY / job_name / "htk"
    expected_paths = [path for path in expected_directory.rglob("*") if path.is_file()]
    assert expected_paths
    for path in expected_paths:
        assert_files_equal(path.relative_to(expected_directory), path)


def record_job(job_name, directory):
    shutil.rmtree(directory, ignore_errors=True)
    (directory / "given").mkdir(parents=True)
    with contextlib.chdir(directory / "given"):
        commands, output_patterns = JOB_FACTORIES[job_name](np.random.default_rng(1))
        create_file("commands", "\n".join(commands) + "\n")
    with contextlib.chdir(shutil.copytree(directory / "given", directory / "run")):
        Path("out").mkdir()
        for index, (tool, *arguments) in enumerate(map(str.split, commands)):
            executable = Path(os.environ["HTK_BIN"], tool)
            create_file(f"{index}.log", subprocess.check_output([executable, *arguments]))
        for path in (path for pattern in output_patterns for path in Path().glob(pattern)):
            create_file(directory / "htk" / path, path.read_bytes())
    shutil.rmtree(directory / "run")


if __name__ == "__main__":
    for name in JOB_NAMES:
        record_job(name, RECORDED_DIRECTORY / name)
