"""Combining an audio and a visual model, by joining or by rescoring."""

from pathlib import Path

import pytest
from support import measure_wer, read_mlf_words, run_htkav

from htkav.formats.score_tables import read_scores


@pytest.fixture(scope="module")
def unimodal_models(corpus, feats, tmp_path_factory):
    """An audio model, and a visual model trained on its alignment."""
    directory = tmp_path_factory.mktemp("unimodal")
    command = "train", feats / "train", "--labels", corpus / "words.mlf", "--mixtures", 2
    audio_options = "--grammar", corpus / "grammar", "--modality", "audio", "--noisy-copies", 0
    run_htkav(*command, *audio_options, "-o", directory / "audio")
    visual_options = "--guide", directory / "audio", "--modality", "visual"
    run_htkav(*command, *visual_options, "-o", directory / "visual")
    return directory / "audio", directory / "visual"


@pytest.mark.parametrize("level", ["sync", "async"])
def test_joined_models_decode_recordings(unimodal_models, corpus, level):
    run_htkav("join", *unimodal_models, "--level", level, "-o", "m")
    assert measure_wer("m", corpus / "test.scp", corpus / "words.mlf") <= 10


def test_late_fusion_rescores_the_nbest_list(unimodal_models, feats):
    audio, visual = unimodal_models
    run_htkav("decode", audio, feats / "test", "-o", "a.mlf", "--scores", "a.csv", "--best", 4)
    rescoring_options = "--scores", "v.csv", "--rescore", "a.csv"
    run_htkav("decode", visual, feats / "test", "-o", "v.mlf", *rescoring_options)
    visual_scores = read_scores("v.csv")
    for utterance_id, audio_scores in read_scores("a.csv").items():
        assert 1 < len(audio_scores) <= 4
        assert audio_scores.keys() <= visual_scores[utterance_id].keys()
    for weights, expected_mlf in (("1,0", "a.mlf"), ("0,1", "v.mlf")):
        run_htkav("fuse", "a.csv", "v.csv", "--weights", weights, "-o", "f.mlf")
        assert read_mlf_words("f.mlf") == read_mlf_words(expected_mlf)


def test_decoding_uses_the_weight_of_join(unimodal_models, feats):
    run_htkav("join", *unimodal_models, "--weight", 0.2, "-o", "model")
    outputs = []
    for options in ((), ("--weight", 0.2), ("--weight", "auto")):
        run_htkav("decode", "model", feats / "test", *options, "-o", "rec.mlf")
        outputs.append(Path("rec.mlf").read_text())
    assert outputs[0] == outputs[1] != outputs[2]
