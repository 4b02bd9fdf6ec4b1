from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support import create_file

from htkav.errors import HtkavError
from htkav.media.audio import mix_down
from htkav.media.container import probe_media, resample_audio, write_video
from htkav.media.recordings import load_audio, load_frames


def test_audio_and_video_events_keep_their_timestamps():
    images = [np.full((32, 32), 200 if index == 10 else 0, np.uint8) for index in range(25)]
    samples = np.zeros(16000, np.float32)
    samples[6400] = 20000
    write_video(path := Path("a: b.mp4"), images, 25, samples, 16000)
    audio = load_audio(path)
    flash = max(load_frames(path, 25), key=lambda frame: frame.image.mean())
    assert probe_media(path)[:2] == pytest.approx((16000, 1), abs=0.1)
    assert audio.start + abs(audio.samples).argmax() / 16000 == pytest.approx(0.4, abs=1e-3)
    assert flash.time == pytest.approx(0.4)


def test_variable_rate_frames_keep_their_timestamps():
    times = [0, 40, 80, 200, 240, 400]
    with av.open("v.mkv", "w") as container:
        stream = container.add_stream("ffv1", 25, width=16, height=16)
        for time in times:
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16), np.uint8), "gray")
            frame.pts = time
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    assert [round(1000 * frame.time) for frame in load_frames(Path("v.mkv"), 25)] == times


def test_image_sequences_are_timed_by_frame_number():
    for number in (2, 10, 9):
        create_file(
            f"f/img{number}.png", cv2.imencode(".png", np.full((4, 4), number, "u1"))[1].tobytes()
        )
    assert [(frame.time, frame.image[0, 0]) for frame in load_frames(Path("f"), 10)] == [
        (0, 2),
        (0.7, 9),
        (0.8, 10),
    ]


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_resampling_neither_delays_nor_drifts(rate):
    def generate_tone(sample_rate):
        return np.sin(2 * np.pi * 440 * np.arange(sample_rate) / sample_rate).astype(np.float32)

    np.testing.assert_allclose(
        resample_audio(generate_tone(rate), rate, 16000)[50:-50],
        generate_tone(16000)[50:-50],
        atol=0.01,
    )


def test_antiphase_channels_do_not_cancel():
    assert mix_down(np.array([[3, -3], [1, -1]], np.float32)).tolist() == [3, 1]


@pytest.mark.parametrize("name", ["x.mp4", "x.wav"])
def test_an_unreadable_file_is_named(name):
    with pytest.raises(HtkavError, match=f"^{name}: is not readable"):
        load_audio(create_file(name, b"nothing of the kind" * 20))
