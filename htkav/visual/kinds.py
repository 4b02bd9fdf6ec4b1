"""The names of visual features, such as `dct:30+flow-y:2/4`."""

import re
from typing import NamedTuple

from htkav.errors import HtkavError

DEFAULT_COUNT = 120
LIP_SHAPE_KINDS = ("shape", "supervised", "green")
NETWORK_KIND = "cnn"
EXTERNAL_KIND = "external"
COLOURS = ("rg", "ratio", "texture")

_SELECTION = r"(?::(?P<number>[1-9]\d{0,3})|:(?P<band>[1-8])/(?P<band_count>[48]))?"
_TERM_PATTERNS = (
    rf"(?P<name>dct|diff|energy){_SELECTION}",
    r"(?P<name>dwt):(?P<band>[1-8])/(?P<band_count>[48])",
    r"(?P<name>pixels|resized|resized-dwt)(?::(?P<number>[1-8]))?",
    rf"(?P<name>flow|blocks)(?P<size>(?<=s)(?:4|8|16))?(?:-(?P<axes>[xy]))?{_SELECTION}",
    rf"(?P<name>shape|supervised)(?::(?P<colour>{'|'.join(COLOURS)}))?",
    rf"(?P<name>green|{NETWORK_KIND}|{EXTERNAL_KIND})",
)
_SYNTAX_HELP = (
    "dct[:N], dct:B/4, dwt:B/8, energy[:N], pixels, resized, diff[:N], flow[-x|-y][:N], "
    "blocks[4|8|16][-x|-y], shape, supervised, green, cnn[:MODEL] or external:DIR, optionally "
    "joined by +; or none"
)


class VisualPart(NamedTuple):
    """One term of a visual kind: `name:number` or `name:band/band_count`. Omitted ones are 0."""

    name: str
    number: int = 0
    band: int = 0
    band_count: int = 0
    size: int = 8
    axes: str = "xy"
    colour: str = COLOURS[0]


def _match_term(term: str) -> re.Match[str] | None:
    return next(filter(None, (re.fullmatch(pattern, term) for pattern in _TERM_PATTERNS)), None)


def split_kind_paths(text: str) -> tuple[str, dict[str, str]]:
    """Return a visual kind without its paths, and the path of `cnn` and of `external`.

    A `+` belongs to a path unless a valid term follows it.
    """
    terms: list[str] = []
    paths: dict[str, str] = {}
    for term in text.split("+"):
        name, has_path, path = term.partition(":")
        if name in (NETWORK_KIND, EXTERNAL_KIND):
            if name in terms or (not path and (has_path or name == EXTERNAL_KIND)):
                raise HtkavError(f'"{text}": expected at most one cnn[:MODEL] and one external:DIR')
            terms.append(name)
            paths |= {name: path} if path else {}
        elif terms and terms[-1] in paths and not _match_term(term):
            paths[terms[-1]] += f"+{term}"
        else:
            terms.append(term)
    return "+".join(terms), paths


def parse_kind(text: str) -> list[VisualPart]:
    """Parse a visual kind, which has no paths, into its `+`-separated terms."""
    parts = []
    for term in text.split("+"):
        match = _match_term(term)
        fields = {
            key: value for key, value in (match.groupdict() if match else {}).items() if value
        }
        integer_fields = {key: int(value) for key, value in fields.items() if value.isdecimal()}
        if not match or integer_fields.get("band", 0) > integer_fields.get("band_count", 0):
            raise HtkavError(f'"{term}" is not a visual kind: expected {_SYNTAX_HELP}')
        parts.append(VisualPart(**fields | integer_fields))  # type: ignore[arg-type]
    return parts


def needs_colour(text: str) -> bool:
    """Return whether any term of the visual kind requires colour images."""
    return any(part.name in LIP_SHAPE_KINDS for part in parse_kind(text))
