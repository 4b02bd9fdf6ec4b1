"""Script files, extended file names and plain lists of names."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.names import quote_name, split_fields
from htkav.utils.files import PathLike, read_lines, write_lines

_WORD = re.compile(r""""([^"]*)"|'([^']*)'(?!\S)|(\S+)""", re.ASCII)
_EXTENDED = re.compile(r"(?:([^=]+)=)?(.+?)(?:\[(\d{1,18}),(\d{1,18})\])?", re.DOTALL)


class DataFile(NamedTuple):
    """`logical=physical[first,last]`: a logical name, a physical path and a frame range."""

    logical: str
    physical: str
    frames: slice = slice(None)


def parse_data_file(name: str) -> DataFile:
    """Parse an extended file name. An ordinary name selects all frames."""
    match = _EXTENDED.fullmatch(name) if "=" in name or "[" in name else None
    if not match:
        return DataFile(name, name)
    logical, physical, first, last = match.groups()
    frames = slice(int(first), int(last) + 1) if first else slice(None)
    return DataFile(logical or physical, physical, frames)


def split_script_line(line: str) -> list[str]:
    """Split a line of a script file. A name that contains whitespace is quoted."""
    return ["".join(parts) for parts in _WORD.findall(line)]


def read_script(path: PathLike) -> list[str]:
    """Read the words of a script file."""
    return [word for line in read_lines(path) for word in split_script_line(line)]


def write_script(path: PathLike, rows: Iterable[str | tuple[str, ...]]) -> None:
    """Write a script file with a name, or a tuple of names, on each line."""

    def quote_path(name: str) -> str:
        if not re.search(r"""\s|^['"]""", name):
            return name
        return f"'{name}'" if '"' in name else f'"{name}"'

    write_lines(
        path, [" ".join(map(quote_path, (row,) if isinstance(row, str) else row)) for row in rows]
    )


def read_word_list(path: PathLike, error_code: int = 5010) -> list[str]:
    """Read the first name on each line, without duplicates."""
    rows = map(split_fields, read_lines(path, error_code))
    return list(dict.fromkeys(str(row[0]) for row in rows if row))


def read_hmm_list(path: PathLike) -> dict[str, str]:
    """Read a list of models as {logical name: physical name}."""
    names: dict[str, str] = {}
    for line_number, line in enumerate(read_lines(path), 1):
        if row := split_fields(line):
            if len(row) > 2:
                raise HtkavError(f"{path} line {line_number}: more than two model names", 7060)
            if names.setdefault(str(row[0]), str(row[-1])) != row[-1]:
                raise HtkavError(f'{path} line {line_number}: "{row[0]}" is listed twice', 7060)
    return names


def write_hmm_list(path: PathLike, names: dict[str, str]) -> None:
    """Write {logical name: physical name} as a list of models."""
    suffixes = {name: f" {quote_name(name)}" for name in set(names.values())}
    lines = [
        quote_name(logical) + ("" if logical == physical else suffixes[physical])
        for logical, physical in names.items()
    ]
    write_lines(path, lines)
