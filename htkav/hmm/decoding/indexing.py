"""Operations on arrays of indices, with which graphs are built without a loop over their nodes."""

import numpy as np
from numpy.typing import NDArray

from htkav.formats.ngrams.model import IndexArray


def find_distinct(*columns: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Number the distinct rows of non-negative `columns`, in lexicographic order.

    Returns:
        The first row that has each distinct value, and the number of each row's value.
    """
    keys = np.ravel_multi_index(columns, [column.max(initial=0) + 1 for column in columns])
    _, first_rows, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return first_rows, numbers


def list_pairs(first_count: int, second_count: int) -> tuple[IndexArray, IndexArray]:
    """Return all pairs of an index below `first_count` and an index below `second_count`."""
    return np.divmod(np.arange(first_count * second_count), max(second_count, 1))


def expand_ranges(
    starts: NDArray[np.integer], sizes: NDArray[np.integer]
) -> tuple[IndexArray, IndexArray]:
    """Return a pair (row, value) for each value in each row's range of `sizes` from `starts`."""
    rows = np.arange(len(sizes)).repeat(sizes)
    return rows, (starts - sizes.cumsum() + sizes)[rows] + np.arange(len(rows))


def list_group_members(groups: IndexArray, queries: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Return all pairs (i, j) with `queries[i] == groups[j]`, of non-negative values, sorted."""
    sizes = np.bincount(groups, minlength=queries.max(initial=0) + 1)
    rows, positions = expand_ranges((np.cumsum(sizes) - sizes)[queries], sizes[queries])
    return rows, np.argsort(groups, kind="stable")[positions]
