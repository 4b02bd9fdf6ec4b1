"""Diagonal Gaussian mixtures: state scores and training statistics, vectorised over frames."""

import cython
import numpy as np
from cython.cimports.htkav.hmm.kernels.lanes import LANES, Lanes, maximum, splat
from cython.cimports.htkav.hmm.kernels.scores import BLOCK, Scorer, get_state_score
from cython.cimports.libc.math import expf, sqrtf


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _approximate_exp(x: Lanes) -> Lanes:
    """Return exp(x) for x <= 0 as the 32nd power of a series; libm's exp does not vectorise."""
    y: Lanes = maximum(x, splat(-20)) * splat(1 / 32.0)
    square: Lanes = y * y
    series: Lanes = splat(1 / 24.0) + y * splat(1 / 120.0) + square * splat(1 / 720.0)
    series = splat(1) + y + square * (splat(0.5) + y * splat(1 / 6.0) + square * series)
    for _ in range(5):
        series *= series
    return series


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _approximate_log(eighth_root: Lanes) -> Lanes:
    """Return log(x) for 1 <= x <= 8192 from the eighth root of x, by the inverse tanh series."""
    z: Lanes = (eighth_root - splat(1)) / (eighth_root + splat(1))
    square: Lanes = z * z
    series: Lanes = splat(0)
    n: cython.int
    for n in range(13, 0, -2):
        series = splat(1.0 / n) + series * square
    return splat(16) * z * series


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _score_components(
    group_size: cython.Py_ssize_t,
    block: cython.pointer[Lanes],
    terms: cython.p_float,
    stride: cython.Py_ssize_t,
    width: cython.Py_ssize_t,
    constants: cython.p_float,
    out: cython.pointer[Lanes],
) -> cython.void:
    """Write the log densities of `group_size` components for `block` (width, BLOCK) to `out`.

    `group_size` is a constant at each call site, so the sums stay in registers.
    """
    totals = cython.declare(Lanes[16])
    vector_count: cython.Py_ssize_t = BLOCK // LANES
    d: cython.Py_ssize_t
    k: cython.Py_ssize_t
    m: cython.Py_ssize_t
    for m in range(group_size):
        for k in range(vector_count):
            totals[m * vector_count + k] = splat(constants[m])
    for d in range(width):
        for m in range(group_size):
            scale: Lanes = splat(terms[m * stride + 2 * d])
            offset: Lanes = splat(terms[m * stride + 2 * d + 1])
            for k in range(vector_count):
                residual: Lanes = block[d * vector_count + k] * scale - offset
                totals[m * vector_count + k] -= residual * residual
    for k in range(group_size * vector_count):
        out[k] = totals[k]


