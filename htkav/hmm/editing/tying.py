"""Sharing parts between models, and copying models."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.models import (
    Array,
    Gaussian,
    Hmm,
    Mixture,
    ModelSet,
    Part,
    State,
    get_child_parts,
)
from htkav.formats.names import compute_name_hash
from htkav.hmm.editing.items import Item

_DEFUNCT_GCONST = -200.0


def share_or_copy[PartType: Part](part: PartType) -> PartType:
    """Return `part` itself if it is a macro, and otherwise a copy."""
    return part if part.name else copy_part(part)


def copy_part[PartType: Part](part: PartType) -> PartType:
    """Return an unnamed deep copy of `part` that still shares the macros inside it."""
    copy: Any
    if isinstance(part, Array):
        copy = Array(part.values.copy())
    elif isinstance(part, Gaussian):
        copy = Gaussian(share_or_copy(part.mean), share_or_copy(part.variance))
    elif isinstance(part, State):
        streams = [
            Mixture(m.weights.copy(), [g and share_or_copy(g) for g in m.components])
            for m in part.streams
        ]
        copy = State(streams, part.weights and share_or_copy(part.weights))
    else:
        assert isinstance(part, Hmm)
        copy = Hmm([share_or_copy(state) for state in part.states], share_or_copy(part.transitions))
    return copy


def add_macro(models: ModelSet, macro_type: str, name: str, part: Part) -> None:
    """Define `part` as the macro `name`. If it already is a macro, a copy keeps the old name."""
    if (macro_type, name) in models.macros:
        raise HtkavError(f'the macro ~{macro_type} "{name}" already exists', 7036)
    if part.name:
        models.define_macro(macro_type, part.name, copy_part(part))
    models.define_macro(macro_type, name, part)


def set_models(models: ModelSet, logical: dict[str, Hmm]) -> None:
    """Replace the models of the set by `logical`, which maps logical names to models."""
    models.logical = logical
    models.macros = {key: part for key, part in models.macros.items() if key[0] != "h"}
    models.macros.update({("h", hmm.name): hmm for hmm in logical.values()})


def _compute_total_gconst(state: State) -> float:
    components = state.streams[0].get_active_components()
    defunct_count = len(state.streams[0].components) - len(components)
    return sum(gaussian.gconst for _, gaussian in components) + defunct_count * _DEFUNCT_GCONST


def tie_items(models: ModelSet, name: str, items: Sequence[Item]) -> Any:
    """Tie `items` to one shared part (HHEd's TI).

    Args:
        models: The set to modify.
        name: Macro name of the shared part.
        items: References to parts of one type.

    Returns:
        The shared part: the state with the largest total GCONST, the average of the means, the
        element-wise maximum of the variances, or for other types the first item.
    """
    macro_type = items[0].macro_type
    parts = [item.get() for item in items]
    if macro_type == "p":
        raise HtkavError(
            "tying whole mixtures is not supported: it creates tied-mixture models", 2640
        )
    if macro_type == "w" and not all(parts):
        raise HtkavError("a state has no stream weights to tie", 2640)
    if macro_type in "uvt" and len({part.values.shape for part in parts}) > 1:
        raise HtkavError("the parts to be tied differ in size", 2630)
    shared_part = max(parts, key=_compute_total_gconst) if macro_type == "s" else parts[0]
    if macro_type in "uv":
        values = np.array([part.values for part in parts])
        shared_part.values = values.mean(axis=0) if macro_type == "u" else values.max(axis=0)
    if macro_type == "h":
        tied_hmms = set(parts)
        shared_part.name = name
        set_models(
            models,
            {key: shared_part if hmm in tied_hmms else hmm for key, hmm in models.logical.items()},
        )
        return shared_part
    add_macro(models, macro_type, name, shared_part)
    for item in items:
        item.put(shared_part)
    return shared_part


def untie_items(models: ModelSet, items: Sequence[Item]) -> None:
    """Replace each tied item by a copy, and remove the macros that are no longer used."""
    if items[0].macro_type in "ph":
        raise HtkavError("mixtures and whole models cannot be untied", 2640)
    old_parts = [item.get() for item in items]
    for item, part in zip(items, old_parts, strict=True):
        if part and part.name:
            item.put(copy_part(part))
    used_parts = find_used_parts(models.logical.values())
    for part in old_parts:
        if part and part not in used_parts:
            models.macros.pop((items[0].macro_type, part.name), None)


def find_used_parts(roots: Iterable[Part]) -> set[Part]:
    """Return `roots` and all the parts that they contain, recursively."""
    visited: set[Part] = set()
    frontier = set(roots)
    while frontier:
        visited |= frontier
        frontier = {child for part in frontier for _, child in get_child_parts(part)} - visited
    return visited


def compact_models(models: ModelSet) -> dict[str, str]:
    """Merge models whose parts are all shared. Return the new logical-to-physical name map."""
    hmms_by_parts: dict[tuple[Part, ...], Hmm] = {}
    representatives = {
        hmm: hmms_by_parts.setdefault((hmm.transitions, *hmm.states), hmm)
        for hmm in models.get_hmms()
    }
    set_models(models, {name: representatives[hmm] for name, hmm in models.logical.items()})
    newest_first = list(reversed(models.logical))  # HTK's order among names with equal hashes.
    return {name: models.logical[name].name for name in sorted(newest_first, key=compute_name_hash)}
