"""Praat's TextGrid files, long or short: their interval tiers."""

import codecs
import re
from collections.abc import Mapping, Sequence

from praatio.utilities.constants import INTERVAL_TIER
from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import getTextgridAsStr, parseTextgridStr

from htkav.errors import HtkavError
from htkav.formats.labels import Label
from htkav.formats.parameters import UNITS_PER_SECOND
from htkav.utils.files import PathLike, decode_lines, read_bytes, write_file

# praatio ignores the declared numbers of tiers and entries, and so accepts a truncated file.
_TIER_COUNT = re.compile(r"<exists>\D*(\d+)")
_ENTRY_COUNT = re.compile(r'"(?:Interval|Text)Tier"\n.*\n.*\n.*\n\D*(\d+)')
# It also drops the sign of a time, and refuses an exponent.
_UNSUPPORTED_TIME = re.compile(r"^((?:xmin|xmax|number) ?= ?)(-\S+|[\d.]+[eE]\S+)$", re.MULTILINE)


def _read_text(path: PathLike) -> str:
    """Return the file's text with the line layout that praatio expects."""
    data = read_bytes(path)
    if data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)):  # As Praat saves non-ASCII.
        data = data.decode("utf-16").encode()
    lines = list(filter(None, map(str.strip, decode_lines(path, data, strict=True))))
    text = "\n".join([*lines[:2], "", *lines[2:], ""])
    text = re.sub(r"^(\w+)\s*=\s*", r"\1 = ", text, flags=re.MULTILINE)
    return _UNSUPPORTED_TIME.sub(lambda match: f"{match[1]}{max(float(match[2]), 0):.9f}", text)


def _convert_to_htk_time(seconds: str | float) -> float:
    return round(float(seconds) * UNITS_PER_SECOND)


def read_textgrid(path: PathLike) -> dict[str, list[Label]]:
    """Read the non-empty intervals of each tier. Times are in 100 ns.

    A duplicate tier name gets the suffix `_2`, `_3` and so on.
    """
    tiers: dict[str, list[Label]] = {}
    try:
        text = _read_text(path)
        parsed_tiers = parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
        declared_counts = _TIER_COUNT.findall(text)[:1] + _ENTRY_COUNT.findall(text)
        counts = [len(parsed_tiers), *(len(tier["entries"]) for tier in parsed_tiers)]
        if list(map(int, declared_counts)) != counts:
            raise ValueError
        for tier in (tier for tier in parsed_tiers if tier["class"] == INTERVAL_TIER):
            names = (f"{tier['name']}_{number}" for number in range(2, len(tiers) + 3))
            name = next(name for name in (tier["name"], *names) if name not in tiers)
            tiers[name] = [
                Label(label, _convert_to_htk_time(start), _convert_to_htk_time(end))
                for start, end, label in tier["entries"]
                if label
            ]
    except PraatioException, ValueError, LookupError, AttributeError, OverflowError:
        raise HtkavError(f"{path}: is not a whole TextGrid in Praat's text format") from None
    return tiers


def write_textgrid(path: PathLike, tiers: Mapping[str, Sequence[Label]], length: float) -> None:
    """Write timed labels as tiers from 0 to `length`, with empty intervals in the gaps."""
    span = {"xmin": 0, "xmax": length / UNITS_PER_SECOND}
    praat_tiers = []
    for name, labels in tiers.items():
        entries = [
            ((label.start or 0) / UNITS_PER_SECOND, (label.end or 0) / UNITS_PER_SECOND, label.name)
            for label in labels
        ]
        praat_tiers.append(span | {"class": INTERVAL_TIER, "name": name, "entries": entries})
    try:
        text = getTextgridAsStr(span | {"tiers": praat_tiers}, "long_textgrid", True)
    except PraatioException as error:
        raise HtkavError(f"{path}: cannot be written: {error}") from None
    write_file(path, text)
