"""Reuse of results between processes."""

import os
import subprocess
import sys

from support import create_file


def test_caches_hit_across_processes_with_different_hash_seeds(corpus):
    def run_subprocess(seed, *arguments):
        command = [sys.executable, "-m", "htkav", *map(str, arguments)]
        environment = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True)

    labels = "--labels", corpus / "words.mlf"
    cache_misses = []
    for seed in "123":
        extraction = run_subprocess(seed, "features", corpus / "test.scp", "-o", "feats")
        training = run_subprocess(seed, "train", "feats", *labels, "--modality", "audio", "-o", "m")
        result = run_subprocess(seed, "study", "begin", "out", "result", "m", "feats")
        staging = result.stdout.strip()
        if staging:
            create_file(f"{staging}/result", "done")
            run_subprocess(seed, "study", "commit", "out", "result")
        cache_misses.append(
            ("to do" in extraction.stderr, "up to date" not in training.stderr, staging != "")
        )
    assert cache_misses == [(True, True, True), (False, False, False), (False, False, False)]
