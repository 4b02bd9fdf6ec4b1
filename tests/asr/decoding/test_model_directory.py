"""Moving and editing a model directory."""

import json
import shutil
from pathlib import Path

from support import (
    create_file,
    measure_wer,
    read_mlf_words,
    run_htkav,
    run_tool_line,
)


def test_an_edited_front_end_configuration_takes_effect(audio_model, corpus):
    shutil.copytree(audio_model, "model")
    run_htkav("decode", "model", corpus / "test.scp", "-o", "before.mlf")
    create_file("model/hcopy.conf", Path("model/hcopy.conf").read_text() + "HIFREQ = 3000\n")
    assert "HIFREQ" in run_htkav("decode", "model", corpus / "test.scp", "-o", "after.mlf").err
    assert Path("after.mlf").read_text() != Path("before.mlf").read_text()


def test_a_moved_model_works_with_decode_and_hvite(av_model, corpus):
    shutil.copytree(av_model, "moved", ignore=shutil.ignore_patterns("work"))
    wer = measure_wer("moved", corpus / "test.scp", corpus / "words.mlf", "--weight", 0.7)
    assert wer < 5
    run_htkav("features", corpus / "test.scp", "--like", "moved", "-o", "f")
    run_tool_line(
        "HVite -H moved/hmmdefs -S f/av.scp -w moved/network.slf -i hvite.mlf "
        "moved/dict moved/hmmlist"
    )
    assert list(read_mlf_words("hvite.mlf").values()) == list(read_mlf_words("rec.mlf").values())
    metadata = json.loads(Path("moved/model.json").read_text())
    create_file("moved/model.json", json.dumps(metadata | {"format": 99}))
    assert "upgrade htkav" in run_htkav("decode", "moved", "f", "-o", "x", status=1).err
