"""Reuse and invalidation of feature directories and cached mouth crops."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import soundfile
from support import create_file, run_htkav

from htkav.formats.parameters import read_parameters


def read_values(path):
    return read_parameters(path).values


def test_rerun_extracts_only_the_failed_and_the_modified_clip():
    Path("clips").mkdir()
    for index, samples in enumerate(np.random.default_rng(0).normal(0, 0.1, (1000, 800))):
        soundfile.write(f"clips/{index}.wav", samples, 16_000)
    create_file("clips/500.wav", "not audio")
    assert "500.wav: is not readable" in run_htkav("features", "clips", "-o", "f", status=3).err
    assert len(Path("f/audio.scp").read_text().split()) == 999
    for name in ("500", "7"):
        soundfile.write(f"clips/{name}.wav", np.tile(samples, 2), 16_000)
    assert "2 to do" in run_htkav("features", "clips", "-o", "f").err
    assert len(read_parameters("f/audio/7.htk").values) == 8


def test_cache_is_invalidated_by_changed_inputs_and_settings(corpus):
    def get_mtimes():
        return {path.stem: path.stat().st_mtime_ns for path in Path("f/av").iterdir()}

    for name in "ab":
        shutil.copy(corpus / "speaker1/take00.mp4", f"{name}.mp4")
    run_htkav("features", "a.mp4", "b.mp4", "-o", "f")
    original_mtimes = get_mtimes()
    shutil.copy(corpus / "speaker1/take01.mp4", "b.mp4")
    run_htkav("features", "a.mp4", "b.mp4", "-o", "f")
    assert [get_mtimes()[name] == original_mtimes[name] for name in "ab"] == [True, False]
    run_htkav("features", "a.mp4", "b.mp4", "-o", "f", "--audio", "psf", "--visual", "diff:9")
    assert read_values("f/av/a.htk").shape[1] == 39 + 9


def test_scripts_of_a_moved_feature_directory_remain_valid(corpus, audio_model):
    run_htkav("features", corpus / "test.scp", "--visual", "none", "-o", "feats")
    run_htkav("decode", audio_model, "feats/audio.scp", "-o", "before.mlf")
    Path("feats").rename("moved")
    run_htkav("decode", audio_model, "moved/audio.scp", "-o", "after.mlf")
    assert Path("after.mlf").read_text() == Path("before.mlf").read_text()


def test_other_visual_kinds_are_computed_from_cached_crops(feats, monkeypatch):
    monkeypatch.setattr("htkav.mouth.track.load_frames", None)
    options = "--visual", "dct:5+flow-y:3+blocks16", "--reduce", "pca"
    run_htkav("features", feats / "test", *options, "-o", "f")
    assert read_parameters("f/unreduced/visual/speaker1/take20.htk").values.shape[1] == 5 + 3 + 32
    assert cv2.imread(run_htkav("show", "f").out.strip()).std() > 10
