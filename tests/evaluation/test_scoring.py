"""Error rates from `htkav score`."""

import json

import pytest
from support import create_file, create_mlf, run_htkav


def test_a_case_mismatch_suggests_ignore_case():
    create_file("ref", "u HELLO\n")
    create_file("hyp", "u hello\n")
    assert "--ignore-case" in run_htkav("score", "ref", "hyp", status=1).err


def test_viseme_scoring_merges_phones():
    create_file("ref", "u pat\n")
    create_file("hyp", "u bad\n")
    create_file("dict", "pat P AE1 T\nbad B AE1 D\n")
    for options, expected_errors in (((), 2), (("--visemes", "yau"), 0)):
        result = run_htkav("score", "ref", "hyp", "--dict", "dict", *options, "--json")
        assert json.loads(result.out)["errors"] == expected_errors


def test_ignore_case_applies_to_ignored_words():
    create_file("ref", "u one UH two\n")
    create_file("hyp", "u One two\n")
    score = json.loads(
        run_htkav("score", "ref", "hyp", "--ignore", "uh", "--ignore-case", "--json").out
    )
    assert (score["words"], score["errors"]) == (2, 0)


@pytest.mark.parametrize("use_launchers", [False, True])
def test_score_reports_wer_speakers_and_confusions(use_launchers):
    engine_options = ["--htk-bin", run_htkav("bin").out.strip()] if use_launchers else []
    create_mlf("ref", {"s1/a": "sil é b uh", "s2/a": "c d", "s2/b": "e"})
    create_mlf("rec", {"s1/a": "é x sp", "s2/a": "c d"}, "rec")
    create_file("list.scp", "s1/a.wav\ns2/a.wav\ns2/b.wav\n")
    options = (
        "--ignore",
        "uh",
        "--list",
        "list.scp",
        "--speakers",
        "%%/*",
        "--errors",
        *engine_options,
    )
    score = json.loads(run_htkav("score", "ref", "rec", *options, "--json").out)
    assert (score["wer"], score["words"], score["empty"]) == (40, 5, ["s2/b"])
    assert [counts["errors"] for counts in score["speakers"].values()] == [1, 1]
    assert score["confusions"] == [["b", "x", 1], ["e", None, 1]]
    report = run_htkav("score", "ref", "rec", *options).out
    assert "WORD: %Corr=60.00, Acc=60.00 [H=3, D=1, S=1, I=0, N=5]" in report


def test_a_hypothesis_without_a_reference_is_an_error():
    create_mlf("ref", {"a": "x"})
    create_mlf("rec", {"b": "x"})
    assert "has no labels for b" in run_htkav("score", "ref", "rec", status=1).err


def test_json_has_the_released_keys():
    create_file("ref", "u one\n")
    score = json.loads(run_htkav("score", "ref", "ref", "--json").out)
    counts = "words errors hits deletions substitutions insertions sentences right_sentences"
    assert score.keys() >= {"wer", "correct", "accuracy", "interval", "empty", *counts.split()}
