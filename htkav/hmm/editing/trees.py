"""Tying states with phonetic decision trees, and synthesising unseen models from the trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray, Hmm, ModelSet, State
from htkav.formats.names import get_base_phone
from htkav.formats.trees import Branch, Questions, Split, Tree
from htkav.hmm.editing.items import Item, NameIndex
from htkav.hmm.editing.mixtures import merge_gaussians
from htkav.hmm.editing.tying import set_models, share_or_copy, tie_items

_GAIN_TOLERANCE = 1e-6  # Gains this close differ only by rounding; the earlier question is chosen.


class TreeClusteringConfig(NamedTuple):
    """HHEd's settings for tree-based clustering."""

    threshold: float  # Minimum log likelihood gain of a split.
    min_frames: float = 0.0  # Minimum occupancy of each side of a split.
    merge_leaves: bool = True  # TREEMERGE
    pool_leaves: bool = True  # USELEAFSTATS


def _compute_log_likelihood(moments: FloatArray) -> FloatArray:
    """Return each row's log likelihood under its maximum-likelihood Gaussian."""
    occupancy = np.maximum(moments[..., :1], 1e-30)
    means, squares = np.split(moments[..., 1:] / occupancy, 2, axis=-1)
    variances = np.maximum(squares - means**2, 1e-30)
    return -0.5 * moments[..., 0] * (1 + np.log(2 * np.pi * variances)).sum(axis=-1)


def _compute_moments(states: Sequence[State], occupancy: Mapping[State, float]) -> FloatArray:
    """Return a row of (occupancy, sums..., squares...) for stream 1 of each state."""
    if any(len(state.streams[0].get_active_components()) != 1 for state in states):
        raise HtkavError("tree-based clustering requires single-Gaussian states", 2663)
    gaussians = [state.streams[0].get_active_components()[0][1] for state in states]
    means = np.array([gaussian.mean.values for gaussian in gaussians])
    squares = np.array([gaussian.variance.values for gaussian in gaussians]) + means**2
    frame_counts = np.array([[occupancy.get(state, 0.0)] for state in states])
    return frame_counts * np.hstack([np.ones_like(frame_counts), means, squares])


@dataclass(eq=False)
class _Node:
    """A set of states, with the gain and the question of its best split."""

    members: NDArray[np.intp]
    gain: float
    question: int


def _find_best_split(
    members: NDArray[np.intp], moments: FloatArray, answers: FloatArray, min_frames: float
) -> _Node:
    member_moments = moments[members]
    member_answers = answers[:, members]
    candidates = np.flatnonzero(member_answers.any(axis=1) & ~member_answers.all(axis=1))
    yes_moments = member_answers[candidates] @ member_moments
    no_moments = (1 - member_answers[candidates]) @ member_moments
    gains = _compute_log_likelihood(yes_moments) + _compute_log_likelihood(no_moments)
    gains -= _compute_log_likelihood(member_moments.sum(axis=0))
    gains[np.minimum(yes_moments[:, 0], no_moments[:, 0]) < min_frames] = -np.inf
    if not len(gains):
        return _Node(members, -np.inf, -1)
    best = int(np.argmax(gains >= gains.max() - _GAIN_TOLERANCE))
    return _Node(members, float(gains[best]), int(candidates[best]))


def _merge_leaves(leaves: list[_Node], moments: FloatArray, threshold: float) -> list[list[_Node]]:
    """Pair each leaf, in order, with the later leaf of minimum loss if it is below `threshold`."""
    leaf_moments = np.array([moments[leaf.members].sum(axis=0) for leaf in leaves])
    leaf_scores = _compute_log_likelihood(leaf_moments)
    remaining = list(range(len(leaves)))
    groups = []
    while remaining:
        first = remaining.pop(0)
        groups.append([leaves[first]])
        merged_scores = _compute_log_likelihood(leaf_moments[first] + leaf_moments[remaining])
        losses = leaf_scores[first] + leaf_scores[remaining] - merged_scores
        if remaining and losses.min() < threshold:
            groups[-1].append(leaves[remaining.pop(int(losses.argmin()))])
    return groups


