"""Operations on word lattices, against the enumeration of their paths."""

import math

import numpy as np
import pytest

from htkav.errors import HtkavError
from htkav.formats.lattice import Arc, Lattice, Node
from htkav.language.kneser_ney import estimate_kneser_ney
from htkav.language.lattices.expansion import LatticeExpander
from htkav.language.lattices.merging import merge_paths
from htkav.language.lattices.scoring import find_best_paths, find_best_sentences, prune_lattice

pytestmark = pytest.mark.parametrize("seed", range(5))


def create_random_lattice(seed):
    """Return a lattice with null nodes, whose node indices are not in topological order."""
    rng = np.random.default_rng(seed)
    words = [None, *rng.choice(["a", "b", "c", None], 8), "</s>"]
    pairs = [(i, j) for j in range(10) for i in range(j) if j == i + 1 or rng.random() < 0.3]
    indices = rng.permutation(10).tolist()
    return Lattice(
        [Node(words[indices.index(index)]) for index in range(10)],
        [Arc(indices[i], indices[j], *(-rng.exponential(2, 3)).tolist()) for i, j in pairs],
    )


def enumerate_paths(lattice):
    """Return the words and the arcs of each path."""
    first, last = lattice.find_terminals()
    paths = []
    stack = [(first, [])]
    while stack:
        node, arcs = stack.pop()
        if node == last:
            paths.append(([w for arc in arcs if (w := lattice.nodes[arc.end].word)], arcs))
        stack += [(arc.end, [*arcs, arc]) for arc in lattice.arcs if arc.start == node]
    return paths


def score_path(path, lm_scale, penalty):
    words, arcs = path
    scores = (arc.acoustic + lm_scale * (arc.language + arc.pronunciation) for arc in arcs)
    return sum(scores) + penalty * len(words)


def test_best_paths_for_many_scales(seed):
    lattice = create_random_lattice(seed)
    paths = enumerate_paths(lattice)
    pairs = [(scale, penalty) for scale in (0, 1, 5) for penalty in (-5, 0, 30)]
    expected = [max(paths, key=lambda path: score_path(path, *pair))[0] for pair in pairs]
    assert find_best_paths(lattice, pairs) == expected


def test_best_sentences_are_distinct_and_ordered(seed):
    lattice = create_random_lattice(seed)
    paths = sorted(enumerate_paths(lattice), key=lambda path: -score_path(path, 2, 1))
    expected = list(map(list, dict.fromkeys(tuple(words) for words, _ in paths)))
    assert find_best_sentences(lattice, (2, 1), 1000) == expected


def test_pruning_keeps_the_arcs_of_paths_within_the_beam(seed):
    lattice = create_random_lattice(seed)
    paths = enumerate_paths(lattice)
    threshold = max(score_path(path, 1, 4) for path in paths) - 6
    expected = {arc[2:] for path in paths if score_path(path, 1, 4) > threshold for arc in path[1]}
    assert {arc[2:] for arc in prune_lattice(lattice, (1, 4), 6).arcs} == expected
    assert len(prune_lattice(lattice, (1, 4), math.inf, 1).arcs) < len(lattice.arcs)


@pytest.mark.parametrize("backward", [False, True])
def test_merging_leaves_each_sentence_once_with_its_best_score(seed, backward):
    lattice = create_random_lattice(seed)
    expected = {}
    for words, arcs in enumerate_paths(lattice):
        score = sum(arc.language for arc in arcs)
        expected[tuple(words)] = max(expected.get(tuple(words), -math.inf), score)
    paths = enumerate_paths(merge_paths(lattice, backward=backward))
    assert len(paths) == len(expected)
    actual = {tuple(words): sum(arc.language for arc in arcs) for words, arcs in paths}
    assert actual == pytest.approx(expected, abs=1e-3)


def test_expansion_replaces_only_the_language_model_scores(seed):
    lattice = create_random_lattice(seed)
    model = estimate_kneser_ney(["abcab", "cab", "bbca"], order=3)
    paths = enumerate_paths(LatticeExpander(model, "<s>", {}).expand_lattice(lattice))
    assert sorted((words, [arc[3:] for arc in arcs]) for words, arcs in paths) == sorted(
        (words, [arc[3:] for arc in arcs]) for words, arcs in enumerate_paths(lattice)
    )
    for words, arcs in paths:
        history = np.array([0])
        scores = []
        for word in ("<s>", *words):
            score, history = model.score_words(history, np.array([model.words.index(word)]))
            scores.append(score[0])
        assert sum(arc.language for arc in arcs) == pytest.approx(sum(scores[1:]))


def test_a_cycle_is_refused(seed):
    nodes, arcs = create_random_lattice(seed)
    inner = next(arc for arc in arcs if nodes[arc.start].word and nodes[arc.end].word != "</s>")
    with pytest.raises(HtkavError, match="has a cycle"):
        find_best_paths(Lattice(nodes, [*arcs, Arc(inner.end, inner.start)]), [(1, 0)])
