"""Dividing a corpus into folds, and `htkav split`."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import create_file, run_htkav

import htkav


def read_ids(path):
    return [utterance.id for utterance in htkav.Corpus.from_paths(path)]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("unit", ["speaker", "utterance"])
def test_folds_partition_the_corpus_evenly(seed, unit):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 12, 8)
    speakers = rng.permutation(np.arange(8).repeat(sizes))
    corpus = htkav.Corpus(
        [htkav.Utterance(f"u{i}", speaker=f"s{s}") for i, s in enumerate(speakers)]
    )
    folds = corpus.split_into_folds(int(rng.integers(2, 9)), by=unit, seed=seed).values()
    assert Counter(u for _, test in folds for u in test) == Counter(corpus)
    assert all(Counter([*train, *test]) == Counter(corpus) for train, test in folds)
    fold_sizes = [len(test) for _, test in folds]
    if unit == "speaker":
        assert np.ptp(fold_sizes) <= sizes.max()
        assert not any(
            set(train.get_speakers()) & set(test.get_speakers()) for train, test in folds
        )
    else:
        counts = [[test.get_speakers().count(f"s{s}") for s in range(8)] for _, test in folds]
        assert max(np.ptp(fold_sizes), *np.ptp(counts, axis=0)) <= 1


@pytest.mark.parametrize("unit", ["speaker", "utterance"])
def test_the_seed_decides_the_folds(unit):
    corpus = htkav.Corpus([htkav.Utterance(f"u{i}", speaker=f"s{i // 4}") for i in range(48)])
    first, same, other = (
        list(corpus.split_into_folds(3, by=unit, seed=seed)["fold1"][1]) for seed in (0, 0, 1)
    )
    assert first == same != other


@pytest.fixture
def recordings():
    for name in ("a/1", "a/2", "b/1", "b/2", "c c/1", "c c/2"):
        create_file(f"corpus/{name}.wav", "")
        create_file(f"corpus/{name}.mp4", "")


def test_lists_keep_the_ids_and_the_pairs_of_files(recordings):
    run_htkav("split", "corpus", "--speakers", "folder", "--leave-one-out", "-o", "lists")
    assert read_ids("lists/fold3-test.scp") == ["c c/1", "c c/2"]
    assert read_ids("lists/fold3-train.scp") == ["a/1", "a/2", "b/1", "b/2"]
    assert all(len(u.recordings) == 2 for u in htkav.Corpus.from_paths("lists/fold1-test.scp"))

    run_htkav("split", "corpus", "--test-fraction", 0.5, "-o", "lists")
    assert sorted(path.name for path in Path("lists").glob("*.scp")) == ["test.scp", "train.scp"]
    assert sorted(read_ids("lists/train.scp") + read_ids("lists/test.scp")) == read_ids("corpus")


def test_an_edited_list_and_a_missing_file_are_not_lost(recordings):
    create_file("all.scp", "corpus/a/1.wav\ncorpus/a/2.wav\ncorpus/a/3.wav\n")
    assert "3.wav: there is no such file" in run_htkav("split", "all.scp", "-o", "x", status=3).err
    create_file("x/test.scp", "edited")
    assert "has been edited" in run_htkav("split", "corpus", "-o", "x", status=1).err
    assert Path("x/test.scp").read_text() == "edited"


def test_more_folds_than_speakers_is_an_error(recordings):
    result = run_htkav("split", "corpus", "--speakers", "folder", "--folds", 4, "-o", "x", status=1)
    assert "4 folds cannot be made of 3 speakers" in result.err
