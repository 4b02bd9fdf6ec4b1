"""The metadata of an experiment's score: its system and its test condition."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from htkav.errors import HtkavError
from htkav.formats.names import is_number

CLEAN_CONDITION = "clean"
_SNR_NAME = re.compile(r"(-?\d+(?:\.\d+)?)dB")


def parse_tags(options: Iterable[str]) -> dict[str, str]:
    """Parse the values of `--tag`.

    Args:
        options: Strings of the form `KEY=VALUE`.

    Returns:
        Each value by its key.

    Raises:
        HtkavError: An option is malformed, a key is repeated, or `snr` is not a number.
    """
    tags: dict[str, str] = {}
    for option in options:
        key, _, value = option.partition("=")
        if not (key and value):
            raise HtkavError(f'--tag "{option}" is not of the form KEY=VALUE')
        if key in tags:
            raise HtkavError(f'--tag "{option}" repeats the key "{key}"')
        tags[key] = value
    parse_snr(tags)
    return tags


def parse_snr(tags: Mapping[str, str]) -> float | None:
    """Return the tag `snr` in dB, or None if it is absent. Raise `HtkavError` if it is invalid."""
    if (text := tags.get("snr")) is None:
        return None
    if not (is_number(text) and math.isfinite(float(text))):
        raise HtkavError(f'the tag snr="{text}" is not a number of dB')
    return float(text)


def infer_missing_tags(tags: Mapping[str, str], path: Path) -> dict[str, str]:
    """Complete the tags of a score file from its path.

    Args:
        tags: The tags in the file. They take precedence.
        path: `CONDITION/SYSTEM[@STEP].json`, where CONDITION or STEP may be an SNR such as `10dB`.

    Returns:
        Tags that include `system`, and `condition` or `snr`.
    """
    inferred = {"system": path.stem}
    if "condition" not in tags and "snr" not in tags:
        match = _SNR_NAME.fullmatch(path.parent.name)
        inferred |= {"snr": match[1]} if match else {"condition": path.parent.name}
    if "system" not in tags and "@" in path.stem:
        inferred["system"], _, inferred["step"] = path.stem.rpartition("@")
        is_named_condition = inferred.get("condition", CLEAN_CONDITION) != CLEAN_CONDITION
        if is_named_condition and (match := _SNR_NAME.fullmatch(inferred["step"])):
            inferred["snr"] = match[1]
    return inferred | dict(tags)
