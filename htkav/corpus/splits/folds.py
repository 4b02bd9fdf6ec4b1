"""Dividing utterances into the folds of cross-validation."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence


def assign_folds(
    groups: Sequence[str], strata: Mapping[str, str], fold_count: int, seed: int
) -> list[int]:
    """Return a random fold index for each utterance, so that the folds have about equal sizes.

    Args:
        groups: The group of each utterance. A group is never divided.
        strata: The stratum of each group. Groups of one utterance spread it evenly over the folds.
        fold_count: From 2 to the number of groups. With that number, folds are in name order.
        seed: The seed of the choice.
    """
    sizes = Counter(groups)
    names = sorted(sizes)
    if fold_count < len(names):
        random.Random(seed).shuffle(names)
        names.sort(key=lambda name: (-sizes[name], strata[name]))
    fold_sizes = [0] * fold_count
    fold_indices = {}
    for name in names:
        fold_indices[name] = fold_sizes.index(min(fold_sizes))
        fold_sizes[fold_indices[name]] += sizes[name]
    return [fold_indices[name] for name in groups]
