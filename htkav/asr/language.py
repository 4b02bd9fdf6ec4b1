"""The word network or the n-gram language model that a model decodes with."""

import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from htkav.corpus.lexicon import PAUSES, SHORT_PAUSES, SILENCE
from htkav.corpus.vocabulary import Vocabulary
from htkav.errors import HtkavError, format_list
from htkav.formats.bigram import BackOffBigram, extract_bigram
from htkav.formats.grammar import read_grammar
from htkav.formats.lattice import Arc, Lattice, Node, read_lattice
from htkav.formats.ngrams.arpa import ArpaText, format_arpa, read_arpa, unescape_word
from htkav.formats.ngrams.model import NgramModel
from htkav.language.kneser_ney import END_WORD, START_WORD, estimate_kneser_ney
from htkav.language.networks import (
    build_back_off_network,
    build_word_loop,
    pad_network,
    remove_words,
)
from htkav.utils.choices import DEFAULT_LM_SCALE, DEFAULT_WORD_PENALTY
from htkav.utils.files import read_utf8_lines
from htkav.utils.text import normalise_word

_logger = logging.getLogger(__name__)

_SENTENCE_BOUNDARIES = (("<s>", "</s>"), ("!ENTER", "!EXIT"), ("SENT-START", "SENT-END"))
_MIN_LOG_PROBABILITY = -99.0
_MAX_LISTED_WORDS = 100
_MAX_NETWORK_BIGRAMS = 500_000
_UNKNOWN_WORDS = ("<unk>", "!!unk")


class DecodingGraph(NamedTuple):
    """A word network or an n-gram model, its scale and its word insertion penalty."""

    network: Lattice | ArpaText
    lm_scale: float = 1.0
    word_penalty: float = 0.0


def _create_weighted_graph(network: Lattice) -> DecodingGraph:
    return DecodingGraph(pad_network(network, SILENCE), DEFAULT_LM_SCALE, DEFAULT_WORD_PENALTY)


def read_grammar_graph(path: Path, pauses: Collection[str] = PAUSES) -> DecodingGraph:
    """Read an HParse grammar or an SLF network, and allow silence around what it accepts."""
    is_slf = any(re.match(r"\s*(N|NODES)\s*=\s*\d", line) for line in read_utf8_lines(path))
    nodes, arcs = read_lattice(path) if is_slf else read_grammar(path)
    pause_nodes = {word: Node(None if word in SHORT_PAUSES else SILENCE) for word in pauses}
    words = [node.word and normalise_word(node.word, path) for node in nodes]
    network = Lattice([pause_nodes.get(word or "", Node(word)) for word in words], arcs)
    if any(arc.language for arc in arcs):
        return _create_weighted_graph(network)
    return DecodingGraph(pad_network(network, SILENCE))


def restrict_graph(graph: DecodingGraph, vocabulary: Vocabulary, origin: object) -> DecodingGraph:
    """Remove the paths through unknown words, and list those. It is an error if none is left."""
    if isinstance(graph.network, ArpaText):  # The decoder skips the words without pronunciations.
        return graph
    unknown = [w for w in graph.network.get_words() if w != SILENCE and w not in vocabulary.words]
    if not unknown:
        return graph
    reasons = vocabulary.describe_unknown(unknown)
    network = remove_words(graph.network, set(unknown))
    if not network or not set(network.get_words()) - {SILENCE}:
        raise HtkavError(f"{origin}: every sentence has an unknown word: {reasons}")
    _logger.warning("%s: sentences with these words cannot be recognised: %s", origin, reasons)
    return graph._replace(network=network)


def build_loop_graph(words: Sequence[str]) -> DecodingGraph:
    """Return the graph in which any word may follow any other."""
    return _create_weighted_graph(build_word_loop(words))


def _create_ngram_graph(model: NgramModel) -> DecodingGraph:
    return DecodingGraph(format_arpa(model), DEFAULT_LM_SCALE, DEFAULT_WORD_PENALTY)


def build_bigram_network(model: NgramModel) -> Lattice:
    """Return the network of the bigrams of `model` or, if they are too many, of its unigrams."""
    bigram = extract_bigram(model)
    if len(bigram.pairs) > _MAX_NETWORK_BIGRAMS:
        bigram = BackOffBigram(bigram.unigrams, {}, {})
    nodes, arcs = build_back_off_network(bigram, START_WORD, END_WORD)
    nodes = [Node() if node.word in (START_WORD, END_WORD) else node for node in nodes]
    arcs = [arc._replace(language=max(arc.language, _MIN_LOG_PROBABILITY)) for arc in arcs]
    return pad_network(Lattice(nodes, arcs), SILENCE)


def read_arpa_graph(path: Path, vocabulary: Vocabulary) -> DecodingGraph:
    """Read an ARPA file of any order, keeping those of its words that can be recognised."""
    model = read_arpa(path, utf8=True, raw=True)
    # HTK's tools escape some words. KenLM and SRILM do not.
    words = [word if word in vocabulary.words else unescape_word(word) for word in model.words]
    words = [normalise_word(word, path) for word in words]
    boundaries = next((pair for pair in _SENTENCE_BOUNDARIES if set(pair) <= set(words)), None)
    if not boundaries:
        raise HtkavError(f"{path}: lacks the sentence boundaries <s> and </s>")
    names = {word: word for word in words if word in vocabulary.words and word not in PAUSES}
    unknown = [word for word in words if word not in names and word not in boundaries]
    if not names:
        raise HtkavError(f"{path}: there is no model for any of its words: {format_list(unknown)}")
    if unknown := [w for w in unknown if w.lower() not in _UNKNOWN_WORDS and w not in PAUSES]:
        reasons = vocabulary.describe_unknown(unknown[:_MAX_LISTED_WORDS])
        more = ", and more" if unknown[_MAX_LISTED_WORDS:] else ""
        _logger.warning(
            "%s: %d of its words cannot be recognised: %s%s", path, len(unknown), reasons, more
        )
    names |= zip(boundaries, (START_WORD, END_WORD), strict=True)
    return _create_ngram_graph(model.rename_words(list(map(names.get, words))))


def estimate_graph(
    sentences: Sequence[Sequence[str]], vocabulary: Collection[str], *, order: int | None = None
) -> DecodingGraph:
    """Return the Kneser-Ney model of `sentences`, over all words of `vocabulary`.

    If `order` is None, it is a trigram or, if each sentence is one word, a choice of their words.
    """
    if order or any(len(sentence) > 1 for sentence in sentences):
        words = [word for word in vocabulary if word not in PAUSES]
        return _create_ngram_graph(estimate_kneser_ney(sentences, words, order=order or 3))
    words = sorted({word for sentence in sentences for word in sentence})
    arcs = [arc for index in range(2, len(words) + 2) for arc in (Arc(0, index), Arc(index, 1))]
    return DecodingGraph(pad_network(Lattice([Node(), Node(), *map(Node, words)], arcs), SILENCE))
