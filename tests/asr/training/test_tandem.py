"""`--visual cnn`, as a user trains and runs it."""

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import pytest
from support import measure_wer, run_htkav

from htkav.asr.training import tandem
from htkav.formats.parameters import read_parameters
from htkav.subspace.projection import read_projection

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; import htkav.cli; htkav.cli.main()"


@pytest.fixture(scope="module")
def arguments(corpus, feats, audio_model):
    pytest.importorskip("torch", reason="needs the extra neural")
    labels = "--labels", corpus / "words.mlf", "--guide", audio_model
    options = "--modality", "visual", "--warped-copies", 1, "--jobs", 1
    return "train", feats / "train", *labels, *options


@pytest.fixture(scope="module")
def cnn_model(arguments, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cnn") / "model"
    run_htkav(*arguments, "--visual", "cnn", "--epochs", 8, "-o", directory)
    return directory


def test_moved_model_recognises_lips_without_pytorch(corpus, cnn_model):
    shutil.copytree(cnn_model, "moved", ignore=shutil.ignore_patterns("network", "features"))
    command = "decode", "moved", corpus / "test.scp", "-o", "plain.mlf"
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *command], check=True)
    run_htkav("features", corpus / "test.scp", "--like", cnn_model, "-o", "f")
    assert measure_wer(cnn_model, "f", corpus / "words.mlf") < 45  # Chance is 80%.
    assert Path("rec.mlf").read_text() == Path("plain.mlf").read_text()

    Path("moved/visual.onnx").write_bytes(b"other")
    assert "moved/visual.onnx: is damaged" in run_htkav(*command, status=1).err


def test_network_of_another_model_joins_other_kinds(feats, arguments, cnn_model):
    run_htkav("features", feats / "test", "--visual", f"cnn:{cnn_model}+dct:10", "-o", "f")
    assert read_parameters("f/visual/speaker1/take20.htk").values.shape[1] == 50
    assert "other settings" in run_htkav("decode", cnn_model, "f", "-o", "r.mlf", status=1).err
    run_htkav(*arguments, "--visual", f"cnn:{cnn_model}+dct:10", "--epochs", 0, "-o", "m")
    assert Path("m/visual.onnx").read_bytes() == (cnn_model / "visual.onnx").read_bytes()
    in_place = *arguments, "--visual", "cnn:m", "--epochs", 0, "-o", "m"
    assert "is an input" in run_htkav(*in_place, status=1).err
    assert cv2.imread(run_htkav("show", "m").out.strip()).std() > 10


def test_network_is_trained_without_audio_on_several_speakers(corpus, arguments):
    source = corpus / "test.scp"
    options = "--labels", corpus / "words.mlf", "--speakers", "folder", "--audio", "none"
    sizes = "--epochs", 20, "--warped-copies", 1, "--mixtures", 1, "--jobs", 1
    run_htkav("train", source, *options, "--visual", "cnn", *sizes, "-o", "m")
    assert read_projection("m/projection.npz").speaker_prior.shape == (40,)
    assert measure_wer("m", source, corpus / "words.mlf", "--speakers", "folder") < 45


def test_killed_training_resumes_and_gives_the_same_network(feats, arguments):
    options = "train", feats / "test", *arguments[2:], "--visual", "cnn", "--epochs", 5
    run_htkav(*options, "-o", "whole")
    options += "-o", "m"
    with subprocess.Popen([sys.executable, "-m", "htkav", *map(str, options)]) as process:
        while not list(Path("m").glob("network/.*/*.pt")):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    assert "Resuming the network's training at step 1" in run_htkav(*options).err
    assert Path("m/visual.onnx").read_bytes() == Path("whole/visual.onnx").read_bytes()
    assert "Training the network" not in run_htkav(*options, "--mixtures", 1).err


def test_unusable_network_options_are_refused(corpus, feats, audio_model, monkeypatch):
    train = "train", feats / "train", "--labels", corpus / "words.mlf", "-o", "m"
    for command, expected in [
        ((*train, "--epochs", 3), "--epochs has no effect"),
        ((*train, "--visual", "cnn", "--epochs", 0), "give --visual cnn:MODEL"),
        ((*train, "--visual", f"cnn:{audio_model}"), "has no network"),
        ((*train, "--visual", "cnn", "--modality", "audio"), "the modality is audio"),
        (("features", feats / "test", "--visual", "cnn", "-o", "f"), "only htkav train"),
    ]:
        assert expected in run_htkav(*command, status=1).err
    monkeypatch.setattr(tandem, "find_spec", lambda _: None)
    assert ".[neural]" in run_htkav(*train, "--visual", "cnn", status=1).err
