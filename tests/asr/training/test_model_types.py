"""Units, modalities, topologies and visual reductions."""

from pathlib import Path

import pytest
from support import measure_wer, run_htkav

from htkav.formats.model_reader import read_models


def test_viseme_models_replace_phone_models(corpus, feats):
    labels = "--labels", corpus / "words.mlf", "--dict", corpus / "dict"
    options = "--visemes", "lewis", "--modality", "visual", "--mixtures", 1
    run_htkav("train", feats / "train", *labels, *options, "-o", "m")
    model_names = set(Path("m/hmmlist").read_text().split())
    assert {"v_p", "v_d"} <= model_names
    assert not {"b", "m"} & model_names
    assert not run_htkav("show", "m").err  # It finds the crops in the feature directory.


@pytest.mark.parametrize(
    ("options", "widths", "max_wer"),
    [
        ("--modality audio --flat-start", (39,), 5),
        ("--modality audio --dict {}/dict --mixtures 2", (39,), 5),
        ("--units triphone --dict {}/dict --warped-copies 0", (39, 32), 5),
        ("--modality audio --units word-internal --dict {}/dict --mixtures 1", (39,), 5),
        ("--modality audio --units word --dict {}/dict --lm bigram", (39,), 5),
        ("--modality visual --grammar {}/grammar", (32,), 45),
        ("--modality visual --reduce pca --dimensions 10 --grammar {}/grammar", (10,), 50),
        ("--fusion concat --dimensions 8 --noisy-copies 0", (47,), 5),
        ("--states 6 --warped-copies 0", (39, 32), 5),
    ],
)
def test_each_model_type_meets_its_wer_limit(train, corpus, feats, options, widths, max_wer):
    train(*(argument.format(corpus) for argument in options.split()))
    assert read_models("m/hmmdefs").widths == widths
    assert measure_wer("m", feats / "test", corpus / "words.mlf") <= max_wer


def test_short_pause_is_a_tee_model_tied_to_silence(av_model):
    models = read_models(av_model / "hmmdefs").logical
    assert models["sp"].states[0] is models["sil"].states[1]
    assert models["sp"].transitions.values[0, -1] > 0


@pytest.mark.parametrize(
    "options",
    [
        "--reduce lda+mllt",
        "--reduce mrpca --dimensions 12 --deltas 1 --deltas-at video",
        "--reduce wlda --deltas 2",
        "--reduce none",
    ],
)
def test_each_visual_reduction_meets_its_wer_limit(corpus, feats, options):
    labels = "--labels", corpus / "words.mlf", "--grammar", corpus / "grammar"
    command = "train", feats / "train", *labels, "--modality", "visual", "--mixtures", 2
    run_htkav(*command, *options.split(), "-o", "m")
    assert measure_wer("m", feats / "test", corpus / "words.mlf") < 45  # Chance level is 67.
