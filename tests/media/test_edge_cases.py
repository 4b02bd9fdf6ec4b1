"""Truncated, misnamed, mirrored and interlaced recordings, playlists, and digital silence."""

import logging
import os
import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from support import create_file, read_mlf_words, run_htkav

from htkav import Corpus
from htkav.errors import HtkavError
from htkav.formats.parameters import read_parameters
from htkav.media.audio import write_wav
from htkav.media.container import read_video, write_video
from htkav.media.recordings import load_audio

NOISE = np.random.default_rng(0).normal(0, 999, 32_000).astype(np.int16)


def encode_video(name, images, codec="ffv1", options=None, **attributes):
    with av.open(name, "w") as container:
        height, width = images[0].shape
        stream = container.add_stream(codec, 25, options or {}, width=width, height=height)
        for attribute, value in attributes.items():
            setattr(stream.codec_context, attribute, value)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode(None))


def encode_audio(name, tracks, container_format, codec, default_index=0, options=None):
    with av.open(name, "w", container_format, options or {}) as container:
        streams = [container.add_stream(codec, 16_000, layout="mono") for _ in tracks]
        for index, stream in enumerate(streams):
            stream.disposition = (
                av.stream.Disposition.default.value if index == default_index else 0
            )
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
            frame.sample_rate = 16_000
            frame.pts = 0
            frame.time_base = Fraction(1, 16_000)
            container.mux(stream.encode(frame) + stream.encode(None))


def truncate_file(name):
    return create_file(name, Path(name).read_bytes()[: Path(name).stat().st_size * 6 // 10])


@pytest.mark.parametrize("file_format", ["WAV", "NIST", "AIFF", "AU", "W64", "RF64", "FLAC", "CAF"])
def test_a_truncated_audio_file_is_an_error(file_format):
    soundfile.write("a", NOISE, 16_000, "PCM_16", format=file_format)
    assert len(load_audio(Path("a")).samples) == len(NOISE)
    with pytest.raises(HtkavError, match=r"^a: "):
        load_audio(truncate_file("a"))


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_truncated_video_is_an_error(name):
    encode_video(name, np.random.default_rng(0).integers(255, size=(50, 64, 64), dtype=np.uint8))
    assert len(list(read_video(Path(name)))) == 50
    with pytest.raises(HtkavError, match="is truncated"):
        list(read_video(truncate_file(name)))


@pytest.mark.parametrize("length", [0, 0x7FFF_F000, 0x7FFF_FFFF, 0xFFFF_FFFF])
def test_a_wav_with_a_placeholder_length_is_read_to_its_end(length):
    soundfile.write("a.wav", NOISE, 16_000)
    data = Path("a.wav").read_bytes()
    samples = load_audio(
        create_file("a.wav", data[:40] + struct.pack("<I", length) + data[44:])
    ).samples
    assert (samples[:, 0] == NOISE).all()


def test_recordings_are_recognised_by_content(caplog):
    Path("calls").mkdir()
    encode_audio("calls/memo.wav", [NOISE], "ipod", "aac")
    for name in ("b.caf", "c.dat", "004"):
        soundfile.write(f"calls/{name}", NOISE, 16_000, format="CAF")
    create_file("calls/notes", "text")
    create_file("calls/unknown.bin", bytes(100))
    with caplog.at_level(logging.WARNING):
        utterances = Corpus.from_paths("calls").utterances
    assert [(utterance.id, *utterance.recordings) for utterance in utterances] == [
        (name, "audio") for name in ("004", "b", "c", "memo")
    ]
    assert "calls/unknown.bin" in caplog.text
    assert len(load_audio(Path("calls/memo.wav")).samples) == pytest.approx(len(NOISE), abs=1024)


def test_an_unreadable_subdirectory_is_an_error(monkeypatch):
    def scan_directory(path):
        if str(path).endswith("private"):
            raise PermissionError(13, "Permission denied", path)
        return original_scandir(path)

    create_file("calls/a.wav", "x")
    create_file("calls/private/b.wav", "x")
    original_scandir = os.scandir
    monkeypatch.setattr("os.scandir", scan_directory)
    with pytest.raises(HtkavError, match="calls/private: cannot be read"):
        Corpus.from_paths("calls")


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile secret.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}/secret.wav\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["a.mp4", "a.m3u8"])
def test_a_playlist_is_refused(playlist, name):
    soundfile.write("secret.wav", NOISE, 16_000)
    with pytest.raises(HtkavError, match=name):
        load_audio(create_file(name, playlist.format(Path.cwd())))


