"""Whether two recognisers differ on the same utterances."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

lazy import numpy as np
lazy from scipy.special import stdtr

from htkav.errors import HtkavError, format_list
from htkav.evaluation.wer import WordErrors, compute_bootstrap_interval
from htkav.formats.results import Pair


class Comparison(NamedTuple):
    """The second system against the first.

    Attributes:
        difference: Its word error rate less the first's, in percentage points.
        interval: The 95% interval of that, from resampling the utterances of both together.
        p_value: The two-sided probability of so large a difference between equal systems, by the
            matched-pairs sentence-segment test (Gillick and Cox, 1989).
        segment_count: The segments in which either system has an error.
    """

    difference: float
    interval: list[float]
    p_value: float
    segment_count: int


def _locate_errors(alignment: Sequence[Pair]) -> list[int]:
    """Return the errors before the first reference word, in it, before the next, and so on."""
    error_counts = [0]
    for reference, hypothesis in alignment:
        if reference is None:
            error_counts[-1] += 1
        else:
            error_counts += [int(reference != hypothesis), 0]
    return error_counts


def _iterate_differences(first: Sequence[Pair], second: Sequence[Pair]) -> Iterator[int]:
    """Yield the second's excess of errors in each segment of an utterance that has any.

    Two adjacent words that both systems have right end a segment, as the errors on their two sides
    are nearly independent.
    """
    pairs = list(zip(_locate_errors(first), _locate_errors(second), strict=True))
    segment: list[int] = []
    for index, (first_count, second_count) in enumerate(pairs):
        if first_count or second_count:
            segment.append(second_count - first_count)
        elif segment and index % 2 and pairs[index : index + 3] == [(0, 0)] * 3:
            yield sum(segment)
            segment = []
    if segment:
        yield sum(segment)


def _compute_p_value(differences: Sequence[int]) -> float:
    """Apply Student's t-test to the mean or, if all values are equal, the sign test."""
    count = len(differences)
    if len(set(differences)) < 2:
        return 2 * 0.5**count if any(differences) else 1.0
    statistic = np.mean(differences) / np.sqrt(np.var(differences, ddof=1) / count)
    return float(2 * stdtr(count - 1, -abs(statistic)))


def compare_systems(first: WordErrors, second: WordErrors) -> Comparison:
    """Test the difference between two results of `compute_wer` on the same references."""
    ids = first.references | second.references
    if unpaired := [i for i in ids if first.references.get(i) != second.references.get(i)]:
        raise HtkavError(
            f"the systems are not scored on the same utterances: {format_list(unpaired)}; "
            "give --list to count a missing hypothesis as deletions"
        )
    differences = [
        difference
        for name in ids
        for difference in _iterate_differences(
            first.get_alignment(name), second.get_alignment(name)
        )
    ]
    counts = [
        (second.utterances[name].errors - counts.errors, counts.words)
        for name, counts in first.utterances.items()
    ]
    return Comparison(
        second.wer - first.wer,
        compute_bootstrap_interval(counts),
        _compute_p_value(differences),
        len(differences),
    )
