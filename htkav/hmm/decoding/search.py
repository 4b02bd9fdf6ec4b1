"""Viterbi search, with traceback to paths and lattices."""

import heapq
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from htkav.formats.lattice import Arc, Lattice, Node
from htkav.formats.models import Hmm
from htkav.formats.parameters import Features
from htkav.hmm import kernels
from htkav.hmm.decoding.expand import END, Scales, WordEnd
from htkav.hmm.decoding.network import Detail, Network
from htkav.hmm.packed import PackedModels

_tokens = kernels.load_kernel("tokens")


class StateSpan(NamedTuple):
    """Frames `start:end` in a state (numbered from 2). `score` includes the outgoing transition."""

    number: int
    start: int
    end: int
    score: float


class ModelSpan(NamedTuple):
    """Frames `start:end` in a model, and their acoustic score. A skipped tee has no frames."""

    hmm: Hmm
    start: int
    end: int
    score: float
    states: list[StateSpan]


class WordSpan(NamedTuple):
    """Frames `start:end` in a word. `score` is the total log score, including `language`."""

    word: WordEnd
    start: int
    end: int
    score: float
    language: float
    models: list[ModelSpan]


class SearchPath(NamedTuple):
    """A path through the network, and its total log score."""

    words: list[WordSpan]
    score: float


class _Record(NamedTuple):
    score: float
    node: int
    time: int
    previous: int
    next_alternative: int


_START_RECORD = _Record(0.0, 0, 0, -1, -1)