def test_the_default_audio_track_is_read():
    encode_audio("a.mkv", [NOISE // 10, NOISE], "matroska", "flac", default_index=1)
    assert (load_audio(Path("a.mkv")).samples[:, 0] == NOISE).all()


@pytest.mark.parametrize(
    ("matrix", "display"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), np.transpose),
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((0, -1, -1, 0), lambda image: np.rot90(image, 2).T),
    ],
)
def test_the_display_matrix_is_applied(matrix, display):
    image = np.add.outer(np.arange(32) * 4, np.arange(48) * 2).astype(np.uint8)
    write_video(Path("a.mp4"), [image] * 2, 25)
    stored = next(read_video(Path("a.mp4"))).image
    data = bytearray(Path("a.mp4").read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    assert (next(read_video(create_file("a.mp4", bytes(data)))).image == display(stored)).all()


def test_deinterlacing_removes_combing():
    images = np.full((6, 64, 128), 50, np.uint8)
    for index, image in enumerate(images):  # The bar moves between the two fields.
        image[0::2, 16 * index : 16 * index + 8] = 200
        image[1::2, 16 * index + 8 : 16 * index + 16] = 200
    encode_video("a.mkv", images, "libx264", {"x264-params": "tff=1:qp=1"})
    frames = list(read_video(Path("a.mkv")))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(6) / 25)
    combing = abs(np.diff(frames[3].image.astype(int), axis=0)).mean()
    assert combing < 0.1 * abs(np.diff(images[3].astype(int), axis=0)).mean()


@pytest.mark.parametrize("codec", ["mpeg4", "libx264"])
def test_b_frames_in_avi_keep_their_times(codec):
    images = [np.full((32, 32), 40 + 4 * index, np.uint8) for index in range(25)]
    encode_video("a.avi", images, codec, {"bf": "2"})
    assert [frame.time for frame in read_video(Path("a.avi"))] == pytest.approx(np.arange(25) / 25)


def test_write_wav_propagates_keyboard_interrupt(monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.replace", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_wav("a.wav", NOISE.astype(np.float32), 16_000)
    assert not list(Path().iterdir())


def test_separate_audio_of_a_different_duration_requires_an_offset():
    ramp = [np.full((32, 32), 20 + 3 * index, np.uint8) for index in range(75)]
    encode_video(str(create_file("pair/a.mkv", "")), ramp)
    soundfile.write("pair/a.wav", NOISE[:16_000], 16_000)
    command = "features", "pair", "--mouth", "none", "--visual", "dct:1"
    assert "1.00 s and the video 3.00 s" in run_htkav(*command, "-o", "refused", status=1).err
    run_htkav(*command, "--audio", "none", "-o", "visual_only")
    expected = read_parameters("visual_only/visual/a.htk").values[60:158]
    for offset in ("0.6", create_file("offsets.txt", "a 0.6\n")):
        run_htkav(*command, "--audio-offset", offset, "-o", "feats")
        np.testing.assert_allclose(
            read_parameters("feats/visual/a.htk").values, expected, atol=1e-3
        )


@pytest.mark.parametrize("value", [0, 8])
def test_digital_silence_changes_no_word(audio_model, corpus, value):
    for name in (corpus / "test.scp").read_text().split():
        samples = load_audio(corpus / name).samples[:, 0].astype(np.int16)
        padded = np.pad(samples, 16_000, constant_values=value)
        soundfile.write(create_file(Path("padded", name).with_suffix(".wav"), ""), padded, 16_000)
    run_htkav("decode", audio_model, "padded", "-o", "padded.mlf")
    run_htkav("decode", audio_model, corpus / "test.scp", "-o", "clean.mlf")
    assert read_mlf_words("padded.mlf") == read_mlf_words("clean.mlf")
    run_htkav("features", "padded/speaker1/take20.wav", "--like", audio_model, "-o", "feats")
    assert np.ptp(read_parameters("feats/audio/take20.htk").values[:90, 0]) > 0
