"""Beam search of a lexical prefix tree, composed with a language model as it runs.

An instance is a graph node with a language model history, and holds one token per HMM state. Token
scores are relative to the best of the previous frame, and include the instance's look-ahead score.
A path through a word enters two null nodes, each of which appends traceback records: one where the
word is identified, before its last phone, and one at its end. `htkav.hmm.decoding.tree.graph`
describes the arrays.
"""

import cython
import numpy as np
from cython.cimports.htkav.hmm.kernels.prefetch import prefetch
from cython.cimports.htkav.hmm.kernels.scores import Scorer, get_state_score
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.stdlib import free, qsort, realloc
from cython.cimports.libc.string import memcpy, memset

Node = cython.struct(
    first_arc=cython.int,
    last_arc=cython.int,
    first_state=cython.int,  # Index into `states`.
    state_count=cython.int,  # 0 for a null node.
    entry_density=cython.int,  # That of the first state of a left-to-right model, or else -1.
    skip_weight=cython.float,  # Of the tee transition.
)
Arc = cython.struct(
    target=cython.int,
    lookahead=cython.int,
    label=cython.int,
    pause=cython.int,
    entry_density=cython.int,  # That of the target, unless it is a tee model.
)
ModelState = cython.struct(
    density=cython.int,
    entry_weight=cython.float,  # Of the transition from the preceding state.
    loop_weight=cython.float,
    exit_weight=cython.float,
)
History = cython.struct(first_arc=cython.int, shorter=cython.int, back_off=cython.float)
Token = cython.struct(score=cython.float, record=cython.int)
Key = cython.struct(node=cython.int, history=cython.int, pause_class=cython.int)
Instance = cython.struct(
    key=Key,
    lookahead=cython.float,
    entry=Token,  # The token that enters in the next frame.
    best_score=cython.float,
    first_state=cython.int,
    state_count=cython.short,
    is_linear=cython.short,
)
# A token that leaves a node or enters a null node. `score` does not include `lookahead`.
Candidate = cython.struct(
    key=Key,
    score=cython.float,
    lookahead=cython.float,
    record=cython.int,
    label=cython.int,
    language=cython.float,
)
CandidateList = cython.struct(
    items=cython.pointer[Candidate], count=cython.int, capacity=cython.int
)
Record = cython.struct(
    score=cython.double,
    time=cython.int,
    previous=cython.int,
    winner=cython.int,  # The best record at the same null node, which is the one that continues.
    label=cython.int,  # A pronunciation or, at a word's end, -1 minus the kind of its pause.
    language=cython.float,
    slack=cython.float,  # The least loss against a path that is still active.
)
CacheEntry = cython.struct(history=cython.int, score=cython.float)

NODE_DTYPE = np.dtype(
    [
        *[(name, "i4") for name in ("first_arc", "last_arc", "first_state", "state_count")],
        ("entry_density", "i4"),
        ("skip_weight", "f4"),
    ]
)
STATE_DTYPE = np.dtype(
    [("density", "i4"), ("entry_weight", "f4"), ("loop_weight", "f4"), ("exit_weight", "f4")]
)
HISTORY_DTYPE = np.dtype([("first_arc", "i4"), ("shorter", "i4"), ("back_off", "f4")])
RECORD_DTYPE = np.dtype(
    [
        ("score", "f8"),
        *[(name, "i4") for name in ("time", "previous", "winner", "label")],
        ("language", "f4"),
        ("slack", "f4"),
    ]
)