class SearchResult:
    """The traceback of a search. `activity` is the mean number of active states per frame."""

    def __init__(self, network: Network, records: Any, activity: float) -> None:
        self.network = network
        self.mean_active_states = activity
        self._records = [*map(_Record._make, records.tolist()), _START_RECORD]  # At index -1.
        graph = network.graph
        content_indices = graph.vertex_content[network.vertex[records["node"]]].tolist()
        self._vertices = [graph.contents[index] for index in content_indices] + [None]
        self._indices_in_vertex = network.index_in_vertex[records["node"]].tolist()
        self._final_index = len(records) - 1
        if self._records[self._final_index].node != END:  # A partial path ends at its last word.
            self._final_index = self._find_last_word_end(self._final_index)

    def _find_last_word_end(self, index: int) -> int:
        while index >= 0 and not isinstance(self._vertices[index], WordEnd):
            index = self._records[index].previous
        return index

    def _iterate_alternatives(self, index: int) -> Iterator[int]:
        while index >= 0:
            yield index
            index = self._records[index].next_alternative

    def _build_model_spans(self, record_indices: list[int]) -> list[ModelSpan]:
        spans = []
        entry_position = 0
        for position, index in enumerate(record_indices):
            hmm = self._vertices[index]
            if self._indices_in_vertex[index] == 0:
                entry_position = position
            elif isinstance(hmm, Hmm) and self._indices_in_vertex[index] > len(hmm.states):
                entry, *records = [
                    self._records[i] for i in record_indices[entry_position : position + 1]
                ]
                state_indices = record_indices[entry_position + 1 : position]
                states = [
                    StateSpan(
                        self._indices_in_vertex[i] + 1,
                        start.time,
                        end.time,
                        end.score - start.score,
                    )
                    for i, start, end in zip(state_indices, records, records[1:], strict=False)
                ]
                score = records[-1].score - entry.score
                spans.append(ModelSpan(hmm, entry.time, records[-1].time, score, states))
        return spans

    def _build_word_span(self, end_index: int) -> WordSpan:
        word = self._vertices[end_index]
        assert isinstance(word, WordEnd)
        end = self._records[end_index]
        internal_indices = []
        index = end.previous
        while index >= 0 and not isinstance(self._vertices[index], WordEnd):
            internal_indices.append(index)
            index = self._records[index].previous
        internal_indices.reverse()
        start = self._records[index]
        language = 0.0
        if internal_indices:
            language = self._records[internal_indices[0]].score - start.score
        has_models = self.network.detail >= Detail.MODELS
        models = self._build_model_spans(internal_indices) if has_models else []
        return WordSpan(word, start.time, end.time, end.score - start.score, language, models)

    def find_best_paths(self, max_count: int = 1) -> list[SearchPath]:
        """Return up to `max_count` paths with distinct words, best first, by backward A* search."""
        records = self._records
        paths: list[SearchPath] = []
        # Entries: score below the best path, current record, and the suffix's records and words.
        heap: list[tuple[float, int, tuple[int, ...], tuple[str, ...]]]
        heap = [(0, self._final_index, (), ())]
        visited = set()
        while heap and len(paths) < max_count:
            loss, index, word_ends, words = heapq.heappop(heap)
            if (index, words) in visited:
                continue
            visited.add((index, words))
            if index < 0:
                spans = [self._build_word_span(end_index) for end_index in word_ends]
                paths.append(SearchPath(spans, records[self._final_index].score - loss))
            for alternative in self._iterate_alternatives(index):
                word = self._vertices[alternative]
                extra_loss = records[index].score - records[alternative].score
                suffix = (word_ends, words)
                if isinstance(word, WordEnd):
                    suffix = ((alternative, *word_ends), (word.word, *words))
                previous = self._find_last_word_end(records[alternative].previous)
                heapq.heappush(heap, (loss + extra_loss, previous, *suffix))
        return paths

    def build_lattice(
        self,
        scales: Scales,
        frame_period: float,
        format_alignment: Callable[[WordSpan], str] = lambda _: "",
    ) -> Lattice:
        """Build the lattice of all word hypotheses that survived pruning.

        Args:
            scales: The scales that the network was expanded with. Arcs get unscaled scores.
            frame_period: Frame period in seconds.
            format_alignment: Returns the within-word alignment field of a word's arc.

        Returns:
            A lattice with one node per word end, and times in seconds.
        """
        records = self._records
        language_scale = scales.language or 1.0
        reachable = {-1}
        stack = [self._final_index]
        while stack:
            if (index := stack.pop()) not in reachable:
                reachable.add(index)
                stack += [
                    self._find_last_word_end(records[alternative].previous)
                    for alternative in self._iterate_alternatives(index)
                ]
        node_indices = {index: node for node, index in enumerate(sorted(reachable))}
        nodes = []
        arcs = []
        for index, node in node_indices.items():
            word = self._vertices[index]
            time = records[index].time * frame_period
            if isinstance(word, WordEnd):
                nodes.append(Node(word.word, time, word.variant))
            else:
                nodes.append(Node(None, time))
            for alternative in self._iterate_alternatives(index):
                previous = self._find_last_word_end(records[alternative].previous)
                language = records[alternative].score - records[previous].score
                word_fields = (0.0, 0.0, "")
                if word:
                    span = self._build_word_span(alternative)
                    language = span.language
                    acoustic = span.score - language - scales.word_penalty - span.word.weight
                    pronunciation = math.log(span.word.pronunciation.probability)
                    word_fields = (acoustic, pronunciation, format_alignment(span))
                source = node_indices[previous]
                arcs.append(Arc(source, node, language / language_scale, *word_fields))
        return Lattice(nodes, arcs)


class Pruning(NamedTuple):
    """Pruning limits, applied at each frame."""

    beam: float = math.inf  # Maximum log score below the best state.
    word_beam: float = math.inf  # Maximum log score below the best word end.
    max_models: int = 0  # Maximum number of active models, or 0 for no limit.


NO_PRUNING = Pruning()


def search_network(
    network: Network,
    frames: Features,
    *,
    pruning: Pruning = NO_PRUNING,
    tokens: int = 1,
    partial: bool = False,
    adapted: PackedModels | None = None,
) -> SearchResult | None:
    """Run a Viterbi search by token passing.

    Args:
        network: The recognition network.
        frames: Feature matrix of shape (frame_count, dimension).
        pruning: Pruning limits.
        tokens: Number of tokens per state. N-best lists and lattices need more than one.
        partial: If no path reaches the end node, use the complete words of the best partial path.
        adapted: An adapted copy of `network.packed` to score with.

    Returns:
        The traceback, or None if there is no path.
    """
    kernel = _tokens.Search(network, (adapted or network.packed).create_scorer(frames), tokens)
    records, activity = kernel.run(len(frames), *pruning, partial)
    return None if records is None else SearchResult(network, records, activity)
