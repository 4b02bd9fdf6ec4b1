"""HHEd's item lists, such as `{(a*,sil).state[2-4].mix}`: references to parts of models."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.formats.models import MIN_WEIGHT, Hmm, State
from htkav.formats.names import compile_wildcard, compute_name_hash, get_base_phone, unescape_name

_NAME = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:\\.|[^\s.,(){}])++"""
_INDEX = r"\s*\[([-\d,\s]+)\]"
_ITEM_SET = re.compile(
    rf"""\s*(\((?:{_NAME}|[\s,.])*+\)|{_NAME})
    (?:\s*\.\s*(?:(transP)|state{_INDEX}
      (?:\s*\.\s*(?:(weights)|(?:stream{_INDEX}\s*\.?\s*)?(mix)?
        (?:{_INDEX}(?:\s*\.\s*(mean|cov))?)?))?))?\s*(?:,|\Z)""",
    re.VERBOSE | re.IGNORECASE,
)


class NameIndex:
    """An index of model names that caches the matches of wildcard patterns."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._index = {name: index for index, name in enumerate(self.names)}
        self._match_cache: dict[str, list[int]] = {}
        self.unknown: list[str] = []  # Names in item lists whose base phone has no model.

    @cached_property
    def _phones(self) -> set[str]:
        return set(map(get_base_phone, self.names))

    def has_phone(self, phone: str) -> bool:
        """Return whether any name is `phone`, in any context."""
        return phone in self._index or phone in self._phones

    def find(self, pattern: str) -> list[int]:
        """Return the indices of the names that match `pattern`."""
        if "*" not in pattern and "?" not in pattern:
            return [self._index[pattern]] if pattern in self._index else []
        if pattern not in self._match_cache:
            literal = max(re.split(r"[*?]", pattern), key=len)  # A cheap filter before the regex.
            fullmatch = compile_wildcard(pattern).fullmatch
            self._match_cache[pattern] = [
                index
                for index, name in enumerate(self.names)
                if literal in name and fullmatch(name)
            ]
        return self._match_cache[pattern]

    def match_patterns(self, patterns: Iterable[str]) -> NDArray[np.bool_]:
        """Return a mask over `names`: true where any of `patterns` matches."""
        mask = np.zeros(len(self.names), bool)
        for pattern in patterns:
            mask[self.find(pattern)] = True
        return mask


class Item(NamedTuple):
    """A reference to a part: `key` is an index into `container`, or an attribute of it.

    `letter` is the part's macro type, or `p` for the whole mixture of a stream.
    """

    macro_type: str
    model: str
    container: Any
    key: int | str

    def get(self) -> Any:
        """Return the referenced part."""
        if isinstance(self.key, str) and self.macro_type != "h":
            return getattr(self.container, self.key)
        return self.container[self.key]

    def put(self, part: Any) -> None:
        """Replace the referenced part by `part`."""
        if isinstance(self.key, str) and self.macro_type != "h":
            setattr(self.container, self.key, part)
        else:
            self.container[self.key] = part


def parse_patterns(text: str) -> list[str]:
    """Return the names or patterns of a comma-separated list, without their quotes."""
    return [
        unescape_name(name[1:-1] if name[0] in "'\"" else name) for name in re.findall(_NAME, text)
    ]


def _select_indices(ranges: str, first: int, count: int) -> list[int]:
    """Return the indices below `count` that `ranges` (like `2-4,7`, from `first`) selects."""
    bounds = [
        (float(low), float(high or low))
        for low, high in re.findall(r"(\d+)\s*(?:-\s*(\d+))?", ranges)
    ]
    return [
        index for index in range(count) if any(low <= index + first <= high for low, high in bounds)
    ]


def _find_state_items(name: str, state: State, match: re.Match[str]) -> Iterator[Item]:
    weights, streams, _, slots, vector = match.groups()[3:]
    if weights:
        yield Item("w", name, state, "weights")
        return
    for stream in _select_indices(streams or "1", 1, len(state.streams)):
        mixture = state.streams[stream]
        if not slots:
            yield Item("p", name, state.streams, stream)
            continue
        for slot in _select_indices(slots, 1, len(mixture.components)):
            if (gaussian := mixture.components[slot]) and mixture.weights[slot] > MIN_WEIGHT:
                if not vector:
                    yield Item("m", name, mixture.components, slot)
                elif vector.lower() == "mean":
                    yield Item("u", name, gaussian, "mean")
                else:
                    yield Item("v", name, gaussian, "variance")


def _find_model_items(logical: dict[str, Hmm], name: str, match: re.Match[str]) -> Iterator[Item]:
    hmm = logical[name]
    if match[2]:
        yield Item("t", name, hmm, "transitions")
    elif not match[3]:
        yield Item("h", name, logical, name)
    else:
        for index in _select_indices(match[3], 2, len(hmm.states)):
            if any(match.groups()[3:]):
                yield from _find_state_items(name, hmm.states[index], match)
            else:
                yield Item("s", name, hmm.states, index)


def find_items(text: str, logical: dict[str, Hmm], names: NameIndex) -> list[Item]:
    """Resolve an item list.

    Args:
        text: The item list, without its braces.
        logical: Maps logical names to models.
        names: An index of the keys of `logical`. Unknown names are appended to `names.unknown`.

    Returns:
        Distinct items of one type, in the order of priority that tying uses.
    """
    item_sets = []
    position = 0
    while text[position:].strip():
        if not (match := _ITEM_SET.match(text, position)):
            raise HtkavError(f'cannot parse the item list at "{text[position:].strip()}"', 7230)
        item_sets.append(match)
        position = match.end()
    items: dict[tuple[int, int | str], Item] = {}
    for match in reversed(item_sets):
        for pattern in parse_patterns(match[1]):
            if not re.search(r"[*?]", pattern) and not names.has_phone(get_base_phone(pattern)):
                names.unknown.append(pattern)
            for name in sorted(
                (names.names[i] for i in names.find(pattern)), key=compute_name_hash
            ):
                for item in _find_model_items(logical, name, match):
                    items.setdefault((id(item.container), item.key), item)
    if len({item.macro_type for item in items.values()}) > 1:
        raise HtkavError("the item list refers to parts of different types", 7231)
    return list(items.values())
