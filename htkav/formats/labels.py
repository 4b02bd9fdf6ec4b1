"""HTK label files and master label files (MLFs)."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.names import compile_wildcard, is_number, quote_name, split_fields
from htkav.utils.files import (
    FileType,
    PathLike,
    decode_text,
    encode_text,
    open_atomic,
    read_lines,
    resolve_path,
    write_lines,
)

MLF_HEADER = "#!MLF!#"
MLF = FileType("an MLF", rb"\s*#!MLF!#")


class Label(NamedTuple):
    """A name with optional times (in 100 ns) and score.

    `above` has a (name, score) for each higher level that starts at this label, as a word
    starts at its first phone.
    """

    name: str
    start: float | None = None
    end: float | None = None
    score: float = 0.0
    above: tuple[tuple[str, float], ...] = ()


# The alternatives of one label file, best first. Most files have exactly one.
Transcription = list[list[Label]]


class Entry(NamedTuple):
    """One entry of an MLF: a transcription, or (after `->` or `=>`) a directory to search."""

    pattern: str
    alternatives: Transcription
    line: int = 0
    arrow: str = ""
    directory: str = ""


# Times and names recur, so both are interned to save memory.
_parse_time = lru_cache(4096)(float)


def _parse_label(fields: list[str]) -> Label:
    if len(fields) == 1:
        return Label(str(fields[0]))
    times: list[float | None] = [None, None]
    index = 0
    while index < min(2, len(fields) - 1) and is_number(fields[index]):
        times[index] = _parse_time(fields[index])
        index += 1
    levels: list[tuple[str, float]] = []
    while index < len(fields):
        has_score = index + 1 < len(fields) and is_number(fields[index + 1])
        score = float(fields[index + 1]) if has_score else 0.0
        levels.append((sys.intern(str(fields[index])), score))
        index += 2 if has_score else 1
    return Label(levels[0][0], times[0], times[1], levels[0][1], tuple(levels[1:]))


class _Parser(dict[str, Label]):
    """Label parser that caches the result for each line, as most lines recur."""

    pattern_suffix = "\n"  # The suffix of the current MLF entry's pattern.

    def __missing__(self, line: str) -> Label:
        if line[0] == '"' and line.endswith(self.pattern_suffix) and "." in line[-6:]:
            raise ValueError(line)
        self[line] = label = _parse_label(split_fields(line))
        return label

    def parse(self, lines: list[str]) -> Transcription:
        """Parse stripped lines."""
        if "///" not in lines:
            return [list(map(self.__getitem__, filter(None, lines)))]
        boundaries = [-1, *(index for index, line in enumerate(lines) if line == "///"), len(lines)]
        return [self.parse(lines[start + 1 : end])[0] for start, end in pairwise(boundaries)]


def parse_labels(lines: Iterable[str]) -> Transcription:
    """Parse the lines of a label file."""
    return _Parser().parse([line for line in map(str.strip, lines) if line != "."])


def is_mlf(lines: Sequence[str]) -> bool:
    """Return whether the first non-blank line is the MLF header."""
    return next(filter(None, map(str.strip, lines)), "") == MLF_HEADER


def parse_mlf(path: PathLike, lines: Sequence[str]) -> list[Entry]:
    """Parse the lines of an MLF. `path` is used in errors."""
    if not is_mlf(lines):
        raise HtkavError(f"{path}: is not an MLF, which begins with {MLF_HEADER}", 6551)
    entries: list[Entry] = []
    parser = _Parser()
    line_number = 0
    stripped = [*map(str.strip, lines), "."]
    while (line_number := line_number + 1) < len(stripped):
        if not (line := stripped[line_number - 1]) or line == MLF_HEADER:
            continue
        pattern, *rest = split_fields(line)
        if len(rest) == 2 and rest[0] in ("->", "=>"):
            entries.append(Entry(str(pattern), [], line_number, rest[0], str(rest[1])))
            continue
        if rest or line[0] not in "\"'":
            message = f'expected a file name in quotes, found "{line}"'
            raise HtkavError(f"{path} line {line_number}: {message}", 6551)
        end = stripped.index(".", line_number)
        parser.pattern_suffix = pattern[-4:] + '"'
        try:
            entries.append(
                Entry(str(pattern), parser.parse(stripped[line_number:end]), line_number)
            )
        except ValueError as error:
            location = f"{path} line {stripped.index(error.args[0], line_number) + 1}"
            message = f'the entry "{pattern}" has no "." to end it'
            raise HtkavError(f"{location}: {message}", 6551) from None
        line_number = end + 1
    return entries


def read_labels(path: PathLike) -> Transcription:
    """Read one label file."""
    return parse_labels(read_lines(path, 6510))


def read_mlf(path: PathLike) -> list[Entry]:
    """Read the entries of an MLF, in order."""
    return parse_mlf(path, read_lines(path, 6510))


def stream_mlf(path: Path) -> Iterator[Entry]:
    """Yield the entries of an MLF that a tool has written, reading it incrementally."""
    with path.open("rb") as file:
        while lines := file.readlines(1 << 16):
            while lines[-1].strip() != b"." and (line := file.readline()):
                lines.append(line)
            yield from parse_mlf(path, [MLF_HEADER, *map(decode_text, lines)])


def format_labels(alternatives: Transcription, *, octal: bool = False) -> list[str]:
    """Return the lines of a label file. A level's scores are omitted if all are 0."""
    lines = []
    for index, labels in enumerate(alternatives):
        if index:
            lines.append("///")
        rows = [((label.name, label.score), *label.above) for label in labels]
        scored_levels = {level for row in rows for level, (_, score) in enumerate(row) if score}
        for label, row in zip(labels, rows, strict=True):
            fields = [f"{time:.0f}" for time in (label.start, label.end) if time is not None]
            for level, (name, score) in enumerate(row):
                fields.append(quote_name(name, octal=octal))
                if level in scored_levels:
                    fields.append(f"{score:f}")
            lines.append(" ".join(fields))
    return lines


