"""Token passing through a network of emitting and null nodes.

A node holds up to `slot_count` tokens with distinct previous words, best first. A token that enters
a node with `is_recorded` set appends a traceback record. At a word end only the best token is
propagated; the records of the others are linked to its record as alternatives, for the lattice.
"""

import cython
import numpy as np
from cython.cimports.htkav.hmm.kernels.scores import Scorer, get_state_score
from cython.cimports.libc.math import INFINITY

Token = cython.struct(score=cython.double, record=cython.int, word=cython.int, source=cython.int)
Record = cython.struct(
    score=cython.double,
    node=cython.int,
    time=cython.int,
    previous=cython.int,
    next_alternative=cython.int,
)
TOKEN_DTYPE = np.dtype(
    [("score", "f8"), ("record", "i4"), ("word", "i4"), ("source", "i4")], align=True
)
RECORD_DTYPE = np.dtype(
    [
        ("score", "f8"),
        ("node", "i4"),
        ("time", "i4"),
        ("previous", "i4"),
        ("next_alternative", "i4"),
    ]
)


@cython.final
@cython.cclass
class Search:
    """One search of a `Network`, whose node 0 is the start and node 1 the end."""

    scorer: Scorer
    slot_count: cython.int
    state: cython.int[::1]
    word: cython.int[::1]
    level: cython.int[::1]
    vertex: object
    is_recorded: cython.uchar[::1]
    first_arc: cython.int[::1]
    last_arc: cython.int[::1]
    arc_step: cython.int[::1]
    arc_weight: cython.double[::1]
    # Queues of the nodes with incoming tokens: queue 0 for emitting nodes, then one per level.
    queue: cython.int[::1]
    queue_start: cython.int[::1]
    queue_end: cython.int[::1]
    active_nodes: cython.int[::1]
    active_count: cython.int
    token_buffer: Token[:, ::1]
    incoming: cython.pointer[Token]
    current: cython.pointer[Token]
    records: Record[::1]
    forwarding: cython.int[::1]  # For each record: first a reachability flag, then its new index.
    record_count: cython.int
    final_record: cython.int  # Index of the last record of the result.

    def __init__(self, network, scorer, slot_count):
        self.scorer = scorer
        self.slot_count = slot_count
        self.state = network.state
        self.word = network.word
        self.level = network.level
        self.vertex = network.vertex
        self.is_recorded = network.is_recorded
        self.first_arc = network.first_arc
        self.last_arc = network.last_arc
        self.arc_step = network.arc_step
        self.arc_weight = network.arc_weight
        self.queue_start = network.level_starts
        self.queue_end = network.level_starts.copy()
        self.queue, self.active_nodes = np.empty((2, len(network.state)), np.intc)
        token_buffer = np.empty((2, len(network.state) * slot_count), TOKEN_DTYPE)
        token_buffer["score"] = -np.inf
        self.token_buffer = token_buffer
        self.incoming = cython.address(self.token_buffer[0, 0])
        self.current = cython.address(self.token_buffer[1, 0])
        self.records = np.empty(4 * token_buffer.size + 4096, RECORD_DTYPE)
        self.forwarding = np.empty(len(self.records), np.intc)
        self.final_record = -1

    def run(
        self,
        frame_count: cython.int,
        beam: cython.double,
        word_beam: cython.double,
        max_models: cython.int,
        partial: cython.bint,
    ):
        """Search `frame_count` frames.

        Args:
            frame_count: Number of frames that the scorer holds.
            beam: Maximum log score below the best token of a frame.
            word_beam: Maximum log score below the best word end of a frame.
            max_models: Maximum number of active models, or 0 for no limit.
            partial: Return the best partial path if no path reaches the end node.

        Returns:
            The traceback records, with the final record last (None if there is no path), and the
            mean number of active emitting nodes per frame.
        """
        initial_token: Token = Token(0, -1, -1, -1)
        threshold: cython.double = -INFINITY
        fallback_record: cython.int = -1
        total_active_count: cython.double = 0
        t: cython.int
        queue_index: cython.int
        with cython.nogil:
            self.insert_token(0, initial_token)
            self.propagate_null_nodes(0, threshold, word_beam, frame_count)
            for t in range(frame_count):
                if self.record_count + 3 * self.token_buffer.shape[1] > self.records.shape[0]:
                    self.collect_garbage()
                best: Token = self.score_frame(t)
                threshold = best.score - beam
                fallback_record = best.record
                total_active_count += self.active_count
                if 0 < max_models < self.active_count:
                    with cython.gil:
                        threshold = max(threshold, self.compute_rank_threshold(max_models))
                for queue_index in range(self.active_count):
                    self.propagate_tokens(self.active_nodes[queue_index], self.current, threshold)
                self.propagate_null_nodes(t + 1, threshold, word_beam, frame_count)
            if self.final_record < 0 and not partial:
                fallback_record = -2
            if self.final_record < 0:
                self.final_record = fallback_record
            self.queue_end[0] = 0
            self.collect_garbage()
        traceback = self.records.base[: self.record_count] if self.final_record != -2 else None
        return traceback, total_active_count / max(frame_count, 1)

    def compute_rank_threshold(self, max_models: cython.int):
        """Return the pruning threshold above which only `max_models` models have a token."""
        nodes = np.asarray(self.active_nodes)[: self.active_count]
        token_buffer = np.asarray(self.token_buffer)[
            int(self.current != cython.address(self.token_buffer[0, 0]))
        ]
        vertices, vertex_indices = np.unique(self.vertex[nodes], return_inverse=True)
        best = np.full(max(len(vertices), max_models + 1), -np.inf)
        np.maximum.at(best, vertex_indices, token_buffer["score"][nodes * self.slot_count])
        return np.sort(best)[len(best) - max_models - 1]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def enqueue_node(self, node: cython.int) -> cython.void:
        end: cython.p_int = cython.address(self.queue_end[self.level[node]])
        self.queue[end[0]] = node
        end[0] += 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def insert_token(self, node: cython.int, token: Token) -> cython.void:
        tokens: cython.pointer[Token] = self.incoming + node * self.slot_count
        slot: cython.int = 0
        while slot < self.slot_count - 1 and tokens[slot].score > -INFINITY:
            if tokens[slot].word == token.word:
                break
            slot += 1
        if token.score <= tokens[slot].score:
            return
        if tokens[0].score == -INFINITY:
            self.enqueue_node(node)
        while slot > 0 and tokens[slot - 1].score < token.score:
            tokens[slot] = tokens[slot - 1]
            slot -= 1
        tokens[slot] = token

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def propagate_single_token(
        self, node: cython.int, token: cython.pointer[Token], threshold: cython.double
    ) -> cython.void:
        """Fast path of `propagate_tokens` for one token per node, which needs no sorting."""
        score: cython.double = token.score
        record: cython.int = token.record
        word: cython.int = token.word
        incoming: cython.pointer[Token] = self.incoming
        arc: cython.int
        token.score = -INFINITY
        if not score > threshold:
            return
        for arc in range(self.first_arc[node], self.last_arc[node]):
            new_score: cython.double = score + self.arc_weight[arc]
            target: cython.int = node + self.arc_step[arc]
            token = incoming + target
            if new_score > max(threshold, token.score):
                if token.score == -INFINITY:
                    self.enqueue_node(target)
                token.score = new_score
                token.record = record
                token.word = word
                token.source = node

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def propagate_tokens(
        self, node: cython.int, token_buffer: cython.pointer[Token], threshold: cython.double
    ) -> cython.void:
        """Propagate the tokens of `node` along its arcs, and clear its slots."""
        slot: cython.int
        arc: cython.int
        if self.slot_count == 1:
            self.propagate_single_token(node, token_buffer + node, threshold)
            return
        for slot in range(node * self.slot_count, (node + 1) * self.slot_count):
            token: Token = token_buffer[slot]
            score: cython.double = token.score
            token_buffer[slot].score = -INFINITY
            if score > threshold:
                token.source = node
                for arc in range(self.first_arc[node], self.last_arc[node]):
                    token.score = score + self.arc_weight[arc]
                    if token.score > threshold:
                        self.insert_token(node + self.arc_step[arc], token)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def record_tokens(self, node: cython.int, t: cython.int) -> cython.void:
        """Append a traceback record for each token that entered `node` at frame `t`."""
        tokens: cython.pointer[Token] = self.incoming + node * self.slot_count
        next_alternative: cython.int = -1
        slot: cython.int
        for slot in range(self.slot_count - 1, -1, -1):
            if tokens[slot].score == -INFINITY or tokens[slot].source == node:
                continue
            self.records[self.record_count] = Record(
                tokens[slot].score, node, t, tokens[slot].record, next_alternative
            )
            tokens[slot].record = self.record_count
            if self.word[node] >= 0:
                next_alternative = self.record_count
                tokens[slot].word = self.word[node]
                if slot > 0:
                    tokens[slot].score = -INFINITY
            self.record_count += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def propagate_null_nodes(
        self,
        t: cython.int,
        threshold: cython.double,
        word_beam: cython.double,
        frame_count: cython.int,
    ) -> cython.void:
        """Propagate tokens through the null nodes, in topological order."""
        word_threshold: cython.double = threshold
        level: cython.int
        queue_index: cython.int
        node: cython.int
        for level in range(1, self.queue_start.shape[0]):
            if word_beam < INFINITY:
                for queue_index in range(self.queue_start[level], self.queue_end[level]):
                    node = self.queue[queue_index]
                    if self.word[node] >= 0:
                        word_threshold = max(
                            word_threshold, self.incoming[node * self.slot_count].score - word_beam
                        )
            for queue_index in range(self.queue_start[level], self.queue_end[level]):
                node = self.queue[queue_index]
                if self.is_recorded[node]:
                    self.record_tokens(node, t)
                if node == 1 and t == frame_count:
                    self.final_record = self.record_count - 1
                is_pruned: cython.bint = (
                    self.word[node] >= 0
                    and self.incoming[node * self.slot_count].score < word_threshold
                )
                self.propagate_tokens(node, self.incoming, INFINITY if is_pruned else threshold)
            self.queue_end[level] = self.queue_start[level]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def score_frame(self, t: cython.int) -> Token:
        """Score frame `t` in the emitting nodes with incoming tokens, and return the best token."""
        best: Token = Token(-INFINITY, -1, -1, -1)
        queue_index: cython.int
        slot: cython.int
        slot_count: cython.int = self.slot_count
        incoming: cython.pointer[Token] = self.incoming
        self.active_count = self.queue_end[0]
        for queue_index in range(self.active_count):
            node: cython.int = self.queue[queue_index]
            self.active_nodes[queue_index] = node
            if self.is_recorded[node]:
                self.record_tokens(node, t)
            score: cython.double = get_state_score(self.scorer, self.state[node], t)
            tokens: cython.pointer[Token] = incoming + node * slot_count
            tokens.score += score
            for slot in range(1, slot_count):
                tokens[slot].score += score
            if tokens.score > best.score:
                best.score = tokens.score
                best.record = tokens.record
        self.queue_end[0] = 0
        self.incoming, self.current = self.current, self.incoming
        return best

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def collect_garbage(self) -> cython.int:
        """Compact `records` to those reachable from a queued token or from `final_record`."""
        index: cython.int
        queue_index: cython.int
        slot: cython.int
        token: cython.pointer[Token]
        for index in range(self.record_count):
            self.forwarding[index] = index == self.final_record
        for queue_index in range(self.queue_end[0]):
            for slot in range(self.slot_count):
                token = self.incoming + self.queue[queue_index] * self.slot_count + slot
                if token.score > -INFINITY and token.record >= 0:
                    self.forwarding[token.record] = 1
        for index in range(self.record_count - 1, -1, -1):
            if self.forwarding[index]:
                if self.records[index].previous >= 0:
                    self.forwarding[self.records[index].previous] = 1
                if self.records[index].next_alternative >= 0:
                    self.forwarding[self.records[index].next_alternative] = 1
        kept_count: cython.int = 0
        for index in range(self.record_count):
            if self.forwarding[index]:
                record: Record = self.records[index]
                if record.previous >= 0:
                    record.previous = self.forwarding[record.previous]
                if record.next_alternative >= 0:
                    record.next_alternative = self.forwarding[record.next_alternative]
                self.records[kept_count] = record
                self.forwarding[index] = kept_count
                kept_count += 1
        self.record_count = kept_count
        for queue_index in range(self.queue_end[0]):
            for slot in range(self.slot_count):
                token = self.incoming + self.queue[queue_index] * self.slot_count + slot
                if token.score > -INFINITY and token.record >= 0:
                    token.record = self.forwarding[token.record]
        if 2 * kept_count + 3 * self.token_buffer.shape[1] > self.records.shape[0]:
            with cython.gil:
                self.records = np.resize(self.records.base, 2 * self.records.shape[0])
                self.forwarding = np.empty(self.records.shape[0], np.intc)
        return 0
