"""Automatic stream weights under audio and video degradation."""

from pathlib import Path

import pytest
from support import measure_wer, run_htkav

from htkav.synthetic.corpus import write_corpus


@pytest.fixture(scope="module")
def large_corpus(tmp_path_factory):
    """A corpus of 240 test words. Many share visemes, so the WER of fewer would be too variable."""
    directory = tmp_path_factory.mktemp("large_corpus")
    write_corpus(directory, speakers=2, train=20, test=40)
    run_htkav("features", directory / "test.scp", "-o", directory / "feats")
    return directory


@pytest.mark.parametrize(
    "degradation",
    ["--snr -10", "--noise babble --snr -10", "--spoil frozen", "--spoil dark", "--spoil covered"],
)
def test_auto_weight_wer_within_three_points_of_best_modality(av_model, large_corpus, degradation):
    run_htkav("features", large_corpus / "feats", *degradation.split(), "-o", "f")
    auto_wer, *unimodal_wers = (
        measure_wer(av_model, "f", large_corpus / "words.mlf", "--weight", weight)
        for weight in ("auto", 0, 1)
    )
    assert auto_wer <= min(unimodal_wers) + 3


def test_auto_weight_wer_within_two_points_of_audio_on_a_small_corpus():
    write_corpus(Path("c"), speakers=1, train=24, test=20)
    run_htkav(
        "train", "c/train.scp", "--labels", "c/words.mlf", "--grammar", "c/grammar", "-o", "m"
    )
    auto_wer, audio_wer = (
        measure_wer("m", "c/test.scp", "c/words.mlf", "--weight", weight) for weight in ("auto", 1)
    )
    assert auto_wer <= audio_wer + 2


def test_auto_weight_wer_is_lower_than_audio_wer_in_noise(av_model, corpus, feats):
    run_htkav("features", feats / "test", "--noise", "babble", "--snr", -10, "-o", "noisy")
    auto_wer, audio_wer = (
        measure_wer(av_model, "noisy", corpus / "words.mlf", "--weight", weight)
        for weight in ("auto", 1)
    )
    assert auto_wer < audio_wer - 10
