"""Recordings in the containers, codecs and sample rates of common devices."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly
from support import create_file, read_mlf_words, run_htkav

from htkav.formats.parameters import read_parameters, write_parameters
from htkav.media.container import read_video
from htkav.media.recordings import load_audio
from htkav.synthetic.corpus import generate_clip

SAMPLE_RATE = 48_000
CODECS = {
    "mp4": ("h264", "aac"),
    "mov": ("mpeg4", "pcm_s16le"),
    "mkv": ("h264", "flac"),
    "avi": ("mjpeg", "pcm_s16le"),
    "mpg": ("mpeg1video", "mp2"),
    "flv": ("flv", "aac"),
    "webm": ("libvpx", "libopus"),
}


def write_recording(
    name,
    images,
    samples,
    *,
    fps=25,
    frame_indices=None,
    audio_start=0,
    pixel_format=None,
    codec=None,
    rotation=0,
):
    """Encode `images`, or those at `frame_indices`, and `samples` from `audio_start` seconds on."""
    video_codec, audio_codec = CODECS[name.lower().rpartition(".")[2]]
    with av.open(name, "w") as container:
        height, width = images[0].shape
        video = container.add_stream(
            codec or video_codec, fps, width=width, height=height, bit_rate=10**6
        )
        default_format = "yuvj420p" if video_codec == "mjpeg" else "yuv420p"
        video.codec_context.pix_fmt = pixel_format or default_format
        if rotation:
            video.set_display_rotation(rotation)
        if samples is not None:
            audio = container.add_stream(audio_codec, SAMPLE_RATE, layout="mono")
            start_index = round(audio_start * SAMPLE_RATE)
            values = (samples[None, start_index:] / 32768).astype("f4")
            audio_frame = av.AudioFrame.from_ndarray(values, "fltp", "mono")
            audio_frame.sample_rate = SAMPLE_RATE
            audio_frame.pts = start_index
            audio_frame.time_base = Fraction(1, SAMPLE_RATE)
        packets = []
        for index in frame_indices or range(len(images)):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(images[index]), "gray")
            frame.pts = index
            frame.time_base = 1 / Fraction(fps)
            packets += video.encode(frame)
        packets += video.encode(None)
        if samples is not None:
            packets += audio.encode(audio_frame) + audio.encode(None)
        container.mux(sorted(packets, key=get_decoding_time))


def get_decoding_time(packet):
    return (packet.pts if packet.dts is None else packet.dts) * packet.time_base


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"a.{extension}", {}) for extension in CODECS),
        ("A.MP4", {"fps": Fraction(30_000, 1001)}),
        ("a.mp4", {"frame_indices": [0, 1, 5, 6, 7, 15, 23, 24, 25, 26, 27, 40, 49]}),
        ("a.mkv", {"audio_start": 0.3}),
        ("a.mp4", {"audio_start": 0.3}),
        ("a.mkv", {"pixel_format": "gray", "codec": "ffv1"}),
        ("a.mkv", {"pixel_format": "yuv420p10le", "codec": "ffv1"}),
    ],
)
def test_audio_and_visual_features_are_synchronised(name, options):
    event_time = 25 / float(options.get("fps", 25))
    images = np.full((50, 48, 64), 60, np.uint8)
    images[25] = 220
    # The audio ends 40 ms before the video.
    times = np.arange(round((2 * event_time - 0.04) * SAMPLE_RATE)) / SAMPLE_RATE - event_time
    click = 20_000 * np.exp(-0.5 * (times / 0.002) ** 2) * np.sin(2 * np.pi * 1500 * times)
    write_recording(
        name, images, click + np.random.default_rng(0).normal(0, 5, len(times)), **options
    )
    run_htkav(
        "features", name, "--mouth", "none", "--audio", "MFCC_E", "--visual", "dct:1", "-o", "f"
    )
    audio_peak, visual_peak = (
        read_parameters(next(Path("f/av").iterdir())).values[:, -2:].argmax(axis=0)
    )
    assert abs(audio_peak - visual_peak) <= 1


def test_display_rotation_is_applied():
    upright = generate_clip(1, 0).images[:3]
    write_recording("a.mp4", [np.rot90(image) for image in upright], None, rotation=-90)
    assert abs(next(read_video(Path("a.mp4"))).image.astype(int) - upright[0]).mean() < 3


@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("a.wav", 22_050, {"subtype": "PCM_24"}),
        ("a.WAV", 96_000, {"subtype": "FLOAT"}),
        ("a.wav", 44_100, {"format": "WAVEX"}),
        ("a.flac", 48_000, {}),
        ("a.sph", 16_000, {"format": "NIST"}),
        ("a.mp3", 44_100, {}),
        ("a.wav", 8_000, {}),
    ],
)
def test_audio_format_and_rate_do_not_change_words_or_times(av_model, corpus, name, rate, options):
    samples, _, _ = load_audio(corpus / "speaker1/take20.mp4")
    soundfile.write("clean.wav", samples / 32768, 16_000)
    stereo = resample_poly(samples, rate, 16_000).repeat(2, axis=1)
    soundfile.write(name, stereo / 32768, rate, **options)
    assert "only its audio" in run_htkav("decode", av_model, name, "clean.wav", "-o", "out.mlf").err
    actual, clean = Path("out.mlf").read_text().split(".\n")[:2]
    actual, clean = (
        np.array([line.split()[:3] for line in text.splitlines()[-3:]]) for text in (actual, clean)
    )
    if rate > 8000:  # At 8 kHz, the upper half of the model's frequency range is missing.
        assert (actual[:, 2] == clean[:, 2]).all()
        assert abs(actual[:, :2].astype(int) - clean[:, :2].astype(int)).max() <= 200_000
    assert abs(int(actual[-1, 1]) - int(clean[-1, 1])) <= 1_000_000


def test_grey_opening_frames_a_corrupt_packet_and_no_sound(av_model):
    clip = generate_clip(1, 21)
    reference = [label.name for label in clip.labels[1:-1]]
    samples = resample_poly(clip.samples, 3, 1)
    write_recording("grey.mp4", [np.full_like(clip.images[0], 128)] * 3 + clip.images[3:], samples)
    write_recording("corrupt.mpg", clip.images, samples)
    data = bytearray(Path("corrupt.mpg").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 300] = bytes(300)
    create_file("corrupt.mpg", bytes(data))
    write_recording("clean.mp4", clip.images, samples)
    write_recording("no_audio.mp4", clip.images, None)
    result = run_htkav(
        "decode", av_model, "grey.mp4", "corrupt.mpg", "no_audio.mp4", "clean.mp4", "-o", "out.mlf"
    )
    grey, corrupt, no_audio, clean = read_mlf_words("out.mlf").values()
    assert grey == corrupt == clean
    assert no_audio[0] == clean[0] == reference[0]
    assert "no_audio: only its visual" in result.err


@pytest.mark.parametrize(("frame_count", "seconds"), [(10, 3), (100, 1)])
def test_mismatched_audio_and_video_durations_are_an_error(frame_count, seconds):
    noise = np.random.default_rng(0).normal(0, 99, seconds * SAMPLE_RATE)
    write_recording("a.mkv", np.full((frame_count, 48, 64), 99, np.uint8), noise)
    result = run_htkav("features", "a.mkv", "--mouth", "none", "-o", "f", status=3)
    assert "spans only" in result.err


def test_a_little_endian_parameter_file_is_read(av_model, feats):
    for modality in ("audio", "visual"):
        Path("little_endian", modality).mkdir(parents=True)
        data = read_parameters(feats / f"test/{modality}/speaker1/take20.htk")
        write_parameters(f"little_endian/{modality}/u.htk", data, byte_order="little")
    run_htkav("decode", av_model, "little_endian", "-o", "little_endian.mlf")
    run_htkav("decode", av_model, feats / "test", "-o", "all.mlf")
    expected = read_mlf_words("all.mlf")["*/speaker1/take20.rec"]
    assert read_mlf_words("little_endian.mlf")["*/u.rec"] == expected
