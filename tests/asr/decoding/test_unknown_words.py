"""An out-of-vocabulary word affects only the utterances and sentences that contain it."""

import json
from pathlib import Path

from support import create_file, create_mlf, measure_wer, read_mlf_words, run_htkav

from htkav.formats.labels import read_mlf


def test_an_unknown_word_fails_only_its_utterance(triphone_model, corpus, feats, transcripts):
    labels = create_mlf(
        "words.mlf", transcripts | {"speaker1/take20": "beige", "speaker1/take21": "zulu"}
    )
    stderr = run_htkav(
        "align", triphone_model, feats / "test", "--labels", labels, "-o", "a", status=3
    ).err
    assert '"beige" has the phone "zh"' in stderr
    assert '"zulu" is not in' in stderr
    assert len(read_mlf_words("a")) == 6
    options = "--labels", labels, "--dict", corpus / "dict", "--mixtures", 1, "--noisy-copies", 1
    run_htkav("train", feats / "test", *options, "-o", "model", status=3)
    metadata = json.loads(Path("model/model.json").read_text())
    assert list(metadata["left_out"]) == ["speaker1/take20", "speaker1/take21"]


def test_an_unknown_grammar_word_removes_only_its_sentences(corpus, feats):
    grammar = create_file(
        "grammar", (corpus / "grammar").read_text().replace("bada", "bada | zulu")
    )
    options = "--labels", corpus / "words.mlf", "--grammar", grammar, "--mixtures", 1
    assert '"zulu"' in run_htkav("train", feats / "train/audio.scp", *options, "-o", "m").err
    assert measure_wer("m", feats / "test", corpus / "words.mlf", "--grammar", grammar) == 0


def test_align_adds_words_from_a_dictionary(triphone_model, corpus, transcripts):
    words = transcripts["speaker1/take20"].split()
    create_file("text", f"take20 {words[1]} new {words[3]}\n")
    create_file("extra", f"new {' '.join(words[2])} b\n")
    recording = corpus / "speaker1/take20.mp4"
    run_htkav(
        "align", triphone_model, recording, "--labels", "text", "--dict", "extra", "-o", "a.mlf"
    )
    (entry,) = read_mlf("a.mlf")
    aligned_words = [label.above[0][0] for label in entry.alternatives[0] if label.above]
    assert [word for word in aligned_words if word not in ("sil", "sp")] == [
        words[1],
        "new",
        words[3],
    ]
