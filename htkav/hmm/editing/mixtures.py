"""Changing the number of components in mixtures."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np

from htkav.formats.models import MAX_MIXTURES, MIN_WEIGHT, Array, Gaussian, Mixture, ModelSet, State
from htkav.hmm.editing.tying import share_or_copy

PERTURBATION = 0.2  # In standard deviations.
_GCONST_OUTLIER_DEVIATIONS = 4  # From the HTK Book's description of MU.


def compute_min_gconst(models: ModelSet) -> float:
    """Return the GCONST four standard deviations below the mean GCONST of `models`."""
    gconsts = np.array([gaussian.gconst for _, gaussian in models.gaussians()])
    return float(gconsts.mean() - _GCONST_OUTLIER_DEVIATIONS * gconsts.std() - 1e-6)


def split_mixture(mixture: Mixture, count: int, *, min_gconst: float = -np.inf) -> None:
    """Split components in place, by descending weight, each once before any twice (HHEd's MU).

    Args:
        mixture: The mixture to modify.
        count: Required number of active components.
        min_gconst: A component with a lower GCONST is not split, unless all have one.
    """
    components = mixture.get_active_components()
    active_slots = {slot for slot, _ in components}
    candidates = [slot for slot, gaussian in components if gaussian.gconst >= min_gconst]
    split_counts = dict.fromkeys(candidates or active_slots, 0)

    def get_priority(slot: int) -> tuple[np.float32, int]:
        # Weights that are equal in single precision tie, and the lower slot is split first.
        return np.float32(mixture.weights[slot] - split_counts[slot]), -slot

    while len(active_slots) < count:
        slot = max(split_counts, key=get_priority)
        new_slot = next(i for i in range(len(mixture.weights) + 1) if i not in active_slots)
        if new_slot == len(mixture.weights):
            mixture.weights.append(0.0)
            mixture.components.append(None)
        parent = mixture.components[slot]
        assert parent
        mean = parent.mean.values
        offset = PERTURBATION * np.sqrt(parent.variance.values)
        for child_slot, child_mean in ((slot, mean + offset), (new_slot, mean - offset)):
            variance = share_or_copy(parent.variance)
            mixture.components[child_slot] = Gaussian(Array(child_mean), variance)
        mixture.weights[slot] = mixture.weights[new_slot] = mixture.weights[slot] / 2
        split_counts[slot] = split_counts[new_slot] = split_counts[slot] + 1
        active_slots.add(new_slot)


def merge_gaussians(components: Iterable[tuple[float, Gaussian]]) -> Gaussian:
    """Return the Gaussian with the mean and variance of a mixture of (weight, Gaussian) pairs."""
    weights, gaussians = zip(*components, strict=True)
    means = np.array([gaussian.mean.values for gaussian in gaussians])
    variances = np.array([gaussian.variance.values for gaussian in gaussians])
    mean = np.average(means, axis=0, weights=weights)
    variance = np.average(variances + (means - mean) ** 2, axis=0, weights=weights)
    return Gaussian(Array(mean), Array(variance))


def merge_components(mixture: Mixture, count: int) -> None:
    """Merge the pair with the smallest likelihood loss until at most `count` components remain."""
    components = [(mixture.weights[slot], g) for slot, g in mixture.get_active_components()]

    def compute_merge_cost(indices: tuple[int, int]) -> float:
        pair = [components[index] for index in indices]
        merged_gconst = merge_gaussians(pair).gconst
        return sum(weight * (merged_gconst - gaussian.gconst) for weight, gaussian in pair)

    while len(components) > count:
        first, second = min(combinations(range(len(components)), 2), key=compute_merge_cost)
        merged_weight = components[first][0] + components[second][0]
        components[first] = merged_weight, merge_gaussians([components[first], components[second]])
        components[second] = components[-1]
        components.pop()
    total_weight = max(sum(weight for weight, _ in components), MIN_WEIGHT)
    mixture.weights = [weight / total_weight for weight, _ in components]
    mixture.components = [gaussian for _, gaussian in components]


def resize_by_occupancy(
    models: ModelSet,
    occupancy: Mapping[State, float],
    mean_count: float,
    power: float,
    step_count: int,
) -> None:
    """Resize mixtures towards component counts proportional to `occupancy ** power` (HHEd's PS).

    Args:
        models: The set to modify.
        occupancy: Occupancy of each state, in frames.
        mean_count: Target mean number of components per state.
        power: Exponent applied to the occupancy.
        step_count: Number of calls, including this one, over which to reach a larger target.
    """
    states = models.get_states()
    min_gconst = compute_min_gconst(models)
    scales = np.array([occupancy.get(state, 0.0) for state in states]) ** power
    for state, scale in zip(states, (scales / scales.mean()).tolist(), strict=True):
        target_count = int(np.clip(mean_count * scale + 0.5, 1, MAX_MIXTURES))
        for mixture in state.streams:
            current_count = len(mixture.get_active_components())
            if target_count < current_count:
                merge_components(mixture, target_count)
            elif target_count > current_count:
                growth_factor = (target_count / current_count) ** (1 / step_count)
                next_count = max(round(current_count * growth_factor), current_count + 1)
                split_mixture(mixture, next_count, min_gconst=min_gconst)


def smooth_variances(mixtures: Sequence[tuple[float, Mixture]], prior_frames: float) -> None:
    """Interpolate each component's variance in place with the weighted average of all of them.

    Args:
        mixtures: Pairs of an occupancy in frames and a mixture. Unoccupied mixtures are skipped.
        prior_frames: Interpolation weight of the average, in frames.
    """
    components = [
        (frame_count, mixture.weights[slot], gaussian.variance)
        for frame_count, mixture in mixtures
        if frame_count
        for slot, gaussian in mixture.get_active_components()
    ]
    average = np.average(
        [variance.values for _, _, variance in components],
        axis=0,
        weights=[weight for _, weight, _ in components],
    )
    for frame_count, weight, variance in components:
        occupancy = frame_count * weight
        weighted_sum = occupancy * variance.values + prior_frames * average
        variance.values = weighted_sum / (occupancy + prior_frames)
