"""Forward-backward, or Viterbi, through a chain of models.

Each model has an entry node and its emitting nodes; its exit is the next model's entry. The
backward pass stores, for a band of active nodes, the log probability of the frames from t onwards
given that the path enters the node at t. Conditioned on those, the path is a Markov chain, so the
forward pass only propagates probability mass, on the few nodes that have any. As in HTK, a model at
either end of the active range is pruned once all of its nodes are below `min_posterior`.
"""

import cython
import numpy as np
from cython.cimports.htkav.hmm.kernels.scores import Scorer, get_state_score
from cython.cimports.libc.math import INFINITY, exp
from cython.cimports.libc.string import memcpy

MIN_MASS = cython.declare(cython.double, 1e-9)
MAX_LOG_DIFFERENCE = cython.declare(cython.double, 20)  # Log-add ignores a term this far below.
TABLE_RESOLUTION = cython.declare(cython.double, 128)  # Per unit of log difference.
SOFTPLUS_TABLE = cython.declare(
    cython.double[::1], np.log1p(np.exp(-np.arange(20 * 128 + 3) / 128))
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _log_add(a: cython.double, b: cython.double) -> cython.double:
    """Return log(exp(a) + exp(b)), by quadratic interpolation in `SOFTPLUS_TABLE`."""
    maximum: cython.double = max(a, b)
    difference: cython.double = maximum - min(a, b)
    if not difference < MAX_LOG_DIFFERENCE:
        return maximum
    index: cython.int = cython.cast(cython.int, difference * TABLE_RESOLUTION)
    fraction: cython.double = difference * TABLE_RESOLUTION - index
    slope: cython.double = SOFTPLUS_TABLE[index + 1] - SOFTPLUS_TABLE[index]
    curvature: cython.double = SOFTPLUS_TABLE[index + 2] - SOFTPLUS_TABLE[index + 1] - slope
    return maximum + SOFTPLUS_TABLE[index] + fraction * (slope + 0.5 * (fraction - 1) * curvature)


@cython.final
@cython.cclass
class Trellis:
    """Collects (frame, state, posterior) and arc counts over the utterances of one scorer."""

    scorer: Scorer
    viterbi: cython.bint
    min_posterior: cython.double
    first_node: cython.int[::1]
    node_state: cython.int[::1]
    node_row: cython.int[::1]
    first_arc: cython.int[::1]
    arc_step: cython.int[::1]
    arc_weight: cython.double[::1]
    min_frames: cython.int[::1]
    arc_counts: cython.double[::1]
    chain: cython.int[::1]
    entry_node: cython.int[::1]  # One per model of the chain, then the final exit node.
    earliest_frame: cython.int[::1]  # The first frame at which each model can be entered.
    max_log_beta: cython.double[::1]  # The best backward score of each model of the chain.
    workspace: cython.double[:, ::1]  # Node values of two frames, and scratch for one node's arcs.
    band: cython.double[::1]
    band_start: cython.longlong[::1]  # For each frame: the offset of node 0 in `band`.
    band_low: cython.int[::1]
    band_high: cython.int[::1]
    frame_indices: cython.int[::1]
    states: cython.int[::1]
    posteriors: cython.double[::1]
    posterior_count: cython.Py_ssize_t

    def __init__(
        self,
        topology,
        scorer,
        arc_counts,
        viterbi,
        min_posterior,
        max_frames,
        max_models,
        max_nodes,
    ):
        """Allocate for utterances of up to `max_frames`, `max_models` and `max_nodes`."""
        self.scorer = scorer
        self.arc_counts = arc_counts
        self.viterbi = viterbi
        self.min_posterior = min_posterior
        self.first_node = topology.first_node
        self.min_frames = topology.min_duration
        self.node_state = topology.node_state
        self.node_row = topology.node_row
        self.first_arc = topology.first_arc
        self.arc_step = topology.arc_step
        self.arc_weight = topology.arc_weight
        self.entry_node, self.earliest_frame = np.empty((2, max_models + 1), np.intc)
        self.max_log_beta = np.empty(max_models + 1)
        self.workspace = np.empty((3, max_nodes + 1))
        self.band = np.empty(1 << 15)
        self.band_start = np.empty(max_frames + 1, np.longlong)
        self.band_low, self.band_high = np.empty((2, max_frames + 1), np.intc)
        self.frame_indices, self.states = np.empty((2, 1 << 14), np.intc)
        self.posteriors = np.empty(1 << 14)

    def get_state_posteriors(self):
        """Return the frame indices, states and posteriors collected so far, as three arrays."""
        arrays = (
            np.asarray(self.frame_indices),
            np.asarray(self.states),
            np.asarray(self.posteriors),
        )
        return tuple([values[: self.posterior_count] for values in arrays])

    def run(
        self,
        chains: cython.int[::1],
        chain_starts: cython.int[::1],
        frame_starts: cython.int[::1],
        beams: cython.double[::1],
        log_likelihoods: cython.double[::1],
    ):
        """Process the utterances, each with the first of `beams` that leaves a path.

        Args:
            chains: The model indices of all utterances, concatenated.
            chain_starts: Offsets of the utterances in `chains`, of shape (utterance_count + 1,).
            frame_starts: Offsets of the utterances in the scorer's frames, of the same shape.
            beams: Beam widths to try, in order.
            log_likelihoods: Output of shape (utterance_count,); -inf where there is no path.
        """
        utterance: cython.Py_ssize_t
        attempt: cython.Py_ssize_t
        q: cython.int
        for utterance in range(log_likelihoods.shape[0]):
            self.chain = chains[chain_starts[utterance] : chain_starts[utterance + 1]]
            with cython.nogil:
                self.entry_node[0] = self.earliest_frame[0] = 0
                for q in range(self.chain.shape[0]):
                    model: cython.int = self.chain[q]
                    node_count: cython.int = self.first_node[model + 1] - self.first_node[model]
                    self.entry_node[q + 1] = self.entry_node[q] + node_count
                    self.earliest_frame[q + 1] = self.earliest_frame[q] + self.min_frames[model]
                frame_count: cython.int = frame_starts[utterance + 1] - frame_starts[utterance]
                for attempt in range(beams.shape[0]):
                    self.run_backward(frame_starts[utterance], frame_count, beams[attempt])
                    log_likelihoods[utterance] = self.get_log_beta(0, 0)
                    if log_likelihoods[utterance] > -INFINITY:
                        self.run_forward(frame_starts[utterance], frame_count)
                        break

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def get_log_beta(self, t: cython.int, node: cython.int) -> cython.double:
        if self.band_low[t] <= node < self.band_high[t]:
            return self.band[self.band_start[t] + node]
        return -INFINITY

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def combine_arcs(self, row: cython.int, values: cython.p_double) -> cython.double:
        """Return the log sum (or maximum) over the arcs of `row`; `values[0]` is their source."""
        total: cython.double = -INFINITY
        arc: cython.int
        for arc in range(self.first_arc[row], self.first_arc[row + 1]):
            term: cython.double = self.arc_weight[arc] + values[self.arc_step[arc]]
            total = max(total, term) if self.viterbi else _log_add(total, term)
        return total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def run_backward(
        self, first_frame: cython.int, frame_count: cython.int, beam: cython.double
    ) -> cython.int:
        model_count: cython.int = self.chain.shape[0]
        current: cython.p_double = cython.address(self.workspace[0, 0])
        following: cython.p_double = cython.address(self.workspace[1, 0])
        low: cython.int = model_count
        high: cython.int = model_count  # The active models are low <= q < high.
        band_size: cython.longlong = 0
        t: cython.int
        q: cython.int
        node: cython.int
        for node in range(self.entry_node[model_count] + 1):
            current[node] = following[node] = -INFINITY
        current[self.entry_node[model_count]] = 0
        self.max_log_beta[model_count] = 0
        self.band_low[0] = self.band_high[0] = 0
        for t in range(frame_count, -1, -1):
            while high > 0 and self.earliest_frame[high - 1] > t:
                high -= 1
            best: cython.double = -INFINITY
            q = high
            while q > 0 and (
                q > low
                or max(current[self.entry_node[q]], following[self.entry_node[q]]) > -INFINITY
            ):
                q -= 1
                entry: cython.int = self.entry_node[q]
                node_offset: cython.int = self.first_node[self.chain[q]] - entry
                max_log_beta: cython.double = -INFINITY
                for node in range(entry + 1, self.entry_node[q + 1]):
                    beta: cython.double = self.combine_arcs(
                        self.node_row[node + node_offset], following + node
                    )
                    if beta > -INFINITY:
                        max_log_beta = max(max_log_beta, beta)
                        beta += get_state_score(
                            self.scorer, self.node_state[node + node_offset], first_frame + t
                        )
                    current[node] = beta
                current[entry] = self.combine_arcs(
                    self.node_row[entry + node_offset], current + entry
                )
                if (
                    self.min_frames[self.chain[q]] == 0
                    and current[self.entry_node[q + 1]] > -INFINITY
                ):
                    # A tee model stays active as long as its successor does.
                    max_log_beta = max(max_log_beta, self.max_log_beta[q + 1])
                self.max_log_beta[q] = max_log_beta
                best = max(best, max_log_beta)
            computed_low: cython.int = q
            low = q
            computed_high: cython.int = high
            while low < high and not self.max_log_beta[low] > best - beam:
                low += 1
            if t < frame_count:
                while low < high and not self.max_log_beta[high - 1] > best - beam:
                    high -= 1
                if low == high:
                    return 0
            for node in range(self.entry_node[computed_low], self.entry_node[low]):
                current[node] = -INFINITY
            for node in range(self.entry_node[high], self.entry_node[computed_high]):
                current[node] = -INFINITY

            node_count: cython.int = self.entry_node[high] - self.entry_node[low]
            if t == frame_count:
                node_count += 1  # The final exit node.
            if band_size + node_count > self.band.shape[0]:
                with cython.gil:
                    self.band = np.resize(self.band, 2 * (band_size + node_count))
            memcpy(
                cython.address(self.band[band_size]), current + self.entry_node[low], 8 * node_count
            )
            self.band_low[t] = self.entry_node[low]
            self.band_high[t] = self.entry_node[low] + node_count
            self.band_start[t] = band_size - self.entry_node[low]
            band_size += node_count
            current, following = following, current
            if t < frame_count:
                for node in range(self.band_low[t + 1], self.band_high[t + 1]):
                    current[node] = -INFINITY
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def distribute_mass(
        self,
        row: cython.int,
        node: cython.int,
        t: cython.int,
        mass: cython.double,
        target_mass: cython.p_double,
    ) -> cython.void:
        """Distribute `mass` over the arcs of `node`, whose targets are entered at frame `t`."""
        first: cython.int = self.first_arc[row]
        count: cython.int = self.first_arc[row + 1] - first
        arc_scores: cython.p_double = cython.address(self.workspace[2, 0])
        best_arc: cython.int = 0
        arc: cython.int
        for arc in range(count):
            arc_scores[arc] = self.arc_weight[first + arc]
            arc_scores[arc] += self.get_log_beta(t, node + self.arc_step[first + arc])
            if arc_scores[arc] > arc_scores[best_arc]:
                best_arc = arc
        best: cython.double = arc_scores[best_arc]
        total: cython.double = 0
        for arc in range(count):
            if arc == best_arc:
                arc_scores[arc] = 1
            elif self.viterbi or arc_scores[arc] < best - MAX_LOG_DIFFERENCE:
                arc_scores[arc] = 0
            else:
                arc_scores[arc] = exp(arc_scores[arc] - best)
            total += arc_scores[arc]
        for arc in range(count):
            target_mass[node + self.arc_step[first + arc]] += arc_scores[arc] * mass / total
            self.arc_counts[first + arc] += arc_scores[arc] * mass / total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def run_forward(self, first_frame: cython.int, frame_count: cython.int) -> cython.int:
        model_count: cython.int = self.chain.shape[0]
        current: cython.p_double = cython.address(self.workspace[0, 0])
        following: cython.p_double = cython.address(self.workspace[1, 0])
        low: cython.int = 0
        high: cython.int = 1
        t: cython.int
        node: cython.int
        for node in range(self.entry_node[model_count] + 1):
            current[node] = following[node] = 0
        current[0] = 1
        for t in range(frame_count + 1):
            q: cython.int = low
            previous_high: cython.int = high
            low = model_count
            first: cython.int = model_count
            last: cython.int = -1
            while q < model_count and (q < previous_high or current[self.entry_node[q]] > 0):
                node_offset: cython.int = self.first_node[self.chain[q]] - self.entry_node[q]
                for node in range(self.entry_node[q], self.entry_node[q + 1]):
                    mass: cython.double = current[node]
                    current[node] = 0
                    if mass < MIN_MASS:
                        continue
                    if node == self.entry_node[q]:
                        self.distribute_mass(
                            self.node_row[node + node_offset], node, t, mass, current
                        )
                        continue
                    self.distribute_mass(
                        self.node_row[node + node_offset], node, t + 1, mass, following
                    )
                    low = min(low, q)
                    high = q + 1
                    if mass >= self.min_posterior:
                        first = min(first, q)
                        last = max(last, q)
                    if self.posterior_count == self.frame_indices.shape[0]:
                        with cython.gil:
                            self.frame_indices = np.resize(
                                self.frame_indices, 2 * self.posterior_count
                            )
                            self.states = np.resize(self.states, 2 * self.posterior_count)
                            self.posteriors = np.resize(self.posteriors, 2 * self.posterior_count)
                    self.frame_indices[self.posterior_count] = first_frame + t
                    self.states[self.posterior_count] = self.node_state[node + node_offset]
                    self.posteriors[self.posterior_count] = mass
                    self.posterior_count += 1
                if following[self.entry_node[q + 1]] >= self.min_posterior:
                    last = min(q + 1, model_count - 1)
                q += 1
            if first <= last:
                for node in range(self.entry_node[low], self.entry_node[first]):
                    following[node] = 0
                for node in range(self.entry_node[last + 1], self.entry_node[high] + 1):
                    following[node] = 0
            current, following = following, current
        return 0
