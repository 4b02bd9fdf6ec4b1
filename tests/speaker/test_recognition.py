"""Speaker identification and verification."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import create_file, run_htkav

from htkav.media.audio import write_wav
from htkav.media.container import write_video
from htkav.synthetic.corpus import generate_clip


@pytest.mark.parametrize("is_text_dependent", [True, False])
def test_speakers_are_enrolled_identified_and_verified(corpus, is_text_dependent):
    labels = ("--labels", corpus / "words.mlf") if is_text_dependent else ()
    speakers = "--speakers", "folder"
    run_htkav(
        "speaker", "enrol", corpus / "train.scp", *speakers, *labels, "--mixtures", 2, "-o", "s"
    )
    run_htkav("features", corpus / "test.scp", "--like", "s", "-o", "f")
    for modality, max_errors in (("audio", 1), ("visual", 1), ("av", 0)):
        options = *speakers, "--modality", modality, "--json"
        result = run_htkav("speaker", "identify", "s", "f", *options)
        assert json.loads(result.out)["errors"] <= max_errors
    result = run_htkav(
        "speaker", "verify", "s", "f", *speakers, *labels, "--det", "d.svg", "--json"
    )
    assert json.loads(result.out)["eer"] == 0
    assert Path("d.svg").exists()
    result = run_htkav("speaker", "verify", "s", corpus / "test.scp", "--claims", "speaker2")
    decisions = [line.split()[2] for line in result.out.splitlines()]
    assert decisions == ["reject"] * 4 + ["accept"] * 4


def test_verification_rejects_non_speech_and_missing_modalities(corpus):
    run_htkav("speaker", "enrol", corpus / "train.scp", "--speakers", "folder", "-o", "speakers")
    random = np.random.default_rng(0)
    phases = 2 * np.pi * np.arange(16_000) / 16_000
    signals = {
        "white": random.normal(size=16_000),
        "burst": random.normal(size=16_000) * np.repeat([0.01, 1, 1, 0.01], 4000),
        "hum": sum(np.sin(50 * harmonic * phases) / harmonic for harmonic in range(1, 20)),
        "tone": np.sin(440 * phases),
        "sweep": np.sin(200 * phases + 150 * phases**2),
    }
    for name, signal in signals.items():
        soundfile.write(create_file(f"noise/{name}.wav", ""), signal / 10, 16_000)
    command = "speaker", "verify", "speakers", "--claims", "speaker1"
    result = run_htkav(*command, "noise", "--modality", "audio")
    assert result.out.count("reject") == result.err.count("not speech") == len(signals)

    clip = generate_clip(1, 20)
    write_video(create_file("claims/complete.mp4", ""), clip.images, 25, clip.samples, 16_000)
    write_video(Path("claims/no_audio.mp4"), clip.images, 25)
    write_video(Path("claims/still.mp4"), clip.images[:1] * 40, 25, clip.samples, 16_000)
    write_wav("claims/no_video.wav", clip.samples, 16_000)
    decisions = json.loads(run_htkav(*command, "claims", "--json").out)
    assert [name for name, (_, decision) in decisions.items() if decision == "accept"] == [
        "complete"
    ]
