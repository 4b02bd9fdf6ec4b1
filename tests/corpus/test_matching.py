from pathlib import Path

import pytest
from support import create_file

from htkav.corpus.matching import Matcher
from htkav.corpus.speakers import find_speakers
from htkav.corpus.transcripts import read_transcripts
from htkav.errors import HtkavError


def match_word(text, utterance_id, path=None):
    """Return the word that the lines `text` give for one utterance, or None."""
    paths = {utterance_id: [Path(path)] if path else []}
    transcript = Matcher(read_transcripts(create_file("text", text)), paths).find(utterance_id)
    return transcript and transcript.read_labels()[0].name


@pytest.mark.parametrize(
    ("text", "utterance_id", "path", "expected"),
    [
        ("george/x nine", "theo/x", "calls/theo/x.wav", None),
        ("george/x nine", "x", "calls/theo/x.wav", None),
        ("george/x nine", "theo/x", None, None),
        ("day1/theo/x nine", "theo/x", "day2/theo/x.wav", None),
        ("george/x nine\ntheo/x one", "x", "calls/theo/x.wav", "one"),
        ("x nine\ntheo/x one", "x", "calls/theo/x.wav", "one"),
        ("x one", "theo/x", "calls/theo/x.wav", "one"),
        ("mfc/theo/x.mfc one", "theo/x", "wav/theo/x.wav", "one"),
        ("/old/disk/theo/x one", "theo/x", "calls/theo/x.wav", "one"),
        ("theo/1_theo one", "1_theo", "flat/1_theo.wav", "one"),
        ("z_* zero", "s1/z_7", "s1/z_7.wav", "zero"),
        ("caf\u00e9 one", "cafe\u0301", "cafe\u0301.wav", "one"),
        ("calls/theo/x one", "theo/x", None, "one"),
    ],
)
def test_labels_match_by_path_suffix(text, utterance_id, path, expected):
    assert match_word(text, utterance_id, path) == expected


def test_a_tie_is_an_error():
    with pytest.raises(HtkavError, match="line 1 and text line 2 match it equally"):
        match_word("s1/a one\ns2/a two", "a")


def test_a_label_directory_matches_only_its_speaker():
    create_file("labels/george/x.lab", "nine")
    paths = {f"{name}/x": [Path(f"calls/{name}/x.wav")] for name in ("george", "theo")}
    matcher = Matcher(read_transcripts(Path("labels/george")), paths)
    assert [matcher.find(name) is not None for name in paths] == [True, False]


def get_speakers(rule, ids):
    return " ".join(find_speakers(rule, dict.fromkeys(ids.split(), ())).values())


@pytest.mark.parametrize(
    ("rule", "ids", "expected"),
    [
        ("%%*", "s1/a s2/a", "s1 s2"),
        ("%%%*", "011c0201 011c0202 012c0201", "011 011 012"),
        ("%%%%*", "00010011 00010035 00020011", "0001 0001 0002"),
        ("folder", "wav/s1/a wav/s2/a", "s1 s2"),
        ("folder:2", "day1/s1/a day2/s2/a", "s1 s2"),
        ("speakers.csv", "a b", "ann bob"),
    ],
)
def test_speaker_rules(rule, ids, expected):
    create_file("speakers.csv", "file,speaker,text\na.wav,ann,one\na.wav,ann,two\nb.wav,bob,two\n")
    assert get_speakers(rule, ids) == expected


@pytest.mark.parametrize(
    ("rule", "ids", "reason"),
    [
        ("%%*", "s1/a s10/a", "takes s1, s10 for one speaker"),
        ("*_%%*", "a_s1 a_s10", "takes s1, s10 for one speaker"),
        ("%%%%%*", "george_1 georgia_1", "takes george, georgia"),
        ("folder", "day1/s1/a day1/s2/a day2/s1/a", 'folder:1 for "day1" or folder:2 for "s1"'),
    ],
)
def test_ambiguous_speaker_rules_are_refused(rule, ids, reason):
    with pytest.raises(HtkavError, match=reason):
        get_speakers(rule, ids)
