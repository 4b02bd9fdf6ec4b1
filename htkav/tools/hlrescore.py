"""HLRescore: pruning, merging and rescoring word lattices, and finding their best paths."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial

from htkav.errors import HtkavError, format_list, prefix_errors
from htkav.formats.dictionary import Pronunciation, read_dictionary
from htkav.formats.labels import Label, Transcription
from htkav.formats.lattice import Arc, Lattice, Node
from htkav.formats.ngrams.arpa import read_arpa
from htkav.formats.parameters import UNITS_PER_SECOND
from htkav.hmm.decoding.expand import WordEnd
from htkav.hmm.decoding.search import SearchPath, WordSpan
from htkav.language.lattices.expansion import LatticeExpander
from htkav.language.lattices.merging import merge_paths
from htkav.language.lattices.scoring import (
    LatticeScales,
    compute_arc_scores,
    compute_depths,
    find_best_arcs,
    prune_lattice,
)
from htkav.tools.common.filters import read_filtered
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.label_files import LabelReader, LabelWriter
from htkav.tools.common.network_files import (
    LatticeWriter,
    get_filter,
    get_sentence_boundaries,
    read_network,
)
from htkav.tools.common.path_labels import LabelFormat
from htkav.tools.common.paths import derive_path
from htkav.tools.common.usage import Usage

USAGE = Usage(
    "HLRescore dictionary lattices...",
    4000,
    """
    -a f        Acoustic scale (1)
    -c          Print each lattice's statistics
    -d          Take the pronunciation probabilities from the dictionary
    -f          Write the best path's labels
    -i s        Write the labels to the MLF s
    -l s        Write the labels and the lattices to the directory s
    -m s        Merge the paths that have the same words, f(orward) or b(ackward)
    -n s        Replace the language model scores by those of the ARPA file s
    -o s        Label format: N(ormalise), C(entre), X (no contexts); omit S(cores) T(imes)
    -p f        Word insertion log probability
    -q s        Lattice fields, among t v a l r (all); A puts words on arcs
    -r f        Pronunciation probability scale (1)
    -s f        Language model scale (1)
    -t f [f]    Prune the input to a beam width, and to a number of arcs per second
    -u f [f]    Prune the output likewise
    -w          Write the lattices, with the extension lat
    -y s        Extension of the output label files (rec)
    """,
    standard_flags="GILPX",
    unsupported="""
    -wn s       word-pair grammars
    """,
)

_FRAME_PERIOD = 100_000  # A lattice states none, so -o N and -o C assume 10 ms.


def _get_duration(lattice: Lattice) -> float:
    times = [node.time or 0.0 for node in lattice.nodes]
    return max(times) - min(times)


def _format_statistics(lattice: Lattice) -> str:
    first, last = lattice.find_terminals()
    depths = compute_depths(lattice)
    path_counts = [float(node == first) for node in range(len(depths))]
    for arc in sorted(lattice.arcs, key=lambda arc: depths[arc.start]):
        path_counts[arc.end] += path_counts[arc.start]
    duration = _get_duration(lattice)
    statistics = {
        "length[s]": f"{duration:.2f}",
        "ArcsPerSec": f"{len(lattice.arcs) / duration if duration else math.inf:.2f}",
        "nodes": len(lattice.nodes),
        "arcs:": len(lattice.arcs),
        "max_inDegree": max(Counter(arc.end for arc in lattice.arcs).values(), default=0),
        "max_outDegree": max(Counter(arc.start for arc in lattice.arcs).values(), default=0),
        "nWords": len({node.word for node in lattice.nodes}),
        "nPaths": f"{path_counts[last]:e}.0",
    }
    return "\n".join(f"{name:<15}{value}" for name, value in statistics.items())


class _Rescorer:
    def __init__(self, invocation: ToolInvocation) -> None:
        self._invocation = invocation
        self._dictionary = read_dictionary(invocation.arguments[0])
        self._label_reader = LabelReader(invocation) if invocation.has_option("I") else None
        self._boundaries = get_sentence_boundaries(invocation)
        self._scales = LatticeScales(
            invocation.get_float("s", 1),
            invocation.get_float("p"),
            invocation.get_float("a", 1),
            invocation.get_float("r", 1),
        )
        self._label_format = LabelFormat(
            show_models=False, show_states=False, flags=invocation.get_string("o"), word_penalty=0
        )
        self._lattice_writer = LatticeWriter(invocation, "tvaldmnr")
        self._expander = self._create_expander() if invocation.has_option("n") else None

    def _create_expander(self) -> LatticeExpander:
        config = self._invocation.config
        path = self._invocation.get_string("n")
        read_file = partial(read_arpa, raw=config.get_view("HLM").get_boolean("RAWMITFORMAT"))
        model = read_filtered(get_filter(self._invocation, "HLANGMODFILTER"), path, read_file)
        start_word, end_word = self._boundaries
        synonyms = {
            start_word: config.get_string("STARTLMWORD", start_word),
            end_word: config.get_string("ENDLMWORD", end_word),
        }
        with prefix_errors(path):
            return LatticeExpander(model, synonyms[start_word], synonyms)

    def _convert_labels(self, labels: list[Label]) -> Lattice:
        start_word, end_word = self._boundaries
        words = (label.name for label in labels if label.name not in self._boundaries)
        nodes = [Node(word, 0.0) for word in (None, start_word, *words, end_word, None)]
        return Lattice(nodes, [Arc(i, i + 1, 0.0, 0.0, 0.0) for i in range(len(nodes) - 1)])

    def _get_entry(self, node: Node) -> Pronunciation:
        entries = self._dictionary[node.word or ""]
        if not 0 < (variant := node.variant or 1) <= len(entries):
            raise HtkavError(
                f'the dictionary has no pronunciation {variant} of "{node.word}"', 8251
            )
        return entries[variant - 1]

    def _read_lattice(self, name: str) -> Lattice:
        invocation = self._invocation
        if self._label_reader:
            lattice = self._convert_labels(self._label_reader.find_transcription(name)[0])
        else:
            lattice = read_network(invocation, derive_path(name, *map(invocation.get_string, "LX")))
        nodes, arcs = lattice
        _, last = lattice.find_terminals()
        end_word = self._boundaries[1]
        is_unterminated = nodes[last].word is None and end_word not in lattice.get_words()
        if is_unterminated and invocation.config.get_boolean("FIXBADLATS"):
            nodes[last] = nodes[last]._replace(word=end_word)
        if missing := [word for word in lattice.get_words() if word not in self._dictionary]:
            reason = f"has words that {invocation.arguments[0]} lacks: {format_list(missing)}"
            raise HtkavError(reason, 8251)
        if invocation.has_option("d"):
            weights = [math.log(self._get_entry(n).probability) if n.word else 0.0 for n in nodes]
            arcs = [arc._replace(pronunciation=weights[arc.end]) for arc in arcs]
        return Lattice(nodes, arcs)

    def _prune(self, lattice: Lattice, flag: str) -> Lattice:
        if not self._invocation.has_option(flag):
            return lattice
        beam, arc_rate = [*map(float, self._invocation.get_values(flag)), 0.0][:2]
        max_arc_count = arc_rate * _get_duration(lattice) or math.inf
        return prune_lattice(lattice, self._scales, abs(beam), max_arc_count)

    def _find_best_labels(self, lattice: Lattice) -> list[Label]:
        scores = compute_arc_scores(lattice, [self._scales])
        spans = []
        for index in find_best_arcs(lattice, scores)[0]:
            start, end = (lattice.nodes[node] for node in lattice.arcs[index][:2])
            if end.word is not None:
                word = WordEnd(0, end.word, end.variant or 1, self._get_entry(end), 0.0)
                times = ((node.time or 0) * UNITS_PER_SECOND for node in (start, end))
                first, last = (round(time / _FRAME_PERIOD) for time in times)
                spans.append(WordSpan(word, first, last, float(scores[index, 0]), 0.0, []))
        return self._label_format.create_labels(SearchPath(spans, 0.0), _FRAME_PERIOD)

    def process_lattices(self) -> Iterator[tuple[str, Transcription]]:
        """Apply the options to each lattice, and yield its best labels if -f is set."""
        invocation = self._invocation
        for name in invocation.arguments[1:]:
            invocation.write_trace(f"File: {name}")
            with prefix_errors(name):
                lattice = self._prune(self._read_lattice(name), "t")
                if self._expander:
                    lattice = self._expander.expand_lattice(lattice)
                if invocation.has_option("f"):
                    yield name, [self._find_best_labels(lattice)]
                lattice = self._prune(lattice, "u")
                if direction := invocation.get_string("m"):
                    lattice = merge_paths(lattice, backward=direction == "b")
            if invocation.has_option("c"):
                invocation.write_stdout(_format_statistics(lattice))
            if invocation.has_option("w"):
                self._lattice_writer.write_lattice(name, "lat", lattice, invocation.get_string("n"))


def run_command(invocation: ToolInvocation) -> None:
    """Process each lattice or, with -I, each transcription."""
    if not any(map(invocation.has_option, "cfw")):
        raise invocation.usage.create_error("at least one of -c, -f and -w is required")
    if (direction := invocation.get_string("m", "b")) not in ("b", "f"):
        raise invocation.usage.create_error(f'-m requires f or b, but got "{direction}"')
    writer = LabelWriter(invocation, invocation.get_string("y", "rec"))
    writer.write_transcriptions(_Rescorer(invocation).process_lattices())