def build_tree(
    models: ModelSet,
    macro_prefix: str,
    items: Sequence[Item],
    questions: Mapping[str, NDArray[np.bool_]],
    occupancy: dict[State, float],
    config: TreeClusteringConfig,
) -> Tree:
    """Cluster states with a decision tree, and tie each leaf's states in place (HHEd's TB).

    Args:
        models: The set to modify.
        macro_prefix: Prefix of the tied states' macro names.
        items: The states to cluster, each with one Gaussian in stream 1.
        questions: Each question's answers, of shape (len(items),).
        occupancy: Occupancy of each state, in frames. The tied states are added to it.
        config: Thresholds and options.

    Returns:
        The tree, whose leaves are macro names.
    """
    moments = _compute_moments([item.get() for item in items], occupancy)
    question_names = list(questions)
    answers = np.array(list(questions.values()), float).reshape(len(questions), len(items))
    leaves = [_find_best_split(np.arange(len(items)), moments, answers, config.min_frames)]
    children: dict[_Node, list[_Node]] = {}
    while (best := max(leaves, key=lambda leaf: leaf.gain)).gain > config.threshold:
        is_yes = answers[best.question, best.members] > 0
        children[best] = [
            _find_best_split(best.members[mask], moments, answers, config.min_frames)
            for mask in (is_yes, ~is_yes)
        ]
        index = leaves.index(best)
        leaves[index : index + 1] = children[best]

    groups = _merge_leaves(leaves, moments, config.threshold if config.merge_leaves else -np.inf)
    branches: dict[_Node, Branch] = {node: index for index, node in enumerate(children)}
    for group_index, group in enumerate(groups):
        name = f"{macro_prefix}{len(groups) - group_index}"
        branches |= dict.fromkeys(group, name)
        members = [items[index] for leaf in group for index in leaf.members.tolist()]
        states = [item.get() for item in members]
        components = [
            (occupancy.get(state, 0.0), state.streams[0].get_active_components()[0][1])
            for state in states
        ]
        tied_state = tie_items(models, name, members)
        occupancy[tied_state] = sum(frame_count for frame_count, _ in components)
        if config.pool_leaves and occupancy[tied_state]:
            gaussian = merge_gaussians(components)
            if (floor := models.get_variance_floor(0)) is not None:
                gaussian.variance.values = np.maximum(gaussian.variance.values, floor)
            mixture = tied_state.streams[0]
            mixture.components[mixture.get_active_components()[0][0]] = gaussian
    splits = [
        Split(question_names[node.question], branches[no], branches[yes])
        for node, (yes, no) in children.items()
    ]
    root = 0 if splits else branches[leaves[0]]
    return Tree(get_base_phone(items[0].model), int(items[0].key) + 2, root, splits)


def _assign_to_leaves(
    tree: Tree, members: NDArray[np.intp], answers: Mapping[str, NDArray[np.bool_]]
) -> list[tuple[str, list[int]]]:
    """Return pairs of a leaf's macro name and the `members` that reach that leaf."""
    assignments = []
    queue = [(tree.root, members)]
    for branch, group in queue:
        if isinstance(branch, str):
            assignments.append((branch, group.tolist()))
        elif len(group):
            question, no, yes = tree.nodes[branch]
            is_yes = answers[question][group]
            queue += [(no, group[~is_yes]), (yes, group[is_yes])]
    return assignments


def add_unseen_models(
    models: ModelSet, names: Sequence[str], questions: Questions, trees: Sequence[Tree]
) -> None:
    """Make `names` the logical models, synthesising the missing ones from `trees` (HHEd's AU)."""
    unseen = NameIndex(name for name in names if name not in models.logical)
    answers = {name: unseen.match_patterns(patterns) for name, patterns in questions.items()}
    templates = {get_base_phone(hmm.name): hmm for hmm in reversed(models.get_hmms())}
    trees_by_state = {(tree.phone, tree.state): tree for tree in trees}
    indices_by_phone: dict[str, list[int]] = {}
    for index, name in enumerate(unseen.names):
        indices_by_phone.setdefault(get_base_phone(name), []).append(index)
    new_hmms: dict[int, Hmm] = {}
    for phone, indices in indices_by_phone.items():
        error_prefix = f'cannot synthesise "{unseen.names[indices[0]]}"'
        if not (template := templates.get(phone)):
            raise HtkavError(f'{error_prefix}: there is no model of "{phone}"', 2662)
        for index in indices:
            new_hmms[index] = Hmm([], share_or_copy(template.transitions), unseen.names[index])
        for number in range(2, len(template.states) + 2):
            if not (tree := trees_by_state.get((phone, number))):
                raise HtkavError(f"{error_prefix}: there is no tree for {phone}[{number}]", 2662)
            for leaf, group in _assign_to_leaves(tree, np.array(indices), answers):
                if not isinstance(state := models.macros.get(("s", leaf)), State):
                    raise HtkavError(f'the trees refer to the undefined state "{leaf}"', 2635)
                for index in group:
                    new_hmms[index].states.append(state)
    name_set = set(names)
    logical = {name: hmm for name, hmm in models.logical.items() if name in name_set}
    logical |= {name: new_hmms[index] for index, name in enumerate(unseen.names)}
    set_models(models, logical)
