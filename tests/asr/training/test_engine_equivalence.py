"""The built-in engine, the launchers and real HTK train equivalent models."""

import os
import subprocess
from pathlib import Path

from comparing import assert_files_equal
from support import create_file, read_mlf_words, run_htkav


def test_launchers_and_the_replay_script_reproduce_the_builtin_model(train):
    launchers = run_htkav("bin").out.strip()
    options = "--modality", "audio", "--mixtures", 1, "--flat-start"
    train(*options)
    expected_hmmdefs = Path("m/hmmdefs").read_text()
    Path("m/work/hmmdefs").unlink()
    environment = {"PATH": f"{launchers}:{os.defpath}"}
    subprocess.run(["m/work/commands.sh"], env=environment, check=True, capture_output=True)
    assert Path("m/work/hmmdefs").read_text() == expected_hmmdefs
    assert "up to date" in train(*options).err
    assert "up to date" not in train(*options, "--engine", "htk", "--htk-bin", launchers).err
    assert_files_equal(Path("m/hmmdefs"), create_file("built-in", expected_hmmdefs), 1e-4)


def test_each_engine_decodes_either_engines_model_identically(
    train, real_htk, av_model, corpus, feats
):
    train("--grammar", corpus / "grammar", "--htk-bin", real_htk)
    results = []
    for model in ("m", av_model):
        for engine_options in (["--htk-bin", real_htk], []):
            run_htkav("decode", model, feats / "test", "-o", "rec.mlf", *engine_options)
            results.append(read_mlf_words("rec.mlf"))
    assert all(result == results[0] for result in results)
