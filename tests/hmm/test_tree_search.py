"""The prefix-tree decoder, against HVite's search of the equivalent word network."""

from itertools import product

import numpy as np
import pytest
from support import create_random_models

from htkav.formats.dictionary import Pronunciation
from htkav.formats.lattice import Arc, Lattice, Node, create_linear_lattice
from htkav.formats.models import Array
from htkav.formats.ngrams.model import ROOT
from htkav.hmm.decoding.contexts import ContextExpander, ExpansionConfig
from htkav.hmm.decoding.expand import Scales, expand_network
from htkav.hmm.decoding.network import Network
from htkav.hmm.decoding.pieces import PieceFactory
from htkav.hmm.decoding.search import search_network
from htkav.hmm.decoding.tree.compiling import compile_ngram_graph
from htkav.hmm.decoding.tree.phones import PhoneModels
from htkav.hmm.decoding.tree.search import TreeNetwork, TreePruning
from htkav.hmm.packed import PackedModels
from htkav.language.kneser_ney import estimate_kneser_ney
from htkav.language.lattices.scoring import (
    compute_arc_scores,
    find_best_arcs,
    find_best_paths,
    find_best_sentences,
)

BOUNDARIES = "<s>", "</s>"
SCALES = Scales(2.0, 1.5, 2.0)
LATTICE_SCALES = SCALES.language, SCALES.word_penalty, 1.0, SCALES.pronunciation
CONTEXT_NAMES = {
    "monophones": list("abc"),
    "word-internal": [
        *"abc",
        *map("{}+{}".format, *zip(*product("abc", repeat=2), strict=True), strict=True),
        *map("{}-{}".format, *zip(*product("abc", repeat=2), strict=True), strict=True),
        *map("{}-{}+{}".format, *zip(*product("abc", repeat=3), strict=True), strict=True),
    ],
    "cross-word": [
        f"{left}-{phone}+{right}"
        for left, phone, right in product([*"abc", "sil"], "abc", [*"abc", "sil"])
    ],
}


class Task:
    """Random models, a dictionary with pause variants, and a language model of `order`."""

    def __init__(self, seed, contexts="cross-word", order=3, widths=(2,)):
        self.rng = rng = np.random.default_rng(seed)
        names = CONTEXT_NAMES[contexts]
        sizes = {f"m{index}": int(rng.integers(1, 4)) for index in range(8)}
        self.models = create_random_models(
            rng, {**sizes, "sil": 2, "sp": 1}, widths, tees=["sp"], ergodic=seed % 4 == 3
        )
        physical = self.models.logical
        for name in list(sizes)[::2]:  # These get the left-to-right topology of the fast path.
            matrix = np.tril(np.triu(physical[name].transitions.values), 1)
            matrix[:-1] /= matrix[:-1].sum(axis=1, keepdims=True)
            physical[name].transitions = Array(matrix)
        for _, gaussian in self.models.gaussians():
            gaussian.mean.values *= 3
        for state in self.models.get_states():
            state.weights = Array(rng.uniform(0.3, 1, len(widths)))
        self.models.logical = {name: physical[name] for name in ("sil", "sp")} | {
            name: physical[f"m{index % len(sizes)}"]
            for name, index in zip(names, rng.permutation(len(names)), strict=True)
        }
        self.packed = PackedModels(self.models)
        self.words = list("ABCD")
        self.dictionary = {word: self.create_entries() for word in self.words}
        self.dictionary |= {word: [Pronunciation(("sil",))] for word in BOUNDARIES}
        sentences = [rng.choice(self.words[:3], rng.integers(1, 5)).tolist() for _ in range(12)]
        self.lm = estimate_kneser_ney(sentences, self.words, order=order)
        self.config = ExpansionConfig(force=True, cross_word=contexts == "cross-word")
        hmm_list = {name: hmm.name for name, hmm in self.models.logical.items()}
        phone_models = PhoneModels(hmm_list, self.dictionary, self.config)
        self.compiled = compile_ngram_graph(self.dictionary, self.lm, BOUNDARIES, phone_models)
        self.network = TreeNetwork(*self.compiled, self.packed, SCALES)

    def create_entries(self):
        rng = self.rng
        spellings = {tuple(rng.choice(list("abc"), rng.integers(1, 5)).tolist()) for _ in range(2)}
        return [
            Pronunciation(phones + ending, None, rng.uniform(0.1, 1))
            for phones in sorted(spellings)
            for ending in ((), ("sp",), ("sil",))
        ]

    def create_frames(self, word_count):
        """Return noisy means of the states of a random sentence."""
        contexts = ContextExpander(self.models.logical, self.dictionary, self.config)
        words = self.rng.choice(self.words, word_count).tolist()
        spellings = [("sil",), *(self.dictionary[word][0].phones for word in words), ("sil",)]
        means = []
        for index, phones in enumerate(spellings):
            outer = spellings[index - 1][-1], spellings[(index + 1) % len(spellings)][0]
            for position in range(len(phones)):
                hmm = contexts.get_model(
                    "", phones, position, *(outer if contexts.cross_word else (None, None))
                )
                means += [
                    np.concatenate([mixture.components[0].mean.values for mixture in state.streams])
                    for state in hmm.states
                ]
        return self.rng.normal(means).astype(np.float32)

    def score_word(self, history, word):
        index = np.array([self.lm.words.index(word)])
        scores, histories = self.lm.score_words(np.array([history]), index)
        return scores[0], histories[0]

    def score_sentence(self, words):
        history = ROOT
        total = 0.0
        for position, word in enumerate(words):
            score, history = self.score_word(history, word)
            total += score if position else 0.0
        return total

    def build_word_network(self):
        """Return a node for each word and history. A last word, in lower case, has no pause."""
        nodes = [Node("<s>"), Node("</s>")]
        indices = {("<s>", self.score_word(ROOT, "<s>")[1]): 0}
        arcs = []
        for key in (queue := list(indices)):
            for word in self.words:
                score, history = self.score_word(key[1], word)
                if (word, history) not in indices:
                    indices[word, history] = len(nodes)
                    nodes += [Node(word), Node(word.lower())]
                    arcs.append(Arc(len(nodes) - 1, 1, self.score_word(history, "</s>")[0]))
                    queue.append((word, history))
                target = indices[word, history]
                arcs += [Arc(indices[key], target, score), Arc(indices[key], target + 1, score)]
        return Lattice(nodes, arcs)

    def run_hvite(self, lattice, frames):
        last_words = {word.lower(): self.dictionary[word][::3] for word in self.words}
        dictionary = self.dictionary | last_words
        contexts = ContextExpander(self.models.logical, dictionary, self.config)
        graph = expand_network(lattice, dictionary, PieceFactory(contexts), SCALES)
        return search_network(Network(self.packed, graph), frames).find_best_paths()[0]