START_NODE = cython.declare(cython.int, 0)
END_NODE = cython.declare(cython.int, 1)
SAME_LOOKAHEAD = cython.declare(cython.int, -2)
MAX_SCAN = cython.declare(cython.int, 24)  # Of the arcs in a look-ahead node that has parts.
MAX_UNCACHED_ARCS = cython.declare(cython.int, 4)
MIN_RECORD_CAPACITY = cython.declare(cython.int, 1 << 16)
MAX_INSTANCE_COUNT = cython.declare(cython.int, 1 << 24)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def _reallocate(pointer_address: cython.p_void, size: cython.size_t) -> cython.int:
    """Resize the block of the pointer at `pointer_address` to `size` bytes."""
    pointer: cython.p_void = cython.NULL
    memcpy(cython.address(pointer), pointer_address, cython.sizeof(pointer))
    pointer = realloc(pointer, size)
    if not pointer:
        with cython.gil:
            raise MemoryError
    memcpy(pointer_address, cython.address(pointer), cython.sizeof(pointer))
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def _append_candidate(
    candidates: cython.pointer[CandidateList], candidate: Candidate
) -> cython.int:
    if candidates.count == candidates.capacity:
        size: cython.size_t = (2 * candidates.capacity + 256) * cython.sizeof(Candidate)
        _reallocate(cython.address(candidates.items), size)
        candidates.capacity = 2 * candidates.capacity + 256
    candidates.items[candidates.count] = candidate
    candidates.count += 1
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compare_candidates(first: cython.p_const_void, second: cython.p_const_void) -> cython.int:
    """Order candidates by node, and then by descending score."""
    a = cython.cast(cython.pointer[Candidate], first)
    b = cython.cast(cython.pointer[Candidate], second)
    if a.key.node != b.key.node:
        return a.key.node - b.key.node
    return (a.score < b.score) - (a.score > b.score)


