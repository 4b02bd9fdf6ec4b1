"""Compiling a dictionary and a language model for the decoder, and storing the result."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from htkav.errors import HtkavError, format_list, prefix_errors
from htkav.formats.arrays import open_arrays, write_arrays
from htkav.formats.dictionary import Dictionary, read_dictionary
from htkav.formats.lattice import Lattice
from htkav.formats.ngrams.arpa import read_arpa
from htkav.formats.ngrams.model import NgramModel
from htkav.hmm.decoding.contexts import ExpansionConfig
from htkav.hmm.decoding.tree.automaton import (
    LanguageAutomaton,
    WordArcs,
    build_automaton,
    compile_ngram_model,
)
from htkav.hmm.decoding.tree.graph import TreeGraph, build_tree_graph
from htkav.hmm.decoding.tree.lexicon import Lexicon
from htkav.hmm.decoding.tree.phones import PhoneModels
from htkav.utils.files import PathLike, resolve_path
from htkav.utils.fingerprints import compute_crc, compute_fingerprint

_LAYOUT_VERSION = 4  # Part of a stored graph's fingerprint. Increase it when the arrays change.


class GraphSources(NamedTuple):
    """What a graph is compiled from, beside its language model.

    Attributes:
        dictionary_path: The dictionary.
        hmm_list: The physical name of each logical model.
        boundaries: The words that start and end a sentence.
        expansion: HNet's settings.
        raw_words: Whether the words of the ARPA file have none of HTK's escapes.
    """

    dictionary_path: PathLike
    hmm_list: Mapping[str, str]
    boundaries: tuple[str, str]
    expansion: ExpansionConfig
    raw_words: bool = False


class CompiledGraph(NamedTuple):
    """A prefix tree, and a language model over its labels."""

    graph: TreeGraph
    language: LanguageAutomaton


def compile_ngram_graph(
    dictionary: Dictionary, model: NgramModel, boundaries: tuple[str, str], models: PhoneModels
) -> CompiledGraph:
    """Compile the words that both `dictionary` and `model` have, between the two `boundaries`."""
    if len(set(model.words)) < len(model.words):  # Two spellings with escapes are one word.
        model = model.rename_words(model.words)
    words = [word for word in model.words if word in dictionary]
    graph = build_tree_graph(dictionary, words, boundaries, models)
    return CompiledGraph(graph, compile_ngram_model(graph.lexicon, model))


def compile_lattice_graph(
    dictionary: Dictionary, lattice: Lattice, boundaries: tuple[str, str], models: PhoneModels
) -> CompiledGraph:
    """Compile a deterministic `lattice` from `merge_paths`, whose nodes become the histories.

    Null nodes at its ends stand for the `boundaries`, unless it has those.
    """
    start_word, end_word = boundaries
    if missing := [word for word in lattice.get_words() if word not in dictionary]:
        raise HtkavError(f"has words that are not in the dictionary: {format_list(missing)}", 8251)
    first, _ = lattice.find_terminals()
    node_words = [node.word or end_word for node in lattice.nodes]
    start_nodes = (arc.end for arc in lattice.arcs if node_words[arc.end] == start_word)
    words = list(dict.fromkeys([*node_words, end_word]))
    indices = {word: index for index, word in enumerate(words)}
    graph = build_tree_graph(dictionary, words, boundaries, models)
    arcs = WordArcs(
        np.array([arc.start for arc in lattice.arcs]),
        np.array([indices[node_words[arc.end]] for arc in lattice.arcs]),
        np.array([arc.language for arc in lattice.arcs]),
        np.array([arc.end for arc in lattice.arcs]),
    )
    start_history = next(start_nodes, first)
    return CompiledGraph(
        graph, build_automaton(graph.lexicon, words, arcs, len(node_words), start_history)
    )


def _write_graph(path: PathLike, compiled: CompiledGraph, fingerprint: str) -> None:
    graph, language = compiled
    arrays = {**graph._asdict(), **graph.lexicon._asdict(), **language._asdict()}
    del arrays["lexicon"]
    write_arrays(path, {**arrays, "fingerprint": fingerprint})


def _read_graph(path: PathLike, fingerprint: str) -> CompiledGraph | None:
    """Return None if the file is missing or damaged, or has another `fingerprint`."""
    with contextlib.suppress(HtkavError), open_arrays(resolve_path(path), "a graph") as arrays:
        if arrays["fingerprint"] == fingerprint:
            lexicon = Lexicon(*(arrays[name] for name in Lexicon._fields))
            graph = TreeGraph(lexicon, *(arrays[name] for name in TreeGraph._fields[1:]))
            language = LanguageAutomaton(*(arrays[name] for name in LanguageAutomaton._fields))
            return CompiledGraph(graph, language)
    return None


def load_ngram_graph(
    sources: GraphSources, lm_path: PathLike, *, cache_path: PathLike = ""
) -> CompiledGraph:
    """Compile the ARPA file `lm_path` with `sources`.

    If `cache_path` holds the graph of the same input, it is read. Otherwise it is written.
    """
    fingerprint = ""
    paths = [Path(resolve_path(path)) for path in (sources.dictionary_path, lm_path)]
    if cache_path and all(path.is_file() for path in paths):
        checksums = [(path.stat().st_size, compute_crc(path)) for path in paths]
        fingerprint = compute_fingerprint(_LAYOUT_VERSION, checksums, sources[1:])
        if compiled := _read_graph(cache_path, fingerprint):
            return compiled
    dictionary = read_dictionary(sources.dictionary_path)
    model = read_arpa(lm_path, raw=sources.raw_words)
    for word in sources.boundaries:
        if word not in model.words:
            raise HtkavError(f'{lm_path}: lacks the sentence boundary "{word}"', 8150)
    models = PhoneModels(sources.hmm_list, dictionary, sources.expansion)
    with prefix_errors(sources.dictionary_path):
        compiled = compile_ngram_graph(dictionary, model, sources.boundaries, models)
    if fingerprint:
        _write_graph(cache_path, compiled, fingerprint)
    return compiled
