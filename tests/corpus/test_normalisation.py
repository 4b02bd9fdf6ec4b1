"""From text as people write it to the words of a dictionary."""

import json

import pytest
from support import create_file, run_htkav

from htkav.corpus.normalisation import TextNormaliser


def normalise_sentence(text, vocabulary=""):
    tokens = TextNormaliser(set(vocabulary.split())).normalise_tokens(text.split())
    return " ".join(word for words in tokens for word in words)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Printing, in the \u201conly\u201d sense \u2014 (For) us\u2026",
            "printing in the only sense for us",
        ),
        ("don\u2019t 'quote' well-known and/or", "don't quote well known and or"),
        (
            "in 1455, 1,455 21st",
            "in fourteen fifty five one thousand four hundred and fifty five twenty first",
        ),
        (
            "3.14 50% $1 $2.50 007",
            "three point one four fifty percent one dollar two dollars fifty zero zero seven",
        ),
        ("B52 R&D 10:30 (-5) 1-2", "b fifty two r and d ten thirty minus five one two"),
        ("a [door slams] b <noise>, {cough} c [unclosed d", "a b c unclosed d"),
        (
            "\ufb01ne caf\u00e9 \u0928\u092e\u0938\u094d\u0924\u0947\u0964",
            "fine caf\u00e9 \u0928\u092e\u0938\u094d\u0924\u0947",
        ),
        ("9" * 5000, "nine " * 4999 + "nine"),
    ],
    ids=range(8),
)
def test_text_becomes_spoken_words(text, expected):
    assert normalise_sentence(text) == expected


@pytest.mark.parametrize(
    ("text", "vocabulary", "expected"),
    [
        ("Mr. Smith, 'em new", "MR. SMITH 'EM", "MR. SMITH 'EM NEW"),
        ("US Us us.", "US us", "US us us"),
        ("[noise] 42 X-ray, ,", "[noise] 42 x-ray ,", "[noise] 42 x-ray ,"),
        ("21 3,5", "null eins zwei drei vier fünf sechs", "einundzwanzig 3,5"),
    ],
)
def test_the_dictionary_decides_spelling_and_language(text, vocabulary, expected):
    assert normalise_sentence(text, vocabulary) == expected


def test_score_normalises_both_texts_and_counts_characters():
    create_file("ref", "a Well, [laughs] 2 cats.\n")
    create_file("hyp", "a WELL TWO CAT\n")
    record = json.loads(run_htkav("score", "ref", "hyp", "--normalise", "--json").out)
    assert (record["errors"], record["words"]) == (1, 3)
    report = run_htkav("score", "ref", "hyp", "--normalise", "--characters").out
    assert "Character error rate: 9.09% (1 errors in 11 characters)" in report
