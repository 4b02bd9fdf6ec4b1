"""A language model as a deterministic automaton with back-off, over the labels of a graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkav.formats.models import FloatArray
from htkav.formats.ngrams.model import ROOT, IndexArray, NgramModel
from htkav.hmm import kernels
from htkav.hmm.decoding.indexing import list_group_members
from htkav.hmm.decoding.tree.lexicon import Lexicon
from htkav.hmm.topology import IntArray

_kernel = kernels.load_kernel("tree_search")


class LanguageAutomaton(NamedTuple):
    """The arcs of each history are sorted by label.

    Attributes:
        histories: Each history's first arc, shorter history (or -1) and back-off weight. A last
            row ends the arcs.
        label: The pronunciation of each arc.
        weight: Its natural log probability.
        target: The history after it.
        start_history: The history after the start word.
    """

    histories: NDArray[Any]
    label: IntArray
    weight: NDArray[np.float32]
    target: IntArray
    start_history: int


class WordArcs(NamedTuple):
    """Arcs between histories: the source, an index into a list of words, a weight and a target."""

    source: IndexArray
    word: IndexArray
    weight: FloatArray
    target: IndexArray


def build_automaton(
    lexicon: Lexicon, words: Sequence[str], arcs: WordArcs, history_count: int, start_history: int
) -> LanguageAutomaton:
    """Replace each word arc by one arc per pronunciation. No history backs off.

    The end word keeps its history, so that all last words of a sentence reach a lattice.
    """
    indices = {word: index for index, word in enumerate(words)}
    label_words = np.array([indices[word] for word in lexicon.word[:-1].tolist()])
    rows, labels = list_group_members(label_words, arcs.word)
    order = np.argsort(arcs.source[rows] * len(label_words) + labels)
    rows = rows[order]
    histories = np.zeros(history_count + 1, _kernel.HISTORY_DTYPE)
    histories["first_arc"] = np.searchsorted(arcs.source[rows], np.arange(len(histories)))
    histories["shorter"] = -1
    targets = np.where(arcs.word == label_words[-1], arcs.source, arcs.target)
    return LanguageAutomaton(
        histories,
        labels[order].astype(np.intc),
        arcs.weight[rows].astype(np.float32),
        targets[rows].astype(np.intc),
        start_history,
    )


def compile_ngram_model(lexicon: Lexicon, model: NgramModel) -> LanguageAutomaton:
    """Return the automaton of `model`, which must have all words of `lexicon`."""
    is_history = model.next_history == np.arange(len(model.next_history))
    history_entries = np.flatnonzero(is_history)
    history_numbers = np.cumsum(is_history) - 1
    targets = history_numbers[model.next_history]
    arcs = WordArcs(
        history_numbers[model.context[1:]], model.word[1:], model.log_probability[1:], targets[1:]
    )
    start_entry = model.order_offsets[1] + model.words.index(lexicon.word[-1])
    automaton = build_automaton(
        lexicon, model.words, arcs, len(history_entries), int(targets[start_entry])
    )
    histories = automaton.histories[:-1]
    histories["shorter"] = history_numbers[model.get_shorter_histories(history_entries)]
    histories["shorter"][ROOT] = -1
    histories["back_off"] = model.back_off[history_entries]
    return automaton
