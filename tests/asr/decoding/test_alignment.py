"""Forced alignment with `htkav align`."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import create_file, run_htkav

from htkav.formats.labels import read_labels, read_mlf
from htkav.formats.textgrid import read_textgrid
from htkav.media.recordings import load_audio


def test_textgrid_duration_equals_the_recording_duration(audio_model, corpus):
    samples = load_audio(corpus / "speaker1/take20.mp4").samples[:26_543].astype(np.int16)
    soundfile.write(create_file("speaker1/take20.wav", ""), samples, 16_000)
    labels = "--labels", corpus / "words.mlf"
    run_htkav("align", audio_model, "speaker1", *labels, "--format", "textgrid", "-o", "out")
    assert f"xmax = {26_543 / 16_000} \n" in Path("out/take20.TextGrid").read_text()[:100]


def test_alignments_match_the_reference_boundaries(corpus, feats):
    labels = "--labels", corpus / "words.mlf"
    options = "--dict", corpus / "dict", "--modality", "audio"
    run_htkav("train", feats / "train", *labels, *options, "-o", "m")
    for name in ("mlf", "lab", "textgrid"):
        run_htkav("align", "m", feats / "test", *labels, "--format", name, "-o", name)
    references = {
        entry.pattern: entry.alternatives[0][1:-1] for entry in read_mlf(corpus / "words.mlf")
    }
    entries = read_mlf("mlf")
    assert len(entries) == 8
    for pattern, (alignment,), *_ in entries:
        reference = references[pattern]
        tiers = read_textgrid(f"textgrid/{pattern[2:-4]}.TextGrid")
        assert read_labels(f"lab/{pattern[2:]}") == [alignment]
        phones = "".join(label.name for label in tiers["phones"])
        assert phones == "".join(label.name for label in reference)
        for word, expected in zip(tiers["words"], reference, strict=True):
            assert word.name == expected.name
            assert word[1:3] == pytest.approx(expected[1:3], abs=700_000)
