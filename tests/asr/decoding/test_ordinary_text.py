"""Training and aligning on transcripts as people write them."""

from itertools import product
from pathlib import Path

import pytest
from support import create_file, measure_wer, read_mlf_words, run_htkav

import htkav


def write_prose(transcripts):
    """Write `text`, and return the tokens of each utterance that are spoken."""
    tokens = {}
    lines = []
    for name, sentence in transcripts.items():
        first, second, third, *others = (word for word in sentence.split() if word != "sil")
        tokens[name] = [f"\u201c{first.title()},", f"{second}-{third.upper()}", *others]
        lines.append(f"{name} [door slams] {' '.join(tokens[name])} \u2014 (sil)\n")
    create_file("text", "".join(lines))
    return tokens


@pytest.mark.parametrize("model_name", ["audio_model", "monophone_model"])
def test_alignment_keeps_the_spelling_and_the_times(
    request, model_name, corpus, feats, transcripts
):
    recogniser = htkav.Recogniser.load(request.getfixturevalue(model_name))
    tokens = write_prose(transcripts)
    expected, actual = (
        recogniser.align(htkav.Corpus.from_paths(feats / "test", labels=labels))
        for labels in (corpus / "words.mlf", "text")
    )
    assert len(actual) == 8
    for name, alignment in actual.items():
        first, second, third, *others = expected[name].words
        spans = [first, second._replace(end=third.end), *others]
        assert alignment.words == [
            w._replace(text=t) for w, t in zip(spans, tokens[name], strict=True)
        ]
        assert alignment.phones == expected[name].phones


def test_letters_need_no_dictionary(train, corpus, feats, transcripts):
    write_prose(transcripts)
    train("--units", "letter", "--mixtures", 1, labels="text", source=feats / "train/audio.scp")
    assert measure_wer("m", feats / "test", corpus / "words.mlf") <= 5
    create_file("new", "take20 Bamo\n")
    run_htkav("align", "m", corpus / "speaker1/take20.mp4", "--labels", "new", "-o", "a.mlf")
    assert [name for name in read_mlf_words("a.mlf")["*/take20.lab"] if len(name) == 1] == [*"bamo"]
    assert not list(Path().rglob("*new_words.dict"))


def test_missing_words_are_predicted_and_listed_and_edits_are_kept(
    train, corpus, feats, transcripts
):
    missing, *_ = transcripts["speaker1/take20"].replace("sil", "").split()
    words = {word for text in transcripts.values() for word in text.split()} - {"sil"}
    letters = sorted(set("".join(words)))
    words |= set(map("".join, product(letters, repeat=3)))
    spellings = {word: " ".join(word.upper()) for word in words - {missing}}
    create_file("dict", "".join(f"{word} {phones}\n" for word, phones in spellings.items()))
    options = "--dict", "dict", "--mixtures", 1
    assert "m/new_words.dict" in train(*options, source=feats / "train/audio.scp").err
    assert Path("m/new_words.dict").read_text().split() == [missing, *missing.upper()]
    assert measure_wer("m", feats / "test", corpus / "words.mlf") <= 5

    new_word = missing + missing[-1]
    create_file("text", f"take20 {transcripts['speaker1/take20'].replace(missing, new_word)}\n")
    create_file("a.new_words.dict", "earlier E\n")
    for _ in range(2):
        run_htkav("align", "m", corpus / "speaker1/take20.mp4", "--labels", "text", "-o", "a.mlf")
    assert new_word in Path("a.mlf").read_text()
    assert Path("a.new_words.dict").read_text().split() == [
        "earlier",
        "E",
        new_word,
        *new_word.upper(),
    ]
