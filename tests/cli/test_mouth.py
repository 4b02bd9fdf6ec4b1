"""The outputs of `htkav mouth`."""

import shutil
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from support import run_htkav

import htkav
from htkav.formats.parameters import read_parameters
from htkav.media.container import read_video, write_video
from htkav.synthetic.corpus import generate_clip


def test_mouth_writes_a_track_and_a_contact_sheet(corpus):
    run_htkav("mouth", corpus / "speaker1/take00.mp4", "-o", "d")
    lines = Path("d/take00.csv").read_text().splitlines()
    assert lines[0].startswith("frame,time,x,y")
    assert lines[2].startswith("1,0.04,")
    assert Path("d/take00.png").read_bytes().startswith(b"\x89PNG")


def test_saved_tracks_give_the_same_features(corpus, feats):
    run_htkav("mouth", corpus / "test.scp", "--video", "--contour", "green", "-o", "m")
    frame_count = len(list(read_video(Path("m/speaker1/take20.mp4"))))
    assert frame_count + 1 == len(Path("m/speaker1/take20.csv").read_text().split())
    run_htkav("features", corpus / "test.scp", "--mouth", "m", "-o", "f")
    actual, expected = (
        read_parameters(Path(directory, "visual/speaker1/take20.htk")).values
        for directory in ("f", feats / "test")
    )
    # `mouth` tracks on colour frames, which moves the crop by a fraction of a pixel.
    np.testing.assert_allclose(actual, expected, atol=0.1 * expected.std(axis=0).max())
    image_path = run_htkav(
        "show", "f/av/speaker1/take20.htk", "--labels", corpus / "words.mlf", "-o", "a.svg"
    ).out
    assert ">sil<" in Path(image_path.strip()).read_text()


def write_clip(path, *, frame_rate=25, blank_count=0):
    images = generate_clip(1, 0).images[:10]
    images[:blank_count] = [np.full_like(images[0], 128)] * blank_count
    write_video(Path(path), images, frame_rate, best_quality=True)


def test_exported_array_has_a_crop_for_each_frame():
    write_clip("a.mp4", blank_count=2)
    run_htkav("mouth", "a.mp4", "--export", "npy", "--crop", "96x88", "-o", "d")
    crops = np.load("d/a.npy")
    assert crops.shape == (10, 88, 96)
    assert crops.dtype == np.uint8
    assert (crops[:2] == crops[2]).all()
    expected_crops = htkav.track_mouth("a.mp4", crop="96x88").crops
    assert abs(crops[2:].astype(int) - expected_crops).mean() < 2


def test_exported_video_has_the_crops_at_the_source_frame_rate():
    write_clip("a.mp4", frame_rate=Fraction(30_000, 1001))
    for crop_format in ("npy", "mp4"):
        run_htkav("mouth", "a.mp4", "--export", crop_format, "--crop", "65x71", "-o", "d")
    times, images = zip(*read_video(Path("d/a.mp4")), strict=True)
    np.testing.assert_allclose(times, np.arange(10) * 1001 / 30_000, atol=1e-6)
    assert abs(np.load("d/a.npy").astype(int) - images).mean() < 1


def test_export_of_a_clip_that_now_fails_is_removed():
    for name in ("a.mp4", "b.mp4"):
        write_clip(name)
    command = "mouth", "a.mp4", "b.mp4", "--export", "npy", "-o", "d"
    run_htkav(*command)
    write_clip("b.mp4", blank_count=10)
    assert "b.mp4: no face" in run_htkav(*command, status=3).err
    assert [path.name for path in Path("d").glob("*.npy")] == ["a.npy"]


def test_export_replaces_neither_a_recording_nor_the_annotated_video():
    write_clip("a.mp4")
    content = Path("a.mp4").read_bytes()
    command = "mouth", "a.mp4", "--export", "mp4"
    assert "both write ID.mp4" in run_htkav(*command, "--video", "-o", "d", status=1).err
    assert "input" in run_htkav(*command, "--overwrite", "-o", ".", status=1).err
    assert Path("a.mp4").read_bytes() == content


def test_contact_sheet_shows_the_utterance_id_and_the_times():
    write_clip("a.mp4")
    shutil.copy("a.mp4", "Zoë.mp4")
    write_clip("b.mp4", frame_rate=5)
    run_htkav("mouth", "a.mp4", "Zoë.mp4", "b.mp4", "-o", "d")
    sheet, renamed_sheet, slow_sheet = (cv2.imread(f"d/{name}.png") for name in ("a", "Zoë", "b"))
    assert np.flatnonzero((sheet != renamed_sheet).any(axis=(1, 2))).max() < 15
    assert (sheet[15:30] != slow_sheet[15:30]).any()
