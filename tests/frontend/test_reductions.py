"""Fitting, saving and reapplying dimensionality reductions."""

from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support import run_htkav

import htkav
from htkav.formats.parameters import read_parameters
from htkav.media.container import write_video
from htkav.subspace.projection import read_projection


def read_values(path):
    return read_parameters(path).values


@pytest.mark.parametrize("method", ["pca", "lda"])
def test_like_applies_the_fitted_reduction(corpus, feats, method):
    options = "--reduce", method, "--dimensions", 12
    if method == "lda":
        options += "--labels", corpus / "words.mlf"
    run_htkav("features", feats / "train", *options, "-o", "f")
    run_htkav("features", corpus / "speaker1/take03.mp4", "--like", "f", "-o", "g")
    assert read_values("g/visual/take03.htk").shape[1] == 12
    assert (read_values("g/visual/take03.htk") == read_values("f/visual/speaker1/take03.htk")).all()


def test_slda_separates_speakers_and_is_saved_with_the_features(feats):
    options = "--visual", "pixels", "--reduce", "slda", "--speakers", "folder"
    run_htkav("features", feats / "train", *options, "-o", "f")
    run_htkav("features", feats / "test", "--like", "f", "-o", "g")
    first, second = (
        read_values(f"g/visual/{name}/take20.htk") for name in ("speaker1", "speaker2")
    )
    assert first.shape[1] == 1
    assert abs(first.mean() - second.mean()) > 4 * max(first.std(), second.std())
    assert cv2.imread(run_htkav("show", "f").out.strip()).std() > 10


def test_normalisation_pools_the_utterances_of_a_speaker(feats):
    options = "features", feats / "test", "--normalise"
    run_htkav(*options, "-o", "utterances")
    run_htkav(*options, "--speakers", "folder", "-o", "speakers")
    run_htkav(
        "features", feats / "test", "--like", "speakers", "--speakers", "folder", "-o", "like"
    )
    alone, pooled, again = (
        [read_values(f"{name}/visual/speaker2/take{take}.htk") for take in range(20, 24)]
        for name in ("utterances", "speakers", "like")
    )
    assert np.square(alone[0]).mean(axis=0) == pytest.approx(1, abs=0.01)
    assert np.square(np.concatenate(pooled)).mean(axis=0) == pytest.approx(1, abs=0.01)
    assert np.square(pooled[0]).mean(axis=0) != pytest.approx(1, abs=0.1)
    assert all(map(np.array_equal, pooled, again, strict=True))
    command = "speaker", "enrol", "speakers", "--speakers", "folder", "-o", "s"
    assert "cannot recognise speakers" in run_htkav(*command, status=1).err


@pytest.mark.parametrize(("frame_rate", "step"), [(12, 8), (50, 2)])
def test_splicing_and_deltas_step_by_the_real_frame_rate(frame_rate, step):
    frames = np.random.default_rng(0).integers(0, 255, (40, 16, 16), dtype=np.uint8)
    write_video(Path("clip.mp4"), frames, frame_rate)
    options = "--reduce", "pca", "--deltas", 1, "--deltas-at", "video", "--visual", "dct:6"
    run_htkav("features", "clip.mp4", "--mouth", "none", *options, "-o", "f")
    projection = read_projection("f/projection.npz")
    assert (projection.step, projection.delta_step) == (step, step)
    assert projection.context * step == 8


def test_frame_rate_is_measured_through_timestamps_in_milliseconds():
    with av.open("clip.mkv", "w") as container:
        stream = container.add_stream("ffv1", 30, width=16, height=16)
        for index in range(40):
            image = np.full((16, 16), index, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode())
    config = htkav.FeatureConfig(mouth="none")
    features = htkav.extract_features(htkav.Corpus.from_paths("clip.mkv"), config)
    assert features.pipeline.visual_rate == 30
