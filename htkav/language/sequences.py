"""Edit operations common to label sequences and pronunciations."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.names import join_context


class ContextRule(NamedTuple):
    """How `add_contexts` converts phones to biphones or triphones."""

    left: bool  # Add left contexts.
    right: bool  # Add right contexts.
    start_context: str | None = None  # The left context of the first phone.
    end_context: str | None = None  # The right context of the last phone.
    boundaries: Collection[str] = ()  # These neither have nor act as a context.
    transparent: Collection[str] = ()  # These are skipped when their neighbours' contexts are set.


def parse_context_rule(command: str, arguments: Sequence[str]) -> ContextRule:
    """Return the rule for an LC, RC or TC command with `arguments`."""
    rule = ContextRule(left=command != "RC", right=command != "LC")
    if arguments:
        return rule._replace(start_context=arguments[0], end_context=arguments[-1])
    return rule


def _find_left_contexts(
    names: Sequence[str], context: str | None, rule: ContextRule
) -> list[str | None]:
    contexts = []
    for name in names:
        contexts.append(context)
        if name not in rule.transparent:
            context = None if name in rule.boundaries else name
        elif len(contexts) == 1:
            context = None
    return contexts


def add_contexts(names: Sequence[str], rule: ContextRule) -> list[str]:
    """Convert phones to biphones or triphones according to `rule`."""
    lefts: list[str | None] = [None] * len(names)
    rights: list[str | None] = [None] * len(names)
    if rule.left:
        lefts = _find_left_contexts(names, rule.start_context, rule)
    if rule.right:
        rights = _find_left_contexts(names[::-1], rule.end_context, rule)[::-1]
    return [
        name if name in rule.boundaries else join_context(left, name, right)
        for left, name, right in zip(lefts, names, rights, strict=True)
    ]


def partition_by_pattern(
    names: Sequence[str], pattern: Sequence[str]
) -> Iterator[tuple[int, int, bool]]:
    """Yield (start, end, is_match) for each occurrence of `pattern` and for each other name."""
    pattern = tuple(pattern)
    start = 0
    while start < len(names):
        is_match = (
            names[start] == pattern[0] and tuple(names[start : start + len(pattern)]) == pattern
        )
        end = start + (len(pattern) if is_match else 1)
        yield start, end, is_match
        start = end


def find_in_context(
    names: Sequence[str], pattern: Sequence[str], context_sets: Mapping[str, Collection[str]]
) -> list[int]:
    """Find the occurrences of a name in a given context.

    Args:
        names: The sequence to search.
        pattern: (left, name, right). Contexts are keys of `context_sets`; `*` matches anything.
        context_sets: The sets of names that DC commands define.

    Returns:
        The matching indices into `names`.
    """
    left, name, right = pattern
    if undefined := {left, right} - {"*", *context_sets}:
        raise HtkavError(f'the context "{min(undefined)}" has not been defined by DC', 1230)

    def matches_context(context: str, index: int) -> bool:
        return context == "*" or (0 <= index < len(names) and names[index] in context_sets[context])

    indices = (index for index, candidate in enumerate(names) if name in (candidate, "*"))
    return [i for i in indices if matches_context(left, i - 1) and matches_context(right, i + 1)]
