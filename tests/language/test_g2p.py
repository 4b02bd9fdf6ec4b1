"""Grapheme-to-phoneme conversion, on a language whose spelling rules are known."""

import re

import numpy as np
import pytest

from htkav.asr.new_words import predict_pronunciations
from htkav.formats.dictionary import Pronunciation
from htkav.language.letter_alignment import align_letters

RULES = {"sh": "SH", "x": "K S", "c(?=i)": "S", "c": "K", "e$": ""}


def pronounce_word(word):
    for pattern, phones in RULES.items():
        word = re.sub(pattern, f" {phones} ", word)
    return tuple(re.findall("[A-Z]+|[a-z]", word))


def create_dictionary(seed, count):
    rng = np.random.default_rng(seed)
    consonants = ["sh", "x", "c", "b", "m", "t", "s"]
    words = (
        "".join(
            rng.choice(consonants) + rng.choice(list("aeio")) for _ in range(rng.integers(2, 5))
        )
        for _ in range(count)
    )
    return {word: [Pronunciation(pronounce_word(word))] for word in words}


@pytest.mark.parametrize("seed", range(3))
def test_alignment_keeps_every_letter_and_phone(seed):
    entries = [(w, e.phones) for w, (e,) in create_dictionary(seed, 300).items()] + [
        ("x", ("K", "S"))
    ]
    aligned = align_letters(entries)
    joined = [("".join(c for c, _ in pairs), sum((p for _, p in pairs), ())) for pairs in aligned]
    assert sorted(joined) == sorted(entries)
    assert {phones for pairs in aligned for letter, phones in pairs if letter == "x"} == {
        ("K", "S")
    }


@pytest.mark.parametrize("seed", range(3))
def test_rules_with_context_are_learned(seed):
    dictionary = create_dictionary(seed, 800)
    expected = {w: e for w, e in create_dictionary(seed + 10, 200).items() if w not in dictionary}
    predictions = predict_pronunciations(expected, dictionary)
    assert np.mean([predictions[word] == expected[word] for word in expected]) > 0.95


def test_only_words_that_the_dictionary_can_explain_get_a_pronunciation():
    dictionary = create_dictionary(0, 300)
    assert predict_pronunciations(["B\u00e1mo", "zoo"], dictionary) == {
        "B\u00e1mo": [Pronunciation(tuple("bamo"))]
    }
    assert not predict_pronunciations(["bamo"], create_dictionary(0, 50))
    assert not predict_pronunciations(["bamo"], {w: [Pronunciation((w,))] for w in dictionary})
