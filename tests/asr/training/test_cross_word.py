"""The names of cross-word triphones, pronunciation probabilities, and the weights of n-grams."""

import math
from itertools import product

import pytest

from htkav.asr.cross_word import create_hmm_list, find_nearest_models, list_triphones
from htkav.asr.training.lm_weights import select_weights
from htkav.asr.training.triphones.contexts import CrossWordContexts
from htkav.asr.training.triphones.probabilities import estimate_dictionary
from htkav.formats.dictionary import Pronunciation
from htkav.formats.results import Counts
from htkav.language.sequences import ContextRule, add_contexts
from htkav.steps.alignment import StateSegment
from htkav.utils.choices import DEFAULT_LM_SCALE, DEFAULT_WORD_PENALTY

DICTIONARY = {
    "a": [Pronunciation(("ah",)), Pronunciation(("ey",))],
    "cat": [Pronunciation(("k", "ae", "t"))],
    "to": [Pronunciation(("t", "uw"))],
}


def create_alignment(text):
    """Return one segment for each model. Commas separate the words."""
    return [
        StateSegment(name, 0, 0, 1, True, index == 0)
        for word in text.split(",")
        for index, name in enumerate(word.split())
    ]


def test_the_list_has_exactly_the_names_that_sentences_need():
    dictionary = estimate_dictionary(DICTIONARY, ())
    hmm_list = create_hmm_list({name: name for name in list_triphones(dictionary)})
    spellings = [entry.phones for entries in dictionary.values() for entry in entries]
    expected = {"sp"}
    for count in (1, 2, 3):
        for words in product(spellings, repeat=count):
            phones = [phone for word in words for phone in word if phone != "sp"]
            names = add_contexts(phones, ContextRule(left=True, right=True))
            expected |= {"sil" if p == "sil" else n for p, n in zip(phones, names, strict=True)}
    assert hmm_list.keys() == expected
    assert hmm_list["k_B+ae_I"] == "sil-k_B+ae_I"


def test_contexts_cross_a_short_pause_and_stop_at_silence():
    contexts = CrossWordContexts(estimate_dictionary(DICTIONARY, ()))
    observed = contexts.list_observed(create_alignment("sil, ah sp, t uw sil, ey"))
    assert observed == ["sil-ah+t_B", "ah_S-t+uw_E", "t_B-uw+sil", "sil-ey+sil"]
    assert set(observed) <= set(contexts.list_required().values())


def test_an_unseen_triphone_takes_the_model_with_the_same_neighbours():
    hmm_list = {"sil": "sil", "k_B-ae_I+t_E": "first", "t_B-ae_I+k_E": "second"}
    expected = {"t_E-ae_B+k_I": "second", "k_B-ae_I+uw_E": "first"}
    assert find_nearest_models(expected, hmm_list) == expected


def test_probabilities_follow_the_counts_of_the_alignment():
    sentences = [(["a", "cat", "to"], create_alignment("sil, ey, k ae t sil, t uw sil"))] * 9
    dictionary = estimate_dictionary(DICTIONARY, sentences)
    probabilities = {e.phones: e.probability for entries in dictionary.values() for e in entries}
    assert probabilities["ey_S", "sp"] == pytest.approx(10 / 11)
    assert probabilities["ah_S", "sp"] == pytest.approx(0.1 * 0.5)
    assert probabilities["k_B", "ae_I", "t_E", "sil"] == pytest.approx(10 / 11)
    assert probabilities["t_B", "uw_E", "sil"] == pytest.approx(0.5)  # It only ends sentences.


def create_error_counter(best_scale, balanced_penalty):
    """Model 1,000 words, of which more are deleted as the penalty falls below the balanced one."""

    def count_errors(lm_scale, word_penalty):
        excess = word_penalty - balanced_penalty
        return Counts(
            substitutions=100 + round(200 * math.log(lm_scale / best_scale) ** 2),
            insertions=round(30 * math.exp(excess / 40)),
            deletions=round(30 * math.exp(-excess / 40)),
        )

    return count_errors


@pytest.mark.parametrize("expected", [(12, -10), (21, -10), (16, -40), (7, 20)])
def test_the_search_finds_the_scale_and_the_penalty_with_the_fewest_errors(expected):
    assert select_weights(create_error_counter(*expected)) == expected


@pytest.mark.parametrize("counts", [Counts(), Counts(substitutions=50, insertions=9)])
def test_the_weights_move_from_their_defaults_only_to_remove_errors(counts):
    assert select_weights(lambda *_: counts) == (DEFAULT_LM_SCALE, DEFAULT_WORD_PENALTY)


def test_the_scale_does_not_rise_by_deleting_words():
    def count_errors(lm_scale, _):
        deleted_count = max(round(lm_scale) - 12, 0)
        return Counts(substitutions=200 - 3 * deleted_count, deletions=2 * deleted_count)

    assert select_weights(count_errors) == (DEFAULT_LM_SCALE, DEFAULT_WORD_PENALTY)
