"""Speaker-adaptive training, and the decoding and alignment that adapt to each speaker."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import measure_wer, read_mlf_words, run_htkav, run_tool_line

import htkav
from htkav.asr.training import alignment_model, lm_weights
from htkav.formats.model_reader import read_models
from htkav.utils.choices import Modality


def list_training_arguments(corpus, feats):
    labels = "--labels", corpus / "words.mlf", "--grammar", corpus / "grammar"
    return "train", feats / "train", *labels, "--speakers", "folder", "--mixtures", 1


@pytest.fixture(scope="module")
def adaptive_model(corpus, feats, tmp_path_factory):
    directory = tmp_path_factory.mktemp("adaptive") / "model"
    run_htkav(*list_training_arguments(corpus, feats), "--modality", "audio", "-o", directory)
    return directory


def compute_error_rate(corpus, result):
    return htkav.compute_wer(corpus, result).wer


def distort_audio(feats, corpus, speakers):
    """Return the features of speaker1 with mixed columns, which normalisation cannot undo."""
    source = htkav.Corpus.from_paths(
        feats / "train", labels=corpus / "words.mlf", speakers=speakers
    )
    feature_set = htkav.FeatureSet.from_corpus(source).load_into_memory()
    mixing = np.eye(13) + 0.15 * np.random.default_rng(0).normal(size=(13, 13))
    matrix = np.kron(np.eye(3), mixing).astype("f4")
    utterances = []
    for utterance in feature_set.corpus.filter(lambda u: u.id.startswith("speaker1")):
        data = utterance.features[Modality.AUDIO]
        features = {Modality.AUDIO: data._replace(values=data.values @ matrix)}
        utterances.append(replace(utterance, features=features))
    return replace(feature_set, corpus=feature_set.corpus.replace_utterances(utterances))


def test_the_second_pass_raises_the_likelihood_of_a_distorted_speaker(
    adaptive_model, corpus, feats
):
    data = distort_audio(feats, corpus, "folder")
    recogniser = htkav.Recogniser.load(adaptive_model)
    one_pass = htkav.Recogniser(replace(recogniser.model, adaptive_definitions=b""))
    config = htkav.DecodingConfig(nbest_count=1)
    adapted, unadapted = (r.decode(data, config) for r in (recogniser, one_pass))
    assert compute_error_rate(data.corpus, adapted) <= compute_error_rate(data.corpus, unadapted)
    for name, scores in adapted.scores.items():
        assert max(scores.values()) > max(unadapted.scores[name].values()) + 1
    assert len(recogniser.align(data)) == len(data.corpus)


def test_a_short_recording_gets_the_result_of_the_unadapted_models(adaptive_model, corpus, feats):
    recogniser = htkav.Recogniser.load(adaptive_model)
    one_pass = htkav.Recogniser(replace(recogniser.model, adaptive_definitions=b""))
    results = [dict(r.decode(feats / "test")) for r in (recogniser, one_pass)]
    assert results[0] == results[1]
    assert measure_wer(adaptive_model, feats / "test", corpus / "words.mlf") < 5


def test_hvite_decodes_the_input_of_features_like_the_model(adaptive_model, corpus, feats):
    run_htkav(
        "features", feats / "test", "--like", adaptive_model, "--speakers", "folder", "-o", "f"
    )
    files = f"-w {adaptive_model}/network.slf {adaptive_model}/dict {adaptive_model}/hmmlist"
    run_tool_line(f"HVite -H {adaptive_model}/hmmdefs -S f/input.scp -i hvite.mlf {files}")
    references = htkav.Corpus.from_paths(feats / "test", labels=corpus / "words.mlf")
    assert list(read_mlf_words("hvite.mlf").values()) == [u.words for u in references]


def test_another_process_reuses_the_model(adaptive_model, corpus, feats):
    arguments = *list_training_arguments(corpus, feats), "--modality", "audio", "-o", adaptive_model
    command = [sys.executable, "-m", "htkav", *map(str, arguments)]
    assert "is up to date" in subprocess.run(command, capture_output=True, text=True).stderr


def test_both_streams_are_adapted_and_one_may_be_missing(corpus, feats, train, monkeypatch):
    # The corpus is too small for held-out utterances, on which the trigram's scale is fitted.
    monkeypatch.setattr(lm_weights, "select_held_out_indices", lambda *_: [0, 1, 20, 21])
    monkeypatch.setattr(lm_weights, "_MIN_WORD_COUNT", 1)
    options = "--noisy-copies", 0, "--warped-copies", 0, "--dimensions", 8
    result = train(*options, "--speakers", "folder", "--mixtures", 1)
    assert "Fitting the language model scale on 4 held-out utterances" in result.err
    assert read_models("m/hmmdefs.sat").widths == read_models("m/hmmdefs").widths == (40, 8)
    labels = corpus / "words.mlf"
    for source, weight, max_wer in (("test", 0, 45), ("test/audio.scp", 1, 5)):
        options = "--speakers", "folder", "--weight", weight
        result = run_htkav("decode", "m", feats / source, *options, "-o", "h.mlf")
        assert "Adapted to 2 speakers" in result.err
        hypotheses = htkav.compute_wer(labels, "h.mlf")
        assert hypotheses.wer <= max_wer


def test_triphones_that_start_on_subsets_end_on_all_utterances(corpus, feats, monkeypatch):
    monkeypatch.setattr(alignment_model, "_SUBSET_FRAME_COUNTS", (1500, 3000))
    monkeypatch.setattr(alignment_model, "_MIN_SUBSET_EXAMPLES", 3)
    options = "--dict", corpus / "dict", "--units", "triphone", "--modality", "audio"
    run_htkav(*list_training_arguments(corpus, feats), *options, "-o", "m")
    counts = [len(list(Path(f"m/work/audio/features{n}").iterdir())) for n in (1, 2, 3)]
    assert counts[0] < counts[0] + counts[1] == counts[2] == 40
    assert measure_wer("m", feats / "test", corpus / "words.mlf", "--speakers", "folder") < 5


def test_adapting_to_one_speaker_drops_the_adaptive_models(adaptive_model, corpus, feats):
    labels = corpus / "words.mlf"
    run_htkav("adapt", adaptive_model, feats / "test", "--labels", labels, "-o", "adapted")
    assert not Path("adapted/hmmdefs.sat").exists()
    assert measure_wer("adapted", feats / "test", labels) < 5


@pytest.mark.parametrize("command", ["decode", "align"])
def test_speakers_are_refused_where_they_have_no_effect(command, audio_model, corpus, feats):
    labels = ("--labels", corpus / "words.mlf") if command == "align" else ()
    arguments = command, audio_model, feats / "test", *labels, "--speakers", "folder", "-o", "o.mlf"
    assert "--speakers has no effect" in run_htkav(*arguments, status=1).err


def test_speaker_adaptive_training_requires_speakers(train):
    assert "--speaker-adaptive has no effect" in train("--speaker-adaptive", status=1).err


def test_real_htk_trains_and_decodes_cross_word_triphones(real_htk, corpus, feats):
    options = "--dict", corpus / "dict", "--units", "triphone", "--modality", "audio"
    engine = "--htk-bin", real_htk
    run_htkav(
        *list_training_arguments(corpus, feats), *options, "--mixtures", 2, *engine, "-o", "m"
    )
    for name, options in (("htk.mlf", engine), ("builtin.mlf", ())):
        run_htkav("decode", "m", feats / "test", "--speakers", "folder", *options, "-o", name)
    assert read_mlf_words("htk.mlf") == read_mlf_words("builtin.mlf")
    assert htkav.compute_wer(corpus / "words.mlf", "htk.mlf").wer < 5
