"""Significance tests between systems, and confusion matrices."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_1samp
from support import create_file, create_mlf, run_htkav

import htkav


def compare_texts(reference, first, second):
    scores = (
        htkav.compute_wer(dict(enumerate_texts(reference)), dict(enumerate_texts(texts)))
        for texts in (first, second)
    )
    return htkav.compare_systems(*scores)


def enumerate_texts(texts):
    return ((f"u{index}", text) for index, text in enumerate(texts))


@pytest.mark.parametrize(
    ("first", "second", "segment_count"),
    [
        ("a b c d e f", "a b c d e f", 0),
        ("X b c d e f", "a b c X e f", 2),  # Two correct words separate the errors.
        ("X b c d e f", "a b X d e f", 1),
        ("X b c d e f", "a b Y c X e f", 1),  # An insertion divides the two words.
        ("Y a b c d e f", "a b c d e f Y", 2),
        ("", "a b c d e f", 1),
    ],
)
def test_segments_end_at_two_words_that_both_systems_have_right(first, second, segment_count):
    assert compare_texts(["a b c d e f"], [first], [second]).segment_count == segment_count


def test_p_value_is_that_of_the_t_test_on_the_segments():
    result = compare_texts(["a b"] * 5, ["X b"] * 5, ["X X", "X X", "X X", "X b", "a b"])
    assert result.difference == pytest.approx(20)
    assert result.p_value == pytest.approx(ttest_1samp([1, 1, 1, 0, -1], 0).pvalue)
    assert compare_texts(["a"] * 4, ["X"] * 4, ["a"] * 4).p_value == 2 / 2**4
    assert compare_texts(["a"] * 4, ["X"] * 4, ["Y"] * 4)[:3] == (0, [0, 0], 1)


def test_equal_systems_rarely_differ_and_the_interval_is_paired():
    rng = np.random.default_rng(0)

    def corrupt_words(is_wrong):
        return [" ".join(np.where(row, "X", list("abcdefgh"))) for row in is_wrong]

    reference = corrupt_words(np.zeros((40, 8)))
    results = [
        compare_texts(reference, *map(corrupt_words, rng.random((2, 40, 8)) < 0.2))
        for _ in range(20)
    ]
    assert sum(result.p_value < 0.05 for result in results) <= 3
    assert sum(result.interval[0] < 0 < result.interval[1] for result in results) >= 17

    is_wrong = rng.random((40, 8)) < rng.random((40, 1))  # The utterances differ widely.
    result = compare_texts(
        reference, *map(corrupt_words, (is_wrong, is_wrong | np.eye(40, 8, 0, bool)))
    )
    assert 0 <= result.interval[0] < result.difference < result.interval[1] < 4


@pytest.fixture
def systems():
    create_mlf("ref.mlf", {"s1/a": "one two", "s1/b": "two =3", "s2/c": "one one"})
    create_mlf("a.mlf", {"s1/a": "one two", "s1/b": "one =3", "s2/c": "one"}, "rec")
    create_mlf("b.mlf", {"s1/a": "one two two", "s1/b": "two =3", "s2/c": "one one"}, "rec")


def test_score_compares_systems_by_speaker(systems):
    arguments = "score", "ref.mlf", "a.mlf", "b.mlf", "--speakers", "folder"
    lines = [line.split() for line in run_htkav(*arguments).out.splitlines()]
    assert lines[1:4] == [
        ["s1", "4", "25.00", "25.00"],
        ["s2", "2", "50.00", "0.00"],
        ["all", "6", "33.33", "16.67"],
    ]
    assert lines[-1][:4] == ["b.mlf", "less", "a.mlf:", "-16.67"]
    first, second = json.loads(run_htkav(*arguments, "--json").out)["systems"]
    assert (first["name"], first["errors"], second["comparison"]["segment_count"]) == (
        "a.mlf",
        2,
        3,
    )


def test_systems_must_have_the_same_utterances(systems):
    create_mlf("c.mlf", {"s1/a": "one two"}, "rec")
    error = run_htkav("score", "ref.mlf", "a.mlf", "c.mlf", status=1).err
    assert "c.mlf: the systems are not scored on the same utterances: s1/b, s2/c" in error


def test_confusion_matrix_has_every_pair_and_keeps_words_as_text(systems):
    run_htkav("score", "ref.mlf", "a.mlf", "--confusions", "c.csv", "--confusions", "c.svg")
    assert list(csv.reader(Path("c.csv").read_text().splitlines())) == [
        ["reference/hypothesis", "'=3", "one", "two", "(deleted)"],
        ["'=3", "1", "0", "0", "0"],
        ["one", "0", "2", "0", "1"],
        ["two", "0", "1", "1", "0"],
        ["(inserted)", "0", "0", "0", "0"],
    ]
    assert Path("c.svg").read_text().count(">=3<") == 2

    create_file("dict", "one w ah n\ntwo t uw\n=3 th r iy\n")
    run_htkav("score", "ref.mlf", "b.mlf", "--dict", "dict", "--confusions", "c.csv")
    inserted = list(csv.DictReader(Path("c.csv").read_text().splitlines()))[-1]
    assert {name for name, count in inserted.items() if count == "1"} == {"t", "uw"}


def test_confusion_matrix_does_not_replace_another_table(systems):
    create_file("other.csv", "id,text\n")
    error = run_htkav("score", "ref.mlf", "a.mlf", "--confusions", "other.csv", status=1).err
    assert "is not a confusion matrix" in error
    assert Path("other.csv").read_text() == "id,text\n"
