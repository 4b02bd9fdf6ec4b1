"""ARPA files, back-off and Kneser-Ney estimation, against textbook definitions."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
from support import create_file

from htkav.errors import HtkavError
from htkav.formats.ngrams.arpa import read_arpa, write_arpa
from htkav.formats.ngrams.model import ROOT, NgramModel, NgramTable
from htkav.language.kneser_ney import estimate_discounts, estimate_kneser_ney

# As KenLM writes it: unsorted, with tabs, <unk>, and a probability of 0 for <s>.
KENLM = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=1

\\1-grams:
-1.5\t<unk>\t0
0\t<s>\t-0.30103
-0.75\t</s>\t0
-0.5\t'em\t-0.25
-6.25e-1\tb\t-0.125

\\2-grams:
-0.2\tb </s>\t0
-0.3\t<s> 'em\t-0.05
-0.4\t'em b\t0

\\3-grams:
-0.1\t<s> 'em b

\\end\\
"""


def score_last_word(model, words):
    history = np.array([ROOT])
    for word in words:
        score, history = model.score_words(history, np.array([model.words.index(word)]))
    return score[0]


def create_random_ngrams(rng, order):
    """Return {words: (log probability, back-off)} with all prefixes, but not all suffixes."""
    ngrams = {}
    for length in range(1, order + 1):
        for words in product(range(3), repeat=length):
            if length == 1 or (words[:-1] in ngrams and rng.random() < 0.6):
                back_off = rng.normal() if length < order and rng.random() < 0.7 else 0.0
                ngrams[words] = (-rng.exponential(3), back_off)
    return ngrams


def compute_backed_off_score(ngrams, words):
    if words in ngrams:
        return ngrams[words][0]
    return ngrams.get(words[:-1], (0, 0))[1] + compute_backed_off_score(ngrams, words[1:])


@pytest.mark.parametrize("order", range(1, 6))
@pytest.mark.parametrize("name", ["lm", "lm.gz"])
def test_written_model_scores_as_the_back_off_definition(order, name):
    rng = np.random.default_rng(order)
    ngrams = create_random_ngrams(rng, order)
    tables = []
    for length in range(1, order + 1):
        keys = [words for words in reversed(ngrams) if len(words) == length]
        values = np.array([ngrams[words] for words in keys]).reshape(-1, 2)
        tables.append(NgramTable(np.array(keys, np.intc).reshape(-1, length), *values.T))
    words = ['"é', "a\\b c", "12"]
    write_arpa(name, NgramModel(words, tables))
    model = read_arpa(name)
    assert (model.words, model.order) == (words, order)
    for sentence in rng.integers(0, 3, (60, 6)).tolist():
        expected = compute_backed_off_score(ngrams, tuple(sentence))
        actual = score_last_word(model, [words[index] for index in sentence])
        assert actual == pytest.approx(expected, abs=1e-5)


def test_kenlm_file_is_read():
    model = read_arpa(create_file("lm", KENLM))
    for words, expected in {
        "<s> 'em b": -0.1,
        "<s> 'em b </s>": -0.2,
        "<s> 'em </s>": -0.05 - 0.25 - 0.75,
        "<s> b": -0.30103 - 0.625,
    }.items():
        assert score_last_word(model, words.split()) == pytest.approx(expected * math.log(10))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.4\t'em b\t0", "-0.4\t'em", "lm line 16: is not a 2-gram"),
        ("-0.4\t'em b", "-0,4\t'em b", "lm line 16: is not a 2-gram"),
        ("-0.4\t'em b", "nan\t'em b", "lm: a 2-gram has the value NaN"),
        ("\t'em b\t0", "\t'em c\t0", 'lm: "c" is in a 2-gram but has no 1-gram'),
        ("<s> 'em b", "b b b", 'lm: the 3-gram "b b b" has no 2-gram "b b"'),
        ("ngram 3=1", "ngram 3=1\nngram 4=2", "lm: lacks 2 of the 4-grams"),
        ("\\2-grams:", "\\4-grams:", "lm line 13: starts the 4-grams"),
    ],
)
def test_malformed_arpa_file_is_refused(old, new, message):
    with pytest.raises(HtkavError, match=f"^{message}"):
        read_arpa(create_file("lm", KENLM.replace(old, new)))


def compute_kneser_ney(sentences, vocabulary, order):
    """Return the function P(words[-1] | words[:-1]) of Chen and Goodman's definition."""
    counts = Counter(
        padded[start : start + length]
        for padded in (("<s>", *sentence, "</s>") for sentence in sentences)
        for length in range(1, order + 1)
        for start in range(len(padded) - length + 1)
    )
    del counts["<s>",]
    predecessors = Counter(words[1:] for words in counts)
    adjusted = {
        words: count if len(words) == order or words[0] == "<s>" else predecessors[words]
        for words, count in counts.items()
    }

    def compute_probability(words):
        if not words:
            return 1 / (len(vocabulary) + 1)
        same_order = {key: count for key, count in adjusted.items() if len(key) == len(words)}
        discounts = estimate_discounts(np.array(list(same_order.values()), int))
        siblings = [count for key, count in same_order.items() if key[:-1] == words[:-1]]
        if not siblings:
            return compute_probability(words[1:])
        count = adjusted.get(words, 0)
        weight = sum(discounts[min(value, 3)] for value in siblings)
        lower = compute_probability(words[1:])
        return (count - discounts[min(count, 3)] + weight * lower) / sum(siblings)

    return compute_probability


@pytest.mark.parametrize("order", range(1, 5))
@pytest.mark.parametrize("sentence_count", [1, 3, 150])
def test_kneser_ney_matches_its_definition_and_sums_to_one(order, sentence_count):
    rng = np.random.default_rng(order)
    vocabulary = list("abcdefghijklmnop")
    weights = rng.dirichlet([0.5] * 14)
    sentences = [
        rng.choice(vocabulary[:14], rng.integers(0, 6), p=weights).tolist()
        for _ in range(sentence_count)
    ]
    model = estimate_kneser_ney(sentences, vocabulary, order=order)
    compute_probability = compute_kneser_ney(sentences, vocabulary, order)
    for history in (["<s>"], ["<s>", *sentences[0][:3]], ["<s>", "p", "a"]):
        ngrams = [(*history, word) for word in (*vocabulary, "</s>")]
        actual = [math.exp(score_last_word(model, words)) for words in ngrams]
        assert actual == pytest.approx([compute_probability(words[-order:]) for words in ngrams])
        assert sum(actual) == pytest.approx(1)
        assert min(actual) > 0


def test_discounts_follow_the_counts_of_counts():
    counts = np.repeat([1, 2, 3, 4, 9], [60, 20, 10, 5, 7])
    assert estimate_discounts(counts) == pytest.approx([0, 0.6, 1.1, 1.8])
    assert estimate_discounts(np.array([7, 7, 8])).tolist() == [0, 0.5, 1, 1.5]