def describe_path(path):
    """Return each word with its end and its weight, which identifies the pronunciation."""
    return [(span.word.word.upper(), span.end, round(span.word.weight, 3)) for span in path.words]


@pytest.mark.parametrize("contexts", CONTEXT_NAMES)
@pytest.mark.parametrize("seed", range(4))
def test_best_path_matches_hvite(contexts, seed):
    task = Task(seed, contexts, order=1 + seed, widths=(2, 1) if seed % 2 else (2,))
    frames = task.create_frames(9)
    expected = task.run_hvite(task.build_word_network(), frames)
    path = task.network.search(frames, TreePruning()).find_best_path()
    assert len(path.words) > 4
    assert describe_path(path) == describe_path(expected)
    assert [span.score for span in path.words] == pytest.approx(
        [span.score for span in expected.words], abs=1e-3
    )


@pytest.mark.parametrize("seed", range(3))
def test_lattice_paths_have_the_scores_of_their_alignments(seed):
    task = Task(seed)
    frames = task.create_frames(4)
    result = task.network.search(frames, TreePruning(lattice_beam=15))
    lattice = result.build_lattice(0.01)
    path = result.find_best_path()
    scores = compute_arc_scores(lattice, [LATTICE_SCALES])
    (arcs,) = find_best_arcs(lattice, scores)
    assert scores[arcs, 0] == pytest.approx([span.score for span in path.words], abs=1e-3)
    assert [lattice.nodes[lattice.arcs[index].end] for index in arcs] == [
        (span.word.word, span.end * 0.01, span.word.variant) for span in path.words
    ]
    sentences = find_best_sentences(lattice, LATTICE_SCALES, 3)
    totals = [
        task.run_hvite(create_linear_lattice([*s[:-2], s[-2].lower(), s[-1]]), frames).score
        + SCALES.language * task.score_sentence(s)
        for s in sentences
    ]
    assert totals[0] == pytest.approx(path.score, abs=1e-3)
    assert totals[0] > max(totals[1:]) > min(totals) > totals[0] - 15


def test_rescored_lattice_matches_decoding_with_other_scales():
    task = Task(2)
    frames = task.create_frames(4)
    lattice = task.network.search(frames, TreePruning(lattice_beam=30)).build_lattice(0.01)
    pairs = [(1.5, 6.0), (2.0, 1.0), (4.0, -2.0)]
    expected = []
    for lm_scale, penalty in pairs:
        network = TreeNetwork(*task.compiled, task.packed, Scales(lm_scale, lm_scale, penalty))
        path = network.search(frames, TreePruning()).find_best_path()
        expected.append([span.word.word for span in path.words])
    assert find_best_paths(lattice, pairs) == expected
    assert expected[0] != expected[2]


def test_garbage_collection_keeps_the_best_path_of_a_long_utterance():
    task = Task(1, order=2)
    frames = task.create_frames(800)
    expected = task.run_hvite(task.build_word_network(), frames)
    for lattice_beam in (0, 3):
        path = task.network.search(frames, TreePruning(lattice_beam=lattice_beam)).find_best_path()
        assert path.score == pytest.approx(expected.score, abs=0.05)
        assert describe_path(path) == describe_path(expected)


@pytest.mark.parametrize(
    "limit",
    [
        {"beam": 25},
        {"node_beam": 8},
        {"word_beam": 8},
        {"boundary_beam": 8},
        {"max_models": 150},
        {"max_tokens": 2},
    ],
    ids=lambda limit: next(iter(limit)),
)
def test_each_limit_reduces_the_active_models(limit):
    task = Task(2)
    frames = task.create_frames(8)
    exact, pruned = (task.network.search(frames, TreePruning(**values)) for values in ({}, limit))
    assert pruned.mean_active_models < 0.9 * exact.mean_active_models
    assert describe_path(pruned.find_best_path()) == describe_path(exact.find_best_path())


def test_a_beam_that_loses_every_path_is_widened():
    task = Task(0)
    assert task.network.search(task.create_frames(6), TreePruning(beam=2)).find_best_path().words


def test_optional_silence_admits_fewer_frames():
    task = Task(0)
    frames = task.create_frames(1)[:2]
    assert task.network.search(frames, TreePruning()) is None
    network = TreeNetwork(*task.compiled, task.packed, SCALES, optional_silence=True)
    assert network.search(frames, TreePruning()).find_best_path().words[-1].end == 2