@cython.final
@cython.cclass
class GaussianScorer(Scorer):
    """Scores frames (T, D), whose columns are in stream order, under a `PackedModels`."""

    frames: cython.const[cython.float][:, ::1]
    means: cython.float[:, ::1]
    precisions: cython.float[:, ::1]
    distance_terms: cython.float[:, ::1]
    constants: cython.float[::1]
    first_component: cython.int[::1]
    first_column: cython.int[::1]
    column: cython.int[::1]
    stream_weights: cython.float[:, ::1]
    block: cython.float[:, ::1]
    densities: cython.float[:, ::1]
    loaded_block: cython.int

    def __init__(self, packed, frames, stream_weights):
        super().__init__(len(stream_weights))
        self.frames = frames
        self.stream_weights = stream_weights
        self.means = packed.means
        self.precisions = packed.precisions
        self.distance_terms = packed.distance_terms
        self.constants = packed.constants
        self.column = packed.column
        self.first_component = packed.first_component
        self.first_column = packed.first_column
        buffer = np.zeros((frames.shape[1] + packed.max_component_count + 1) * BLOCK, np.float32)
        padding = -buffer.ctypes.data // 4 % BLOCK
        aligned_rows = buffer[padding:][: len(buffer) - BLOCK].reshape(-1, BLOCK)
        self.block = aligned_rows[: frames.shape[1]]
        self.densities = aligned_rows[frames.shape[1] :]
        self.loaded_block = -1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def score_mixture(
        self, first: cython.int, count: cython.int, width: cython.int
    ) -> cython.pointer[Lanes]:
        """Return the loaded block's log density under `count` components from row `first`."""
        vector_count: cython.Py_ssize_t = BLOCK // LANES
        out = cython.cast(cython.pointer[Lanes], cython.address(self.densities[0, 0]))
        stride: cython.Py_ssize_t = self.distance_terms.shape[1]
        m: cython.Py_ssize_t = 0
        k: cython.Py_ssize_t
        while m < count:
            column: cython.p_int = cython.address(self.column[first + m])
            block = cython.cast(cython.pointer[Lanes], cython.address(self.block[column[0], 0]))
            terms: cython.p_float = cython.address(self.distance_terms[first + m, 0])
            constants: cython.p_float = cython.address(self.constants[first + m])
            if m + 4 <= count and column[0] == column[1] == column[2] == column[3]:
                _score_components(4, block, terms, stride, width, constants, out + m * vector_count)
                m += 4
            elif m + 2 <= count and column[0] == column[1]:
                _score_components(2, block, terms, stride, width, constants, out + m * vector_count)
                m += 2
            else:
                _score_components(1, block, terms, stride, width, constants, out + m * vector_count)
                m += 1
        if count == 1:
            return out
        roots = cython.declare(cython.float[16])
        sums = cython.cast(cython.pointer[Lanes], cython.address(roots[0]))
        for k in range(vector_count):
            best: Lanes = out[k]
            total: Lanes = splat(0)
            for m in range(1, count):
                best = maximum(best, out[m * vector_count + k])
            for m in range(count):
                total += _approximate_exp(out[m * vector_count + k] - best)
            out[k] = best
            sums[k] = total
        for k in range(BLOCK):
            roots[k] = sqrtf(sqrtf(sqrtf(roots[k])))
        for k in range(vector_count):
            out[k] += _approximate_log(sums[k])
        return out

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def score_block(self, state: cython.int, block: cython.int) -> cython.void:
        total = cython.cast(cython.pointer[Lanes], cython.address(self.cache[state, 0]))
        stream_count: cython.Py_ssize_t = self.stream_weights.shape[1]
        k: cython.Py_ssize_t
        d: cython.Py_ssize_t
        stream: cython.Py_ssize_t
        if self.loaded_block != block:
            self.loaded_block = block
            for k in range(min(BLOCK, self.frames.shape[0] - block * BLOCK)):
                for d in range(self.frames.shape[1]):
                    self.block[d, k] = self.frames[block * BLOCK + k, d]
        for k in range(BLOCK // LANES):
            total[k] = splat(0)
        for stream in range(stream_count):
            if self.stream_weights[state, stream] != 0:
                bounds: cython.p_int = cython.address(
                    self.first_component[state * stream_count + stream]
                )
                width: cython.int = self.first_column[stream + 1] - self.first_column[stream]
                scores: cython.pointer[Lanes] = self.score_mixture(
                    bounds[0], bounds[1] - bounds[0], width
                )
                for k in range(BLOCK // LANES):
                    total[k] += splat(self.stream_weights[state, stream]) * scores[k]

    def score_all(self, out: cython.float[:, ::1]):
        """Write the score of every state at every frame to `out` (T, state_count)."""
        frame: cython.int
        state: cython.int
        with cython.nogil:
            for frame in range(out.shape[0]):
                for state in range(out.shape[1]):
                    out[frame, state] = get_state_score(self, state, frame)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_relative_densities(
        self,
        frame: cython.p_const_float,
        width: cython.Py_ssize_t,
        first: cython.int,
        count: cython.int,
        constants: cython.p_float,
        hard_assignment: cython.bint,
    ) -> cython.float:
        """Write the components' unnormalised posteriors to `densities`, and return their sum."""
        out: cython.p_float = cython.address(self.densities[0, 0])
        best_component: cython.Py_ssize_t = 0
        m: cython.Py_ssize_t
        d: cython.Py_ssize_t
        out[0] = 1
        if count == 1:
            return 1
        for m in range(count):
            mean: cython.p_float = cython.address(self.means[first + m, 0])
            precision: cython.p_float = cython.address(self.precisions[first + m, 0])
            x: cython.p_const_float = frame + self.column[first + m]
            distance: cython.float = 0
            for d in range(width):
                distance += (x[d] - mean[d]) * precision[d] * (x[d] - mean[d])
            out[m] = constants[first + m] - distance
            if out[m] > out[best_component]:
                best_component = m
        best: cython.float = out[best_component]
        total: cython.float = 0
        for m in range(count):
            if m == best_component:
                out[m] = 1
            else:
                out[m] = 0 if hard_assignment or out[m] < best - 20 else expf(out[m] - best)
            total += out[m]
        return total

    def compute_component_posteriors(
        self,
        frame_indices: cython.int[::1],
        states: cython.int[::1],
        state_posteriors: cython.double[::1],
        constants: cython.float[::1],
        hard_assignment: cython.bint,
        min_posterior: cython.double,
    ):
        """Distribute sparse state posteriors over the states' mixture components.

        Args:
            frame_indices: Frame of each state posterior, of shape (N,).
            states: State of each state posterior, of shape (N,).
            state_posteriors: The posteriors, of shape (N,).
            constants: Constant term of each component's log density.
            hard_assignment: Assign all of a state's posterior to its best component.
            min_posterior: Smaller posteriors are discarded.

        Returns:
            Arrays of frame indices, component rows and posteriors, of equal length.
        """
        stream_count: cython.Py_ssize_t = self.stream_weights.shape[1]
        densities: cython.p_float = cython.address(self.densities[0, 0])
        capacity: cython.Py_ssize_t = states.shape[0] * stream_count * self.densities.shape[0]
        outputs = np.empty(capacity, np.intc), np.empty(capacity, np.intc), np.empty(capacity)
        output_frame_indices: cython.int[::1] = outputs[0]
        output_rows: cython.int[::1] = outputs[1]
        output_posteriors: cython.double[::1] = outputs[2]
        output_count: cython.Py_ssize_t = 0
        index: cython.Py_ssize_t
        stream: cython.Py_ssize_t
        m: cython.int
        with cython.nogil:
            for index in range(frame_indices.shape[0]):
                if state_posteriors[index] < min_posterior:
                    continue
                for stream in range(stream_count):
                    first: cython.int = self.first_component[states[index] * stream_count + stream]
                    count: cython.int = (
                        self.first_component[states[index] * stream_count + stream + 1] - first
                    )
                    total: cython.float = self.compute_relative_densities(
                        cython.address(self.frames[frame_indices[index], 0]),
                        self.first_column[stream + 1] - self.first_column[stream],
                        first,
                        count,
                        cython.address(constants[0]),
                        hard_assignment,
                    )
                    scale: cython.double = state_posteriors[index] / total
                    for m in range(count):
                        if densities[m] * scale >= min_posterior:
                            output_frame_indices[output_count] = frame_indices[index]
                            output_rows[output_count] = first + m
                            output_posteriors[output_count] = densities[m] * scale
                            output_count += 1
        return outputs[0][:output_count], outputs[1][:output_count], outputs[2][:output_count]

    def accumulate_moments(
        self,
        frame_indices: cython.int[::1],
        rows: cython.int[::1],
        posteriors: cython.double[::1],
        widths: cython.int[::1],
        occupancy: cython.double[::1],
        sums: cython.double[:, ::1],
        squares: cython.double[:, ::1],
    ):
        """Add posterior-weighted moments about the means to `occupancy`, `sums` and `squares`.

        The first three arguments are the result of `compute_component_posteriors`.
        """
        index: cython.Py_ssize_t
        d: cython.Py_ssize_t
        with cython.nogil:
            for index in range(frame_indices.shape[0]):
                row: cython.int = rows[index]
                posterior: cython.double = posteriors[index]
                occupancy[row] += posterior
                x = cython.address(self.frames[frame_indices[index], self.column[row]])
                mean: cython.p_float = cython.address(self.means[row, 0])
                sum_row: cython.p_double = cython.address(sums[row, 0])
                square_row: cython.p_double = cython.address(squares[row, 0])
                for d in range(widths[row]):
                    residual: cython.double = cython.cast(cython.double, x[d]) - mean[d]
                    sum_row[d] += posterior * residual
                    square_row[d] += posterior * residual * residual
