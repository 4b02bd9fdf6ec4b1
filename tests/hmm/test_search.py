import itertools

import numpy as np
import pytest
from support import create_random_models, enumerate_paths

from htkav.formats.dictionary import Pronunciation
from htkav.formats.grammar import parse_grammar
from htkav.formats.lattice import create_linear_lattice
from htkav.hmm.decoding.contexts import ContextExpander, ExpansionConfig
from htkav.hmm.decoding.expand import Scales, expand_network
from htkav.hmm.decoding.network import Detail, Network
from htkav.hmm.decoding.pieces import PieceFactory
from htkav.hmm.decoding.search import search_network
from htkav.hmm.packed import PackedModels
from htkav.language.networks import build_word_loop


def build_network(models, lattice, pronunciations, scales=None, **expansion):
    dictionary = {
        word: [Pronunciation(tuple(phones.split()))] for word, phones in pronunciations.items()
    }
    contexts = ContextExpander(models.logical, dictionary, ExpansionConfig(**expansion))
    graph = expand_network(lattice, dictionary, PieceFactory(contexts), scales or Scales())
    return Network(PackedModels(models), graph, Detail.STATES)


@pytest.mark.parametrize("seed", range(6))
def test_best_path_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    models = create_random_models(rng, {"a": 2, "b": 1, "t": 1}, tees="t")
    pronunciations = {"A": "a t", "B": "b"}
    frames = rng.normal(size=(3, 2)).astype(np.float32)
    scores = {}
    for words in (w for n in (1, 2, 3) for w in itertools.product("AB", repeat=n)):
        chain = [models.logical[name] for word in words for name in pronunciations[word].split()]
        max_probability = max(probability for probability, _ in enumerate_paths(chain, frames))
        scores[words] = np.log(max_probability) + len(words) * (2 * np.log(0.5) + 0.7)
    network = build_network(models, build_word_loop(["A", "B"]), pronunciations, Scales(2, 1, 0.7))
    paths = search_network(network, frames, tokens=8).find_best_paths()
    expected = sorted(scores, key=scores.get, reverse=True)
    assert tuple(span.word.word for span in paths[0].words) == expected[0]
    assert paths[0].score == pytest.approx(scores[expected[0]], abs=1e-4)
    assert sum(span.score for span in paths[0].words) == pytest.approx(paths[0].score)


@pytest.mark.parametrize("seed", range(6))
def test_n_best_list_matches_brute_force(seed):
    """The search keeps one path for each previous word, which is exact for two-word sentences."""
    rng = np.random.default_rng(seed)
    models = create_random_models(rng, {"a": 2, "b": 1, "c": 2})
    frames = rng.normal(size=(5, 2)).astype(np.float32)
    scores = {}
    for words in itertools.product("abc", repeat=2):
        chain = [models.logical[word] for word in words]
        scores[words] = np.log(
            max(probability for probability, _ in enumerate_paths(chain, frames))
        )
    grammar = parse_grammar("( (a | b | c) (a | b | c) )")
    network = build_network(models, grammar, {word: word for word in "abc"})
    paths = search_network(network, frames, tokens=8).find_best_paths(len(scores))
    expected = sorted(scores, key=scores.get, reverse=True)
    assert [tuple(span.word.word for span in path.words) for path in paths] == expected
    assert [path.score for path in paths] == pytest.approx([scores[w] for w in expected], abs=1e-4)


@pytest.mark.parametrize(
    ("cross_word", "expected"), [(False, "a+b a-b sp b+a b-a"), (True, "a+b a-b+b sp b-b+a b-a")]
)
def test_word_internal_and_cross_word_context_expansion(cross_word, expected):
    names = ["a+b", "a-b", "b+a", "b-a", "a-b+b", "b-b+a", "sp"]
    models = create_random_models(np.random.default_rng(0), dict.fromkeys(names, 1), tees=["sp"])
    network = build_network(
        models,
        create_linear_lattice(["X", "Y"]),
        {"X": "a b sp", "Y": "b a"},
        force=True,
        cross_word=cross_word,
    )
    (path,) = search_network(network, np.zeros((6, 2), np.float32)).find_best_paths()
    assert [model.hmm.name for span in path.words for model in span.models] == expected.split()


def test_search_returns_none_for_too_few_frames():
    models = create_random_models(np.random.default_rng(0), {"a": 1})
    network = build_network(models, create_linear_lattice(["A"] * 3), {"A": "a"})
    assert search_network(network, np.zeros((2, 2), "f4")) is None
