"""Audio and visual feature extraction."""

from pathlib import Path

import numpy as np
import soundfile
from support import create_file, run_htkav, run_tool_line

from htkav.formats.parameters import read_parameters
from htkav.formats.script import read_script
from htkav.media.container import write_video
from htkav.media.recordings import load_audio


def read_values(path):
    return read_parameters(path).values


def test_av_features_concatenate_audio_and_visual_features(feats):
    audio, visual, av = (
        read_values(read_script(feats / f"test/{modality}.scp")[0])
        for modality in ("audio", "visual", "av")
    )
    assert (audio.shape[1], visual.shape[1]) == (39, 120)
    assert (np.hstack([audio, visual]) == av).all()


def test_audio_features_match_hcopy(corpus):
    samples = load_audio(corpus / "speaker1/take00.mp4").samples
    soundfile.write("a.wav", samples.astype(np.int16), 16000)
    create_file(
        "config",
        "SOURCEFORMAT=WAV\nTARGETKIND=PLP_E_D\nTARGETRATE=80000\nWINDOWSIZE=200000\nNUMCHANS=22\nUSEPOWER=T",
    )
    run_tool_line("HCopy -C config a.wav a.plp")
    run_htkav("features", "a.wav", "-C", "config", "-o", "f")
    assert (read_values("f/audio/a.htk") == read_values("a.plp")).all()


def test_visual_features_are_independent_of_the_frame_rate():
    for fps in (15, 50):
        ramp = [np.full((48, 64), 50 + 75 * index // fps, np.uint8) for index in range(2 * fps)]
        noise = np.random.default_rng(0).normal(0, 99, 44100).astype(np.float32)
        write_video(Path(f"{fps}.mp4"), ramp, fps, noise, 22050)
    run_htkav("features", "15.mp4", "50.mp4", "--mouth", "none", "-o", "f")
    at_15_fps, at_50_fps = (read_values(f"f/visual/{fps}.htk")[:190, 0] for fps in (15, 50))
    np.testing.assert_allclose(
        at_15_fps - at_15_fps[0], at_50_fps - at_50_fps[0], atol=0.03 * np.ptp(at_50_fps)
    )


def test_noise_is_seeded_and_does_not_affect_visual_features(feats):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run_htkav("features", feats / "test", "--snr", 5, "--seed", seed, "-o", name)
    noisy, same_seed, other_seed, clean = (
        read_values(f"{name}/av/speaker1/take20.htk") for name in (*"abc", feats / "test")
    )
    assert (noisy == same_seed).all()
    assert not np.allclose(noisy, other_seed)
    assert (noisy[:, 39:] == clean[:, 39:]).all()


def test_an_unreadable_file_is_reported_and_skipped(corpus):
    create_file("bad.mp4", "not a video")
    result = run_htkav("features", "bad.mp4", corpus / "speaker1/take00.mp4", "-o", "f", status=3)
    assert "bad.mp4: is not readable" in result.err
    assert len(read_script("f/av.scp")) == 1
    assert "bad.mp4: is not readable" in run_htkav("features", "bad.mp4", "-o", "f", status=1).err
    assert (Path("f/features.json").exists(), len(read_script("f/av.scp"))) == (True, 1)
