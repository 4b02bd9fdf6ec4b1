"""The expectation step of training: posteriors and sufficient statistics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.hmm import kernels
from htkav.hmm.packed import PackedModels
from htkav.hmm.topology import IntArray, compute_offsets

_trellis = kernels.load_kernel("trellis")

MIN_POSTERIOR = math.exp(-10)  # As in HTK, smaller component posteriors are discarded.


class Example(NamedTuple):
    """Frames (T, D), and their model sequence as indices into `PackedModels.hmms`."""

    frames: Features
    chain: Sequence[int]


@dataclass
class Statistics:
    """Sufficient statistics. `sums` and `squares` are centred on the packed means."""

    occupancy: FloatArray  # (component_count,)
    sums: FloatArray  # (component_count, width)
    squares: FloatArray  # (component_count, width)
    arc_counts: FloatArray  # (arc_count,)
    example_counts: FloatArray  # (model_count,): the number of occurrences of each model.
    log_likelihood: float = 0.0
    frame_count: int = 0

    @classmethod
    def create_empty(cls, packed: PackedModels) -> Statistics:
        """Return zero statistics in the shapes that `packed` requires."""
        return cls(
            occupancy=np.zeros(len(packed.means)),
            sums=np.zeros(packed.means.shape),
            squares=np.zeros(packed.means.shape),
            arc_counts=np.zeros(len(packed.topology.arc_step)),
            example_counts=np.zeros(len(packed.hmms)),
        )

    def add(self, other: Statistics) -> None:
        """Add `other` to these statistics in place."""
        for name, value in vars(other).items():
            vars(self)[name] += value

    def compute_state_occupancy(self, packed: PackedModels) -> FloatArray:
        """Return the occupancy of each state's first stream in frames, of shape (state_count,)."""
        mixture_occupancy = np.add.reduceat(self.occupancy, packed.first_component[:-1])
        return mixture_occupancy[:: len(packed.models.widths)]


class Posteriors(NamedTuple):
    """Sparse posteriors: `values[n]` is that of component `rows[n]` at `frame_indices[n]`."""

    frame_indices: IntArray
    rows: IntArray
    values: FloatArray

    def add_to(self, statistics: Statistics, packed: PackedModels, frames: Features) -> None:
        """Add the moments of `frames` (T, D) about the means of `packed` to `statistics`.

        `packed` and `frames` may differ from those that the posteriors were computed with.
        """
        packed.create_scorer(frames).accumulate_moments(
            *self, packed.width, statistics.occupancy, statistics.sums, statistics.squares
        )


def compute_posteriors(
    packed: PackedModels,
    examples: Sequence[Example],
    *,
    beams: Sequence[float] = (math.inf,),
    viterbi: bool = False,
    use_stream_weights: bool = False,
    min_posterior: float = MIN_POSTERIOR,
) -> tuple[Posteriors, Statistics, FloatArray]:
    """Compute the component posteriors of each frame.

    Args:
        packed: The models.
        examples: Utterances. Frame indices refer to their concatenated frames.
        beams: Beam widths to try for each example, until one leaves a path.
        viterbi: Assign each frame to the component of highest density on the best path, instead
            of summing over all paths (Baum-Welch).
        use_stream_weights: Apply the states' stream weights.
        min_posterior: Minimum posterior; smaller ones are discarded.

    Returns:
        The posteriors; statistics without `occupancy`, `sums` and `squares`, which
        `Posteriors.add_to` adds; and each example's log likelihood. An example without a path is
        skipped, and its log likelihood is -inf.
    """
    statistics = Statistics.create_empty(packed)
    frames = np.concatenate([example.frames for example in examples])
    scorer = packed.create_scorer(frames, use_stream_weights=use_stream_weights)
    frame_counts = [len(example.frames) for example in examples]
    chain_lengths = [len(example.chain) for example in examples]
    chains = np.array([model for example in examples for model in example.chain], np.intc)
    chain_starts = compute_offsets(chain_lengths)
    node_offsets = compute_offsets(np.diff(packed.topology.first_node)[chains])
    trellis = _trellis.Trellis(
        packed.topology,
        scorer,
        statistics.arc_counts,
        viterbi,
        min_posterior=min_posterior,
        max_frames=max(frame_counts),
        max_models=max(chain_lengths),
        max_nodes=int(np.diff(node_offsets[chain_starts]).max()),
    )
    log_likelihoods = np.empty(len(examples))
    frame_starts = compute_offsets(frame_counts)
    trellis.run(chains, chain_starts, frame_starts, np.array(beams, float), log_likelihoods)
    constants = packed.log_normalisers if viterbi else packed.constants
    state_posteriors = trellis.get_state_posteriors()
    posteriors = Posteriors(
        *scorer.compute_component_posteriors(*state_posteriors, constants, viterbi, min_posterior)
    )

    has_path = np.isfinite(log_likelihoods)
    aligned_models = chains[np.repeat(has_path, chain_lengths)]
    statistics.example_counts += np.bincount(aligned_models, minlength=len(packed.hmms))
    statistics.log_likelihood = float(log_likelihoods[has_path].sum())
    statistics.frame_count = int(np.dot(frame_counts, has_path))
    return posteriors, statistics, log_likelihoods


def accumulate_statistics(
    packed: PackedModels, examples: Sequence[Example], **options: Any
) -> tuple[Statistics, FloatArray]:
    """Return complete statistics and log likelihoods. `options` go to `compute_posteriors`."""
    posteriors, statistics, log_likelihoods = compute_posteriors(packed, examples, **options)
    posteriors.add_to(statistics, packed, np.concatenate([example.frames for example in examples]))
    return statistics, log_likelihoods
