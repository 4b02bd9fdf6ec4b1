"""Grammars, language models, the insertion penalty and the beam."""

import pytest
from support import create_file, measure_wer, read_mlf_words, run_htkav

from htkav.formats.labels import read_mlf
from htkav.formats.ngrams.arpa import read_arpa, write_arpa
from htkav.formats.score_tables import read_scores
from htkav.language.kneser_ney import estimate_kneser_ney


def test_lm_scale_penalty_and_beam_affect_the_search(audio_model, feats):
    def decode_test_set(*options, status=0):
        run_htkav("decode", audio_model, feats / "test", "-o", "rec.mlf", *options, status=status)
        return [entry.alternatives[0] for entry in read_mlf("rec.mlf")]

    def get_words(results):
        return [label.name for labels in results for label in labels]

    unigrams = "".join(
        f"-9 {word} 0\n" for word in sorted(set(get_words(decode_test_set())) - {"sufo"})
    )
    create_file("lm", f"\\1-grams:\n-1 <s> 0\n-1 </s>\n0 sufo 0\n{unigrams}\\end\\\n")
    assert get_words(decode_test_set("--lm", "lm", "--lm-scale", 0)) == get_words(decode_test_set())
    assert set(get_words(decode_test_set("--lm", "lm", "--lm-scale", 10_000))) == {"sufo"}
    assert decode_test_set("--lm", "lm", "--penalty", -100_000, status=3) == [[]] * 8
    exact, pruned = (
        decode_test_set("--lm", "lm", "--lm-scale", 10, "--beam", beam) for beam in (0, 100)
    )
    assert all(pruned)
    assert get_words(pruned) != get_words(exact)


def test_grammar_and_lm_options_override_the_models_network(av_model, feats):
    create_file("lm", "\\1-grams:\n-1 <s> 0\n-1 </s>\n-1 sufo 0\n-1 zulu 0\n\\end\\\n")
    for options in (
        ["--lm", "lm"],
        ["--grammar", create_file("g", "(SENT-START <sufo> SENT-END)")],
    ):
        run_htkav("decode", av_model, feats / "test", "-o", "rec.mlf", *options)
        assert {word for words in read_mlf_words("rec.mlf").values() for word in words} == {"sufo"}


def test_the_stored_trigram_and_its_graph_are_used(triphone_model, feats, corpus, monkeypatch):
    def refuse_compiling(*arguments):
        raise AssertionError("the graph in the model directory was not used")

    monkeypatch.setattr("htkav.hmm.decoding.tree.compiling.compile_ngram_graph", refuse_compiling)
    assert read_arpa(triphone_model / "lm.arpa").order == 3
    options = "--scores", "scores.tsv", "--best", 3
    assert measure_wer(triphone_model, feats / "test", corpus / "words.mlf", *options) < 5
    table = read_scores("scores.tsv")
    for pattern, words in read_mlf_words("rec.mlf").items():
        assert " ".join(words) in table[pattern[2:-4]]


def test_a_gzipped_four_gram_decides_between_sentences(triphone_model, feats, transcripts):
    """Only the 4-grams tell the training sentence from the others that share its trigrams."""
    first, second, *_ = sorted({word for text in transcripts.values() for word in text.split()})
    sentence = [first, first, first, second]
    write_arpa("lm.gz", estimate_kneser_ney([sentence] * 500, order=4))
    options = "--lm", "lm.gz", "--lm-scale", 5000, "--penalty", 0
    run_htkav("decode", triphone_model, feats / "test", "-o", "rec.mlf", *options)
    assert list(read_mlf_words("rec.mlf").values()) == [sentence] * 8


def test_real_hdecode_finds_the_same_words(real_htk, triphone_model, feats):
    if not (real_htk / "HDecode").exists():
        pytest.skip("needs HDecode in HTK_BIN")
    decode = "decode", triphone_model, feats / "test", "-o"
    run_htkav(*decode, "builtin.mlf")
    assert "built-in" not in run_htkav(*decode, "htk.mlf", "--engine", "htk").err
    assert read_mlf_words("htk.mlf") == read_mlf_words("builtin.mlf")
