"""`--audio external:DIR` and `--visual external:DIR`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import create_file, measure_wer, run_htkav

from htkav.formats.parameters import Parameters, read_parameters, write_parameters
from htkav.visual.kinds import split_kind_paths

SHIFT = 0.01
CLIP = "speaker1/take03"


def save_matrix(path, values):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.save(path, values)


def export_features(feats, modality, directory, step=1, dimension=30):
    """Save every `step`-th frame of both subsets as .npy files."""
    for root in (feats / "train" / modality, feats / "test" / modality):
        for path in root.rglob("*.htk"):
            name = path.relative_to(root).with_suffix(".npy")
            save_matrix(Path(directory, name), read_parameters(path).values[::step, :dimension])


@pytest.fixture
def seconds(feats):
    return SHIFT * len(read_parameters(feats / f"train/audio/{CLIP}.htk").values) + 0.02


def test_paths_may_contain_plus_signs():
    text = "dct+cnn:a+b/m+external:c++:d+flow-y:3"
    expected = "dct+cnn+external+flow-y:3", {"cnn": "a+b/m", "external": "c++:d"}
    assert split_kind_paths(text) == expected


@pytest.mark.parametrize("frame_rate", [12.5, 49.9, 200])
@pytest.mark.parametrize("suffix", ["npy", "mfc"])
@pytest.mark.parametrize("modality", ["audio", "visual"])
def test_features_at_any_rate_keep_their_times(corpus, seconds, frame_rate, suffix, modality):
    times = np.arange(round(seconds * frame_rate))[:, None] / frame_rate
    if suffix == "npy":
        save_matrix("x/take03.npy", times[None])
    else:
        Path("x").mkdir()
        write_parameters("x/take03.mfc", Parameters(times.astype("f4"), 1e7 / frame_rate))
    other = "--visual" if modality == "audio" else "--audio"
    options = f"--{modality}", "external:x", other, "none"
    run_htkav("features", corpus / f"{CLIP}.mp4", *options, "-o", "f")
    values = read_parameters(f"f/{modality}/take03.htk").values[:, 0]
    assert len(values) * SHIFT == pytest.approx(seconds, abs=0.06)
    assert values == pytest.approx(SHIFT * np.arange(len(values)), abs=0.04 + 1 / frame_rate)


def test_external_video_is_fused_with_audio_that_is_trained_in_noise(corpus, feats):
    export_features(feats, "visual", "lips", step=4)
    labels = corpus / "words.mlf"
    options = "--labels", labels, "--grammar", corpus / "grammar", "--noisy-copies", 1
    run_htkav("train", corpus / "train.scp", *options, "--visual", "external:lips", "-o", "m")
    assert json.loads(Path("m/model.json").read_text())["heard_noise"]
    shutil.move("lips", "moved")
    like = "features", corpus / "test.scp", "--like", "m"
    assert "is not a directory" in run_htkav(*like, "-o", "f", status=1).err
    export_features(feats, "visual", "narrow", step=4, dimension=7)
    messages = run_htkav(*like, "--visual", "external:narrow", "-o", "g", status=3).err
    assert "has 7 visual values in a frame, not 30" in messages
    run_htkav(*like, "--visual", "external:moved", "--snr", -10, "-o", "f")
    assert measure_wer("m", "f", labels) < measure_wer("m", "f", labels, "--weight", 1) - 10


def test_external_audio_brings_its_noisy_copies(corpus, feats):
    export_features(feats, "audio", "net", step=2)
    export_features(feats, "audio", "net/noisy-1", step=2)
    source = corpus / "train.scp", "--audio", "external:net", "--visual", "none"
    labels = corpus / "words.mlf"
    train = "train", *source, "--labels", labels, "--grammar", corpus / "grammar", "-o", "m"
    run_htkav(*train)
    assert json.loads(Path("m/model.json").read_text())["made_by"]["noisy copies"] == 1
    assert measure_wer("m", corpus / "test.scp", labels) < 15
    assert "has 1 subdirectories" in run_htkav(*train, "--noisy-copies", 2, status=1).err
    assert "are external" in run_htkav("features", *source, "--snr", 0, "-o", "f", status=1).err


def test_bad_files_fail_only_their_utterances_and_changes_are_noticed(corpus, feats):
    export_features(feats, "visual", "x", step=4)
    command = "features", corpus / "test.scp", "--visual", "external:x", "-o", "f"
    run_htkav(*command)
    values = np.load("x/speaker1/take20.npy")
    save_matrix("x/speaker1/take20.npy", values[: len(values) // 2])
    save_matrix("x/speaker1/take21.npy", values * np.nan)
    save_matrix("x/speaker1/take22.npy", values[0])
    create_file("x/speaker1/take23.npy", "text")
    Path("x/speaker2/take20.npy").unlink()
    messages = run_htkav(*command, status=3).err
    for expected in ("needs about", "holds nan", "shape (30,)", "is damaged", "has no .npy or HTK"):
        assert expected in messages
    assert len(list(Path("f/visual").rglob("*.htk"))) == 3


def test_one_file_never_serves_two_recordings(corpus, feats):
    export_features(feats, "visual", "x")
    command = "features", corpus / "test.scp", "-o", "f", "--visual"
    shutil.move("x/speaker1", "flat")
    assert "matches both" in run_htkav(*command, "external:flat", status=1).err