def write_labels(path: PathLike, alternatives: Transcription, *, octal: bool = False) -> None:
    """Write one label file; `octal` escapes non-ASCII bytes as HTK's tools do."""
    write_lines(path, format_labels(alternatives, octal=octal), 6511)


def format_entry(entry: Entry, *, octal: bool = False) -> str:
    """Return the text of one entry of an MLF."""
    pattern = quote_name(entry.pattern, quote='"')
    if entry.arrow:
        return " ".join([pattern, entry.arrow, quote_name(entry.directory, quote='"')]) + "\n"
    return "\n".join([pattern, *format_labels(entry.alternatives, octal=octal), ".\n"])


def write_mlf(path: PathLike, entries: Iterable[Entry], *, octal: bool = False) -> None:
    """Write an MLF incrementally."""
    with open_atomic(path, 6511) as file:
        file.write(encode_text(MLF_HEADER + "\n"))
        file.writelines(encode_text(format_entry(entry, octal=octal)) for entry in entries)


def get_level(labels: Sequence[Label], level: int) -> list[Label]:
    """Return the labels of `level` (0 is the lowest), each spanning the labels below it."""
    if level == 0:
        return [label._replace(above=()) if label.above else label for label in labels]
    level_labels: list[Label] = []
    for label in labels:
        if len(label.above) >= level:
            name, score = label.above[level - 1]
            level_labels.append(Label(name, label.start, label.end, score))
        elif level_labels:
            level_labels[-1] = level_labels[-1]._replace(end=label.end)
    return level_labels


class LabelStore:
    """Finds the transcription for a label file name as HTK does: in MLFs, then on disk."""

    def __init__(self, mlfs: Iterable[PathLike] = ()) -> None:
        self._mlf_paths = [str(path) for path in mlfs]
        self._entries = [entry for path in self._mlf_paths for entry in read_mlf(path)]
        self._indices_by_name: dict[str, list[int]] = {}
        self._wildcard_indices: list[int] = []
        self._next_index = 0
        for index, entry in enumerate(self._entries):
            name = entry.pattern.rpartition("/")[2]
            if "*" in name or "?" in name:
                self._wildcard_indices.append(index)
            else:
                self._indices_by_name.setdefault(name, []).append(index)

    def find(self, name: str) -> Transcription:
        """Return the transcription for `name`, trying the entry after the last match first."""
        base_name = name.rpartition("/")[2]
        candidates = sorted(self._indices_by_name.get(base_name, []) + self._wildcard_indices)
        if self._next_index in candidates:
            candidates.insert(0, self._next_index)
        for index in candidates:
            entry = self._entries[index]
            is_exact = entry.pattern in (name, "*/" + base_name, "*/" + name)
            if is_exact or compile_wildcard(entry.pattern).fullmatch(name):
                transcription = (
                    _search_directory(entry, name) if entry.arrow else entry.alternatives
                )
                if transcription is not None:
                    self._next_index = index + 1
                    return transcription
        if not Path(resolve_path(name)).exists():
            detail = (
                f", and no entry for it in {', '.join(self._mlf_paths)}" if self._mlf_paths else ""
            )
            raise HtkavError(f"{name}: there is no such label file{detail}", 6510)
        return read_labels(name)


def _search_directory(entry: Entry, name: str) -> Transcription | None:
    """Search `entry.directory` for the base name and, with `=>`, longer path suffixes."""
    parts = name.strip("/").split("/")
    for length in range(1, len(parts) + 1 if entry.arrow == "=>" else 2):
        if (path := Path(entry.directory, *parts[-length:])).is_file():
            return read_labels(path)
    return None