@cython.final
@cython.cclass
class TreeSearch:
    """The working memory for searches of one `TreeNetwork`, for one thread at a time."""

    nodes: Node[::1]
    arcs: cython.pointer[Arc]
    states: ModelState[::1]
    transition_row: cython.int[::1]
    first_transition: cython.int[::1]
    transition_step: cython.int[::1]
    transition_weight: cython.double[::1]
    lookahead_ranges: cython.int[:, ::1]
    histories: History[::1]
    lm_label: cython.int[::1]
    lm_weight: cython.float[::1]
    lm_target: cython.int[::1]
    label_weight: cython.float[::1]
    pause_class: cython.int[::1]
    pause_weights: cython.float[:, ::1]
    network: object
    language_scale: cython.float
    acoustic_scale: cython.float
    word_penalty: cython.float
    stride: cython.Py_ssize_t  # Number of tokens per instance.

    # Direct-mapped. Consecutive look-ahead nodes of a history have consecutive entries.
    cache: cython.pointer[CacheEntry]
    cache_mask: cython.uint
    root_lookahead: cython.float[::1]
    node_best: cython.float[::1]
    scratch_tokens: cython.pointer[Token]

    instances: cython.pointer[Instance]
    tokens: cython.pointer[Token]
    instance_count: cython.int
    instance_capacity: cython.int
    table: cython.p_int  # Open addressing: instance indices, or -1.
    table_bits: cython.int
    exits: CandidateList
    labels: CandidateList
    boundaries: CandidateList
    finals: CandidateList
    records: cython.pointer[Record]
    record_count: cython.int
    record_capacity: cython.int

    scorer: Scorer
    time: cython.int  # Number of frames consumed.
    frame_count: cython.int
    offset: cython.double  # The absolute score of a token whose score is 0.
    threshold: cython.float
    entry_threshold: cython.float  # Applies to a new token, with the next frame's output score.
    lattice_beam: cython.float

    def __init__(self, network):
        self.network = network
        graph = network.graph
        language = network.language
        topology = network.packed.topology
        arcs: cython.int[:, ::1] = network.arcs
        self.arcs = cython.cast(cython.pointer[Arc], cython.address(arcs[0, 0]))
        self.nodes = network.nodes
        self.states = network.states
        self.transition_row = topology.node_row
        self.first_transition = topology.first_arc
        self.transition_step = topology.arc_step
        self.transition_weight = topology.arc_weight
        self.lookahead_ranges = graph.lookahead_ranges
        self.histories = language.histories
        self.lm_label = language.label
        self.lm_weight = language.weight
        self.lm_target = language.target
        self.label_weight = network.label_weight
        self.pause_class = network.pause_class
        self.pause_weights = network.pause_weights
        self.language_scale = network.scales.language
        self.word_penalty = network.scales.word_penalty
        self.acoustic_scale = network.acoustic_scale
        self.stride = network.nodes["state_count"].max()
        _reallocate(cython.address(self.scratch_tokens), (self.stride + 1) * cython.sizeof(Token))
        lookahead_count = len(graph.lookahead_ranges)
        self.cache_mask = (1 << max(17, lookahead_count.bit_length())) - 1
        size: cython.size_t = (self.cache_mask + 1) * cython.sizeof(CacheEntry)
        _reallocate(cython.address(self.cache), size)
        memset(self.cache, -1, size)
        self.root_lookahead = np.full(lookahead_count, np.inf, np.float32)
        self.node_best = np.full(len(network.nodes), -np.inf, np.float32)

    def __dealloc__(self):
        free(self.cache)
        free(self.scratch_tokens)
        free(self.instances)
        free(self.tokens)
        free(self.table)
        free(self.exits.items)
        free(self.labels.items)
        free(self.boundaries.items)
        free(self.finals.items)
        free(self.records)

    def run(self, scorer: Scorer, frame_count: cython.int, pruning):
        """Search the `frame_count` frames of `scorer` within the limits of a `TreePruning`.

        Returns:
            The traceback records, which end with those of the end node (None if no path reaches
            it), and the mean number of active instances per frame.
        """
        beam: cython.float = pruning.beam
        node_beam: cython.float = pruning.node_beam
        word_beam: cython.float = pruning.word_beam
        boundary_beam: cython.float = pruning.boundary_beam
        max_models: cython.int = pruning.max_models
        max_tokens: cython.int = pruning.max_tokens
        start_key: Key = Key(START_NODE, self.network.language.start_history, 0)
        start_label: cython.int = self.network.graph.start_label
        collection_count: cython.int = MIN_RECORD_CAPACITY
        total_active_count: cython.double = 0
        self.lattice_beam = pruning.lattice_beam
        self.scorer = scorer
        self.frame_count = frame_count
        self.time = self.instance_count = self.record_count = 0
        self.exits.count = self.labels.count = self.boundaries.count = self.finals.count = 0
        self.offset = 0
        self.threshold = self.entry_threshold = -INFINITY
        with cython.nogil:
            self.rebuild_table()
            _append_candidate(
                cython.address(self.labels),
                Candidate(start_key, self.word_penalty, 0, -1, start_label, 0),
            )
            self.propagate_candidates(INFINITY, INFINITY)
            while self.time < frame_count and self.instance_count:
                if self.record_count > collection_count:
                    self.collect_garbage(-1)
                    collection_count = 2 * self.record_count + MIN_RECORD_CAPACITY
                best_index: cython.int = self.score_frame()
                self.time += 1
                if best_index < 0:
                    break
                self.prune_instances(best_index, beam, node_beam, max_models, max_tokens)
                total_active_count += self.instance_count
                if self.time == frame_count:
                    word_beam = boundary_beam = INFINITY
                self.propagate_candidates(word_beam, boundary_beam)
            final_record: cython.int = self.record_count
            self.recombine_candidates(cython.address(self.finals), INFINITY)
        activity = total_active_count / max(frame_count, 1)
        if final_record == self.record_count:
            return None, activity
        self.instance_count = 0
        self.collect_garbage(final_record)
        content = cython.cast(cython.p_char, self.records)
        return np.frombuffer(
            content[: self.record_count * cython.sizeof(Record)], RECORD_DTYPE
        ), activity

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def find_lm_arc(self, history: cython.int, label: cython.int) -> cython.int:
        """Return the first arc of `history` whose label is at least `label`, or the range's end."""
        arc: cython.int = self.histories[history].first_arc
        count: cython.int = self.histories[history + 1].first_arc - arc
        while count > 1:
            half: cython.int = count >> 1
            arc += half if self.lm_label[arc + half - 1] < label else 0
            count -= half
        return arc + (count == 1 and self.lm_label[arc] < label)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_lookahead(self, history: cython.int, node: cython.int) -> cython.float:
        """Return an upper bound of the log probabilities of the words of a look-ahead node."""
        best: cython.float = -INFINITY
        arc: cython.int = self.find_lm_arc(history, self.lookahead_ranges[node, 0])
        last_arc: cython.int = self.histories[history + 1].first_arc
        last_label: cython.int = self.lookahead_ranges[node, 1]
        part: cython.int = self.lookahead_ranges[node, 2]
        if (
            part != node
            and arc + MAX_SCAN < last_arc
            and self.lm_label[arc + MAX_SCAN] < last_label
        ):
            while True:
                best = max(best, self.get_lookahead(history, self.lookahead_ranges[part, 2]))
                if self.lookahead_ranges[part, 1] == last_label:
                    return best
                part += 1
        shorter: cython.int = self.histories[history].shorter
        if shorter >= 0:
            best = self.histories[history].back_off + self.get_lookahead(shorter, node)
        while arc < last_arc and self.lm_label[arc] < last_label:
            while self.lm_label[arc] >= self.lookahead_ranges[part, 1]:
                part += 1
            if self.lm_label[arc] >= self.lookahead_ranges[part, 0]:
                best = max(best, self.lm_weight[arc])
            arc += 1
        return best

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def get_lookahead(self, history: cython.int, node: cython.int) -> cython.float:
        """Return `compute_lookahead`, from a cache unless `history` has only a few arcs."""
        if history == 0:  # Its long scans are too costly to lose to an eviction.
            if self.root_lookahead[node] == INFINITY:
                self.root_lookahead[node] = self.compute_lookahead(0, node)
            return self.root_lookahead[node]
        arc_count: cython.int = (
            self.histories[history + 1].first_arc - self.histories[history].first_arc
        )
        if arc_count <= MAX_UNCACHED_ARCS:
            return self.compute_lookahead(history, node)
        start: cython.uint = cython.cast(cython.uint, history) * cython.cast(cython.uint, 40503)
        entry: cython.pointer[CacheEntry] = self.cache + ((start + node) & self.cache_mask)
        if entry.history != history:
            score: cython.float = self.compute_lookahead(history, node)
            entry.score = score
            entry.history = history
        return entry.score

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def find_slot(self, key: Key) -> cython.p_int:
        """Return the slot of `table` that holds the instance `key`, or the empty slot for it."""
        code: cython.ulonglong = cython.cast(
            cython.ulonglong, key.history + (key.pause_class << 12)
        )
        code = ((code << 26) + key.node) * cython.cast(cython.ulonglong, 0x1E3779B97F4A7C15)
        slot: cython.size_t = code >> (64 - self.table_bits)
        while self.table[slot] >= 0:
            other: cython.pointer[Key] = cython.address(self.instances[self.table[slot]].key)
            if (
                other.node == key.node
                and other.history == key.history
                and other.pause_class == key.pause_class
            ):
                break
            slot = (slot + 1) & ((1 << self.table_bits) - 1)
        return self.table + slot

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def rebuild_table(self) -> cython.int:
        """Index the instances in a table that is at most an eighth full, and make room for more."""
        if self.instance_count > MAX_INSTANCE_COUNT:
            with cython.gil:
                raise MemoryError
        self.table_bits = 8
        while (1 << self.table_bits) < 8 * self.instance_count:
            self.table_bits += 1
        capacity: cython.size_t = 1 << (self.table_bits - 1)
        if capacity > cython.cast(cython.size_t, self.instance_capacity):
            _reallocate(cython.address(self.instances), capacity * cython.sizeof(Instance))
            _reallocate(cython.address(self.tokens), capacity * self.stride * cython.sizeof(Token))
            _reallocate(cython.address(self.table), 2 * capacity * cython.sizeof(cython.int))
            self.instance_capacity = capacity
        memset(self.table, -1, 2 * capacity * cython.sizeof(cython.int))
        index: cython.int
        for index in range(self.instance_count):
            self.find_slot(self.instances[index].key)[0] = index
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def ensure_instance(
        self, key: Key, lookahead: cython.float, min_index: cython.int
    ) -> cython.int:
        """Return the index of the instance `key`, creating it if none is at `min_index` or up."""
        if self.instance_count >> (self.table_bits - 1):
            self.rebuild_table()
        slot: cython.p_int = self.find_slot(key)
        if slot[0] >= min_index:
            return slot[0]
        index: cython.int = self.instance_count
        slot[0] = index
        self.instance_count += 1
        node: cython.pointer[Node] = cython.address(self.nodes[key.node])
        instance: cython.pointer[Instance] = self.instances + index
        instance.key = key
        instance.lookahead = lookahead
        instance.entry = Token(-INFINITY, -1)
        instance.first_state = node.first_state
        instance.state_count = node.state_count
        instance.is_linear = node.entry_density >= 0
        state: cython.int
        for state in range(node.state_count):
            self.tokens[index * self.stride + state] = Token(-INFINITY, -1)
        return index

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def apply_transitions(
        self, instance: cython.pointer[Instance], tokens: cython.pointer[Token]
    ) -> cython.void:
        """Move the tokens of a model of any topology along its transitions."""
        moved: cython.pointer[Token] = self.scratch_tokens
        state: cython.int
        transition: cython.int
        for state in range(instance.state_count + 1):
            moved[state] = Token(-INFINITY, -1)
        for state in range(-1, instance.state_count):
            token: Token = tokens[state] if state >= 0 else instance.entry
            row: cython.int = self.transition_row[instance.first_state + state]
            for transition in range(self.first_transition[row], self.first_transition[row + 1]):
                score: cython.float = token.score + self.transition_weight[transition]
                if score > moved[state + self.transition_step[transition]].score:
                    moved[state + self.transition_step[transition]] = Token(score, token.record)
        for state in range(instance.state_count):
            tokens[state] = moved[state]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def score_frame(self) -> cython.int:
        """Advance each instance by one frame. Return the index of the best one, or -1."""
        best_index: cython.int = -1
        best_score: cython.float = -INFINITY
        threshold: cython.float = self.threshold
        scale: cython.float = self.acoustic_scale
        time: cython.uint = self.time
        index: cython.int
        state: cython.int
        for index in range(self.instance_count):
            instance: cython.pointer[Instance] = self.instances + index
            tokens: cython.pointer[Token] = self.tokens + index * self.stride
            states: cython.pointer[ModelState] = cython.address(self.states[instance.first_state])
            is_linear: cython.bint = instance.is_linear
            previous: Token = instance.entry
            instance_best: cython.float = -INFINITY
            if instance.state_count and not is_linear:
                self.apply_transitions(instance, tokens)
            for state in range(instance.state_count):
                current: Token = tokens[state]
                score: cython.float = current.score
                if is_linear:
                    entry_score: cython.float = previous.score + states[state].entry_weight
                    score += states[state].loop_weight
                    mask: cython.int = -cython.cast(cython.int, entry_score > score)
                    tokens[state].record = (previous.record & mask) | (current.record & ~mask)
                    score = max(score, entry_score)
                    previous = current
                if score > threshold:
                    score += scale * get_state_score(self.scorer, states[state].density, time)
                    instance_best = max(instance_best, score)
                else:
                    score = -INFINITY
                tokens[state].score = score
            instance.best_score = instance_best
            if instance_best > best_score:
                best_score = instance_best
                best_index = index
        return best_index

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def narrow_beam(
        self, best_score: cython.float, beam: cython.float, max_models: cython.int
    ) -> cython.float:
        """Return the beam that at most `max_models` instances are within, by a histogram."""
        counts = cython.declare(cython.int[257])
        index: cython.int
        width: cython.float = beam
        if beam == INFINITY:
            width = 1e-3
            for index in range(self.instance_count):
                if self.instances[index].best_score > -INFINITY:
                    width = max(width, 1.01 * (best_score - self.instances[index].best_score))
        memset(counts, 0, cython.sizeof(counts))
        bin_scale: cython.float = 256 / width
        last_bin: cython.float = 256
        for index in range(self.instance_count):
            position: cython.float = (best_score - self.instances[index].best_score) * bin_scale
            counts[cython.cast(cython.int, min(position, last_bin))] += 1
        total: cython.int = counts[0]
        for index in range(1, 256):
            total += counts[index]
            if total > max_models:
                return index / bin_scale
        return beam

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def prune_within_nodes(
        self, threshold: cython.float, node_beam: cython.float, max_tokens: cython.int
    ) -> cython.int:
        """Discard the instances that lose to those of the same node with other histories."""
        ranking: cython.pointer[CandidateList] = cython.address(self.exits)
        instance: cython.pointer[Instance]
        index: cython.int
        for index in range(self.instance_count):
            instance = self.instances + index
            best: cython.p_float = cython.address(self.node_best[instance.key.node])
            best[0] = max(best[0], instance.best_score)
        for index in range(self.instance_count):
            instance = self.instances + index
            if instance.best_score < self.node_best[instance.key.node] - node_beam:
                instance.best_score = -INFINITY
            if max_tokens and instance.best_score > threshold:
                _append_candidate(
                    ranking, Candidate(instance.key, instance.best_score, 0, index, 0, 0)
                )
        for index in range(self.instance_count):
            self.node_best[self.instances[index].key.node] = -INFINITY
        if ranking.count > max_tokens:
            qsort(ranking.items, ranking.count, cython.sizeof(Candidate), _compare_candidates)
        for index in range(max_tokens, ranking.count):
            if ranking.items[index].key.node == ranking.items[index - max_tokens].key.node:
                self.instances[ranking.items[index].record].best_score = -INFINITY
        ranking.count = 0
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def bound_next_best(self, index: cython.int) -> cython.float:
        """Return a lower bound of the next frame's best score, from one instance's self-loops."""
        bound: cython.float = -INFINITY
        state: cython.int
        for state in range(self.instances[index].state_count):
            model_state: ModelState = self.states[self.instances[index].first_state + state]
            score: cython.float = self.tokens[index * self.stride + state].score
            if score + model_state.loop_weight > -INFINITY:
                output: cython.float = get_state_score(self.scorer, model_state.density, self.time)
                bound = max(bound, score + model_state.loop_weight + self.acoustic_scale * output)
        return bound

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def prune_instances(
        self,
        best_index: cython.int,
        beam: cython.float,
        node_beam: cython.float,
        max_models: cython.int,
        max_tokens: cython.int,
    ) -> cython.int:
        """Keep the instances within the limits, normalise their scores, and list their exits."""
        best_score: cython.float = self.instances[best_index].best_score
        entry_beam: cython.float = beam
        if self.time == self.frame_count:  # Any complete path is better than none.
            beam = INFINITY
        else:
            if node_beam < INFINITY or max_tokens:
                self.prune_within_nodes(best_score - beam, node_beam, max_tokens)
            if 0 < max_models < self.instance_count:
                beam = self.narrow_beam(best_score, beam, max_models)
            entry_beam = min(entry_beam, 1.1 * beam)  # The margin lets a narrowed beam widen again.
            self.entry_threshold = self.bound_next_best(best_index) - best_score - entry_beam
        self.threshold = -beam
        self.offset += best_score
        kept_count: cython.int = 0
        index: cython.int
        state: cython.int
        for index in range(self.instance_count):
            if not self.instances[index].best_score - best_score > -beam:
                continue
            instance: cython.pointer[Instance] = self.instances + kept_count
            instance[0] = self.instances[index]
            instance.entry.score = -INFINITY
            states: cython.pointer[ModelState] = cython.address(self.states[instance.first_state])
            exit_score: cython.float = -INFINITY
            exit_record: cython.int = -1
            for state in range(instance.state_count):
                token: Token = self.tokens[index * self.stride + state]
                token.score -= best_score
                self.tokens[kept_count * self.stride + state] = token
                if token.score + states[state].exit_weight > max(exit_score, -beam):
                    exit_score = token.score + states[state].exit_weight
                    exit_record = token.record
            if exit_record >= 0:
                exit_score -= instance.lookahead
                _append_candidate(
                    cython.address(self.exits),
                    Candidate(instance.key, exit_score, instance.lookahead, exit_record, 0, 0),
                )
            kept_count += 1
        self.instance_count = kept_count
        return self.rebuild_table()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def add_label(self, candidate: Candidate) -> cython.int:
        """Apply the language model to a token whose word is now known."""
        history: cython.int = candidate.key.history
        arc: cython.int = self.find_lm_arc(history, candidate.label)
        while arc == self.histories[history + 1].first_arc or self.lm_label[arc] != candidate.label:
            candidate.language += self.histories[history].back_off
            history = self.histories[history].shorter
            if history < 0:
                return 0
            arc = self.find_lm_arc(history, candidate.label)
        candidate.language += self.lm_weight[arc]
        candidate.score += self.language_scale * candidate.language
        candidate.score += self.label_weight[candidate.label] + self.word_penalty
        candidate.key.history = self.lm_target[arc]
        candidate.key.pause_class = self.pause_class[candidate.label]
        if candidate.score > self.threshold:
            _append_candidate(cython.address(self.labels), candidate)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def is_within_beam(self, score: cython.float, density: cython.int) -> cython.bint:
        """Return whether a token can survive the next frame in a state with `density`, if any."""
        if density < 0:
            return True
        if self.time == self.frame_count:
            return False
        output: cython.float = get_state_score(self.scorer, density, self.time)
        return score + self.acoustic_scale * output >= self.entry_threshold

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def follow_arcs(self, source: Candidate) -> cython.int:
        """Propagate a token along the arcs that leave its node."""
        index: cython.int
        for index in range(
            self.nodes[source.key.node].first_arc, self.nodes[source.key.node].last_arc
        ):
            arc: cython.pointer[Arc] = self.arcs + index
            key: Key = Key(arc.target, source.key.history, source.key.pause_class)
            score: cython.float = source.score
            lookahead: cython.float = 0
            if arc.pause >= 0:
                score += self.pause_weights[key.pause_class, arc.pause]
                key.pause_class = 0
                if not score > self.threshold:
                    continue
            # The source's look-ahead bounds the target's, and this test is cheaper.
            if not self.is_within_beam(score + source.lookahead, arc.entry_density):
                continue
            if arc.lookahead >= 0:
                lookahead = self.get_lookahead(key.history, arc.lookahead)
                if lookahead == -INFINITY:
                    continue
                lookahead = self.language_scale * lookahead + self.word_penalty
            elif arc.lookahead == SAME_LOOKAHEAD:
                lookahead = source.lookahead
            if not score + lookahead > self.threshold:
                continue
            if arc.label >= 0:
                self.add_label(Candidate(key, score, 0, source.record, arc.label, 0))
                continue
            node: cython.pointer[Node] = cython.address(self.nodes[arc.target])
            if arc.target == END_NODE:
                key.history = 0
                if self.time == self.frame_count:
                    _append_candidate(
                        cython.address(self.finals),
                        Candidate(key, score, 0, source.record, -1 - arc.pause, 0),
                    )
                continue
            if not node.state_count and arc.pause < 0:
                self.follow_arcs(Candidate(key, score, lookahead, source.record, 0, 0))
                continue
            if not node.state_count:
                _append_candidate(
                    cython.address(self.boundaries),
                    Candidate(key, score, lookahead, source.record, -1 - arc.pause, 0),
                )
                continue
            if node.skip_weight > -INFINITY:
                self.follow_arcs(
                    Candidate(key, score + node.skip_weight, lookahead, source.record, 0, 0)
                )
            score += lookahead
            if not self.is_within_beam(score, node.entry_density):
                continue
            instance_index: cython.int = self.ensure_instance(key, lookahead, 0)
            if score > self.instances[instance_index].entry.score:
                self.instances[instance_index].entry = Token(score, source.record)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def append_record(
        self, candidate: cython.pointer[Candidate], winner: cython.int
    ) -> cython.void:
        self.records[self.record_count] = Record(
            self.offset + candidate.score,
            self.time,
            candidate.record,
            winner,
            candidate.label,
            candidate.language,
            0,
        )
        self.record_count += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def recombine_candidates(
        self, candidates: cython.pointer[CandidateList], beam: cython.float
    ) -> cython.int:
        """Record the candidates within `beam` of the best, and list each null node's as an exit."""
        if self.record_count + candidates.count > self.record_capacity:
            capacity: cython.size_t = 2 * (self.record_count + candidates.count)
            _reallocate(cython.address(self.records), capacity * cython.sizeof(Record))
            self.record_capacity = capacity
        first_instance: cython.int = self.instance_count
        first_record: cython.int = self.record_count
        threshold: cython.float = -INFINITY
        candidate: cython.pointer[Candidate]
        index: cython.int
        instance_index: cython.int
        for index in range(candidates.count):
            candidate = candidates.items + index
            threshold = max(threshold, candidate.score + candidate.lookahead - beam)
        for index in range(candidates.count):
            candidate = candidates.items + index
            if candidate.score + candidate.lookahead >= threshold:
                instance_index = self.ensure_instance(candidate.key, 0, first_instance)
                if candidate.score > self.instances[instance_index].entry.score:
                    self.instances[instance_index].entry = Token(candidate.score, index)
        for instance_index in range(first_instance, self.instance_count):
            candidate = candidates.items + self.instances[instance_index].entry.record
            self.append_record(candidate, self.record_count)
            _append_candidate(cython.address(self.exits), candidate[0])
            self.exits.items[self.exits.count - 1].record = self.record_count - 1
        for index in range(candidates.count if self.lattice_beam > 0 else 0):
            candidate = candidates.items + index
            instance_index = self.find_slot(candidate.key)[0]
            if instance_index >= first_instance:
                best: Token = self.instances[instance_index].entry
                if best.record != index and best.score - candidate.score < self.lattice_beam:
                    self.append_record(candidate, first_record + instance_index - first_instance)
        candidates.count = 0
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def follow_exits(self) -> cython.int:
        """Propagate the tokens of `exits`. Their arcs are scattered, so they are loaded ahead."""
        exits: cython.pointer[Candidate] = self.exits.items
        index: cython.int
        for index in range(self.exits.count):
            if index + 4 < self.exits.count:
                prefetch(cython.address(self.nodes[exits[index + 4].key.node]))
                prefetch(cython.address(self.histories[exits[index + 4].key.history]))
                key: Key = exits[index + 2].key
                history: History = self.histories[key.history]
                prefetch(self.arcs + self.nodes[key.node].first_arc)
                prefetch(self.arcs + self.nodes[key.node].first_arc + 3)
                prefetch(cython.address(self.lm_label[history.first_arc]))
                prefetch(cython.address(self.histories[history.shorter]))
            self.follow_arcs(exits[index])
        self.exits.count = 0
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def propagate_candidates(
        self, word_beam: cython.float, boundary_beam: cython.float
    ) -> cython.int:
        """Propagate the tokens that leave models, through null nodes, to the models that follow."""
        self.follow_exits()
        for _ in range(3):  # Only words that end with a tee model need more than one round.
            self.recombine_candidates(cython.address(self.boundaries), boundary_beam)
            self.follow_exits()
            self.recombine_candidates(cython.address(self.labels), word_beam)
            self.follow_exits()
        self.boundaries.count = 0
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def collect_garbage(self, final_record: cython.int) -> cython.void:
        """Keep the records on paths within `lattice_beam` of a token or of `final_record`."""
        records: cython.pointer[Record] = self.records
        index: cython.int
        state: cython.int
        token: cython.pointer[Token]
        for index in range(self.record_count):
            records[index].slack = 0 if index == final_record else INFINITY
        for index in range(self.instance_count):
            for state in range(-1, self.instances[index].state_count):
                token = self.get_token(index, state)
                if token.score > -INFINITY and self.instances[index].state_count:
                    records[token.record].slack = 0
        for index in range(self.record_count - 1, -1, -1):
            record: cython.pointer[Record] = records + index
            winner: cython.pointer[Record] = records + record.winner
            record.slack = winner.slack + (winner.score - record.score)
            if record.slack <= self.lattice_beam and record.previous >= 0:
                records[record.previous].slack = min(records[record.previous].slack, record.slack)
        # A kept record's new index is first stored in `winner`, which is its group's new index.
        kept_count: cython.int = 0
        for index in range(self.record_count):
            record = records + index
            if record.slack <= self.lattice_beam:
                is_winner: cython.bint = record.winner == index
                record.winner = kept_count if is_winner else records[record.winner].winner
                if record.previous >= 0:
                    record.previous = records[record.previous].winner
                kept_count += 1
        for index in range(self.instance_count):
            for state in range(-1, self.instances[index].state_count):
                token = self.get_token(index, state)
                if token.score > -INFINITY and self.instances[index].state_count:
                    token.record = records[token.record].winner
        kept_count = 0
        for index in range(self.record_count):
            if records[index].slack <= self.lattice_beam:
                records[kept_count] = records[index]
                kept_count += 1
        self.record_count = kept_count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def get_token(self, index: cython.int, state: cython.int) -> cython.pointer[Token]:
        """Return the token of an instance's `state`, or its entry token if `state` is -1."""
        if state < 0:
            return cython.address(self.instances[index].entry)
        return self.tokens + index * self.stride + state
