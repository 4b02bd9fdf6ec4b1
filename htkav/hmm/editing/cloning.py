"""Creating models from copies of those in a set."""

from collections.abc import Sequence
from typing import Any

from htkav.errors import HtkavError
from htkav.formats.models import Gaussian, Hmm, ModelSet, Part, State
from htkav.formats.names import get_base_phone, join_context, split_context
from htkav.hmm.editing.tying import add_macro, copy_part, set_models, share_or_copy


def clone_models(models: ModelSet, names: dict[str, str]) -> None:
    """Replace the models by copies under new names, such as triphones (HHEd's CL).

    Args:
        models: The set to modify.
        names: Maps logical to physical names. Each physical model is a copy of the model with
            its name, or else of the model of its base phone.
    """
    copies: dict[str, Hmm] = {}
    for name in dict.fromkeys(names.values()):
        source = models.logical.get(name) or models.logical.get(get_base_phone(name))
        if not source:
            raise HtkavError(
                f'there is no model "{get_base_phone(name)}" to clone as "{name}"', 2662
            )
        copies[name] = copy_part(source)
        copies[name].name = name
    set_models(models, {logical: copies[physical] for logical, physical in names.items()})


def join_biphones(models: ModelSet, triphones: Sequence[str]) -> dict[str, str]:
    """Replace the models by triphones built from biphones (HHEd's MT).

    Args:
        models: The set to modify.
        triphones: Names `x-y+z`. Each is a copy of `y+z` with the first state of `x-y`.

    Returns:
        The new HMM list, which maps logical to physical names.
    """
    hmms_by_biphones: dict[tuple[Hmm, Hmm], Hmm] = {}
    logical = {}
    for name in triphones:
        left, phone, right = split_context(name)
        biphones = join_context(left, phone, None), join_context(None, phone, right)
        if missing := [biphone for biphone in biphones if biphone not in models.logical]:
            raise HtkavError(f'there is no model "{missing[0]}" to build "{name}" from', 2635)
        left_hmm, right_hmm = (models.logical[biphone] for biphone in biphones)
        if name not in models.logical and (left_hmm, right_hmm) not in hmms_by_biphones:
            hmm = copy_part(right_hmm)
            hmm.name = name
            hmm.states[0] = share_or_copy(left_hmm.states[0])
            hmms_by_biphones[left_hmm, right_hmm] = hmm
        logical[name] = models.logical.get(name) or hmms_by_biphones[left_hmm, right_hmm]
    set_models(models, logical)
    return {name: hmm.name for name, hmm in logical.items()}


def _duplicate_with_suffix(models: ModelSet, macro_types: str, suffix: str) -> dict[str, Hmm]:
    copies: dict[Part, Part] = {}

    def add_suffix(name: str) -> str:
        left, phone, right = split_context(name)
        return join_context(left, phone + suffix, right)

    def duplicate_part(macro_type: str, part: Any) -> Any:
        """Return the copy of `part`, or `part` itself if it is a macro that stays shared."""
        if part is None or (part.name and macro_type not in macro_types + "h"):
            return part
        if part.name and part in copies:
            return copies[part]
        copies[part] = copy = copy_part(part)
        if isinstance(copy, Hmm):
            copy.states = [duplicate_part("s", state) for state in copy.states]
            copy.name = add_suffix(part.name)
            copy.transitions = duplicate_part("t", copy.transitions)
        elif isinstance(copy, State):
            copy.weights = duplicate_part("w", copy.weights)
            for mixture in copy.streams:
                mixture.components = [duplicate_part("m", g) for g in mixture.components]
        elif isinstance(copy, Gaussian):
            copy.mean = duplicate_part("u", copy.mean)
            copy.variance = duplicate_part("v", copy.variance)
        if part.name and macro_type != "h":
            add_macro(models, macro_type, part.name + suffix, copy)
        return copy

    return {add_suffix(name): duplicate_part("h", hmm) for name, hmm in models.logical.items()}


def duplicate_models(models: ModelSet, macro_types: str, suffixes: Sequence[str]) -> None:
    """Add a copy of every model for each suffix (HHEd's DP).

    Args:
        models: The set to modify.
        macro_types: Type letters of the macros to copy. Other macros stay shared.
        suffixes: Appended to the base phone of each model name, and to each copied macro's name.
    """
    logical = dict(models.logical)
    for suffix in suffixes:
        logical |= _duplicate_with_suffix(models, macro_types, suffix)
    set_models(models, logical)
