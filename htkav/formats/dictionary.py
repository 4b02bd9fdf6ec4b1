"""Pronunciation dictionaries: `WORD [output] probability phone ...`."""

from collections.abc import Iterable
from functools import lru_cache, partial
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.names import is_number, quote_name, split_fields
from htkav.utils.files import PathLike, read_lines, write_lines


class Pronunciation(NamedTuple):
    """Phones, output symbol (None: the word itself; "": no output) and probability."""

    phones: tuple[str, ...]
    output: str | None = None
    probability: float = 1.0


Dictionary = dict[str, list[Pronunciation]]

_quote_phone = lru_cache(4096)(quote_name)
_quote_octal_phone = lru_cache(4096)(partial(quote_name, octal=True))


def parse_dictionary(path: PathLike, lines: Iterable[str], *, raw: bool = False) -> Dictionary:
    """Parse dictionary `lines`, in any order. `raw` disables quoting and escapes."""
    dictionary: Dictionary = {}
    for line_number, line in enumerate(lines, 1):
        if not (fields := line.split() if raw else split_fields(line)):
            continue
        word, *rest = fields
        output = None
        probability = 1.0
        if rest and rest[0].startswith("[") and rest[0].endswith("]"):
            output = rest.pop(0)[1:-1]
        if rest and is_number(rest[0]):
            probability = float(rest.pop(0))
            if not 0 < probability <= 1:
                message = f'"{word}" has the probability {probability:g}, outside (0, 1]'
                raise HtkavError(f"{path} line {line_number}: {message}", 8050)
        entry = Pronunciation(tuple(map(str, rest)), output, probability)
        dictionary.setdefault(str(word), []).append(entry)
    return dictionary


def read_dictionary(path: PathLike) -> Dictionary:
    """Read a dictionary, sorted or not."""
    return parse_dictionary(path, read_lines(path, 8010))


def format_phones(phones: Iterable[str], *, octal: bool = False) -> str:
    """Format the phones of one dictionary line."""
    return " ".join(map(_quote_octal_phone if octal else _quote_phone, phones))


def format_entry(
    word: str, entry: Pronunciation, *, output: bool, probability: bool, octal: bool = False
) -> str:
    """Format one dictionary line. `output` and `probability` enable those fields."""
    fields = [f"{quote_name(word, octal=octal):<15}"]
    if output:
        symbol = word if entry.output is None else entry.output
        fields.append(f"{quote_name(f'[{symbol}]', octal=octal):<15}")
    if probability:
        fields.append(f"{entry.probability:8.6f}")
    if entry.phones:
        fields.append(format_phones(entry.phones, octal=octal))
    return " ".join(fields)


def write_dictionary(path: PathLike, dictionary: Dictionary) -> None:
    """Write a sorted dictionary, with output symbols and probabilities where they are set."""
    lines = [
        format_entry(
            word, entry, output=entry.output is not None, probability=entry.probability != 1
        )
        for word in sorted(dictionary)
        for entry in dictionary[word]
    ]
    write_lines(path, lines, 8011)
