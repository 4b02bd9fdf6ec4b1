"""Aligning two label sequences by edit distance, with HResults' costs and tie-breaking."""

from htkav.errors import HtkavError
from htkav.formats.results import Counts, Pair
from htkav.scoring import kernel

if not kernel.COMPILED:
    raise HtkavError("the scoring kernel is not compiled: install htkav with pip")

# The cost of a substitution, and of a deletion or an insertion.
_HTK_COSTS = (10, 7)
_NIST_COSTS = (4, 3)


def compute_edits(reference: list[str], hypothesis: list[str], *, nist: bool = False) -> str:
    """Align two label sequences at minimum cost.

    Args:
        reference: Reference labels.
        hypothesis: Hypothesis labels.
        nist: Use NIST's costs and tie-breaking instead of HTK's.

    Returns:
        A string of H (hit), S (substitution), D (deletion) and I (insertion).
    """
    costs = _NIST_COSTS if nist else _HTK_COSTS
    return kernel.align_sequences(reference, hypothesis, *costs, prefer_deletion=nist)


def pair_labels(reference: list[str], hypothesis: list[str], edits: str) -> list[Pair]:
    """Return a (reference, hypothesis) pair per edit, with None for the missing label."""
    reference_labels = iter(reference)
    hypothesis_labels = iter(hypothesis)
    return [
        (
            None if edit == "I" else next(reference_labels),
            None if edit == "D" else next(hypothesis_labels),
        )
        for edit in edits
    ]


def count_edits(sentence_edits: list[str]) -> Counts:
    """Count hits, errors and correct sentences, given one `compute_edits` result per sentence."""
    all_edits = "".join(sentence_edits)
    correct_count = sum(not edits.strip("H") for edits in sentence_edits)
    return Counts._make([*map(all_edits.count, "HDSI"), len(sentence_edits), correct_count])
