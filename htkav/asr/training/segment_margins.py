"""How far the correct model of each aligned segment outscores its competitors."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from htkav.asr.training.alignment_model import AlignmentModel
from htkav.corpus.lexicon import SHORT_PAUSE, SILENCE
from htkav.formats.lattice import LOG_ZERO
from htkav.formats.models import FloatArray, State
from htkav.formats.parameters import Features

_MAX_MODEL_COUNT = 200
_MAX_SEGMENT_COUNT = 50  # Of one utterance.


def score_linear_models(scores: Features, state_counts: NDArray[np.intp]) -> Features:
    """Return the Viterbi scores of left-to-right models without skips or transition costs.

    Args:
        scores: Log densities of shape (frame_count, ..., sum(state_counts)), model after model.
        state_counts: The number of states in each model.

    Returns:
        Array of shape (..., model_count). It is about `LOG_ZERO` for a model without a path.
    """
    last_states = np.cumsum(state_counts) - 1
    first_states = last_states - state_counts + 1
    best = np.full_like(scores[0], LOG_ZERO)
    best[..., first_states] = scores[0][..., first_states]
    for frame_scores in scores[1:]:
        entering = np.roll(best, 1, axis=-1)
        entering[..., first_states] = LOG_ZERO
        best = np.maximum(best, entering) + frame_scores
    return best[..., last_states]


def _iterate_model_spans(aligned: AlignmentModel, index: int) -> Iterator[tuple[str, int, int]]:
    """Yield the name, the first frame and the end frame of each model of an utterance."""
    segments = aligned.alignments[index]
    first_segments = [segment for segment in segments if segment.starts_model]
    ends = [segment.start for segment in first_segments[1:]] + [segments[-1].end]
    for segment, end in zip(first_segments, ends, strict=True):
        yield segment.model, segment.start, end


def _get_unit(aligned: AlignmentModel, name: str) -> str:
    return aligned.data.units.get(name, name)


def select_competitors(
    aligned: AlignmentModel, indices: Iterable[int], columns: Mapping[State, int]
) -> list[str]:
    """Return the most frequent models of the utterances `indices` whose states have `columns`."""
    counts = Counter(name for i in indices for name, _, _ in _iterate_model_spans(aligned, i))
    names = [
        name
        for name, _ in counts.most_common()
        if _get_unit(aligned, name) != SHORT_PAUSE
        and all(state in columns for state in aligned.models.logical[name].states)
    ]
    return names[:_MAX_MODEL_COUNT]


class SegmentClassifier:
    """Scores each word or phone of the utterance `index` under every model of `competitors`.

    Each stream takes its own best path through a model, so a score is linear in the stream weights
    (Lucey 9.16), and one search for each stream serves all the weights.

    Attributes:
        frame_indices: The frames whose state scores `compute_margins` takes.
    """

    def __init__(
        self,
        aligned: AlignmentModel,
        index: int,
        competitors: list[str],
        columns: Mapping[State, int],
    ) -> None:
        hmms = aligned.models.logical
        spans = [
            (name, start, end)
            for name, start, end in _iterate_model_spans(aligned, index)
            if name in competitors
            and _get_unit(aligned, name) != SILENCE
            and end - start >= len(hmms[name].states)
        ][:_MAX_SEGMENT_COUNT]
        self.frame_indices = [frame for _, start, end in spans for frame in range(start, end)]
        self._ends = np.cumsum([end - start for _, start, end in spans], dtype=int)
        self._correct = [competitors.index(name) for name, _, _ in spans]
        self._units = np.array([_get_unit(aligned, name) for name in competitors])
        self._columns = [columns[state] for name in competitors for state in hmms[name].states]
        self._state_counts = np.array([len(hmms[name].states) for name in competitors])

    def compute_margins(self, scores: Features) -> FloatArray:
        """Return the correct model's log likelihood minus each competitor's.

        Args:
            scores: Log densities of shape (len(frame_indices), version_count, state_count).

        Returns:
            Array of shape (version_count, segment_count, competitor_count). The margin is huge for
            a model of the correct unit, or with more states than the segment has frames.
        """
        margins = []
        segments = np.split(scores, self._ends[:-1])
        for segment, correct in zip(segments, self._correct, strict=True):
            totals = score_linear_models(segment[..., self._columns], self._state_counts)
            is_competitor = self._units != self._units[correct]
            margins.append(totals[:, [correct]] - np.where(is_competitor, totals, LOG_ZERO))
        return np.stack(margins, axis=1, dtype=float)
