"""Discovering utterances in directories and script files."""

from pathlib import Path

import numpy as np
import pytest
from support import create_file, write_frames

from htkav import Corpus
from htkav.errors import HtkavError


def discover_modalities(*sources):
    utterances = Corpus.from_paths(*sources).utterances
    return {
        utterance.id: sorted(utterance.recordings | utterance.features) for utterance in utterances
    }


def test_audio_and_video_are_paired_by_id():
    for name in (
        "audio/s1/a.wav",
        "video/s1/a.mpg",
        "s2/a.MP4",
        "s2/._a.mp4",
        "s2/notes.txt",
        "s3/video/b/001",
        "s3/video/b/002",
    ):
        create_file(f"c/{name}", "x")
    assert discover_modalities("c") == {
        "s1/a": ["audio", "visual"],
        "s2/a": ["visual"],
        "s3/b": ["visual"],
    }
    assert discover_modalities("c/s2/a.MP4") == {"a": ["visual"]}


def test_scripts_accept_bom_crlf_quotes_and_backslashes():
    for name in ("c/s1/a b.wav", "c/s1/c.wav", "c/s2/d.wav"):
        create_file(name, "x")
    create_file(
        "c/all.scp", '\ufeffs1/a b.wav\r\n\r\n"c/s1/c.wav" mfc/c.mfc\r\ns2\\d.wav\r\ns2/missing.wav'
    )
    assert discover_modalities("c/all.scp") == {
        "s1/a b": ["audio"],
        "s1/c": ["audio"],
        "s2/d": ["audio"],
        "s2/missing": [],
    }
    assert list(discover_modalities(create_file("lists/x.scp", "c/s1/c.wav\nc/s2/d.wav\n"))) == [
        "s1/c",
        "s2/d",
    ]


def test_parameter_files_are_detected_by_header():
    Path("p").mkdir()
    write_frames("p/a.cep", np.ones((3, 2)), "MFCC")
    write_frames("p/a.vis", np.ones((3, 2)))
    assert discover_modalities("p") == {"a": ["audio", "visual"]}


def test_a_duplicate_id_is_an_error():
    with pytest.raises(HtkavError, match='both have the ID "a"'):
        discover_modalities(create_file("x/a.wav", "x"), create_file("y/a.wav", "x"))
