"""The words in the lines of a label file or an MLF.

HTK reads each line alone, and so drops words of a line that has several. Here the layout is decided
for the whole file, and an ambiguous file is refused.
"""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from htkav.corpus.lexicon import PAUSES
from htkav.errors import HtkavError
from htkav.formats.labels import Label, get_level
from htkav.formats.names import get_base_phone, is_number, split_fields
from htkav.formats.parameters import UNITS_PER_SECOND
from htkav.utils.text import normalise_word

_MAX_SECONDS = 10_000  # In units of 100 ns this is a millisecond, so smaller times are seconds.
_MIN_CERTAIN_TIME = 100_000  # A pair of integers this large is taken for times, not for words.
_MIN_PLAUSIBLE_TIME = 1000
_MAX_LEVEL_COUNT = 3  # States, models and words.
_MIN_PHONE_FRACTION = 0.7

_AUDACITY_LINE = re.compile(r"(-?\d+[.,]\d+)\t(-?\d+[.,]\d+)(?:\t([^\t]*))?")
_CERTAIN_SCORE = re.compile(r"-.*|.*\.\d{4,}(?:[eE].*)?")
# An apostrophe that opens a word, as in 'em, is a letter and does not quote the following words.
_OPENING_APOSTROPHE = re.compile(r"(?<!\S)'(?=[^'\s]*\s)")
# ARPAbet, TIMIT's symbols, pinyin, states, and short symbols that are not letters, such as SAMPA's.
_PHONE = re.compile(
    r"(?:[a-z]{1,2}|[bdgptk]cl|axr|eng|epi|pau|spn|nsn|[iuv]?[aeiou]ng?|[iu]a[io]|(?![a-z]{3})\S{1,3})"
    r"\d?(?:_[besi])?|\S+\[\d+\]|s\d+",
    re.IGNORECASE | re.ASCII,
)


class Block(NamedTuple):
    """The lines of one label file, or of one entry of an MLF, and its origin for messages."""

    origin: str
    lines: Sequence[str]


class _Row(NamedTuple):
    """The times of a line, in the file's unit, and its other fields."""

    start: float | None
    end: float | None
    fields: list[str]


def split_words(line: str) -> list[str]:
    """Split a line of a transcript into HTK strings."""
    return split_fields(_OPENING_APOSTROPHE.sub(r"\\'", line) if "'" in line else line)


def create_word_labels(
    words: Sequence[str], start: float | None, end: float | None, origin: object
) -> list[Label]:
    """Return a label for each word of an interval. Several words in one interval have no times."""
    words = [normalise_word(part, origin) for word in words for part in word.split()]
    return [Label(words[0], start, end)] if len(words) == 1 else list(map(Label, words))


def is_audacity_line(line: str) -> bool:
    """Return whether `line` is one of Audacity's: start, end and text, separated by tabs."""
    return _AUDACITY_LINE.fullmatch(line.strip()) is not None


def _parse_audacity(lines: Sequence[str]) -> list[_Row]:
    """Return the rows in order of time. Lines of frequencies, after a backslash, are skipped."""
    matches = filter(None, map(_AUDACITY_LINE.fullmatch, lines))
    rows = [
        _Row(float(m[1].replace(",", ".")), float(m[2].replace(",", ".")), (m[3] or "").split())
        for m in matches
    ]
    return sorted(rows, key=lambda row: row.start or 0)


def _starts_with_numbers(fields: list[str], count: int) -> bool:
    return len(fields) >= count and all(map(is_number, fields[:count]))


def _parse_festival(table: list[list[str]]) -> list[_Row] | None:
    """Read xlabel's lines of end time, colour and label, or return None for another layout."""
    has_header = ["#"] in table
    body = table[table.index(["#"]) + 1 :] if has_header else table
    if not body or not all(_starts_with_numbers(fields, 2) for fields in body):
        return None
    has_one_colour = len(body) > 1 and len({fields[1] for fields in body}) == 1
    if not (has_header or (has_one_colour and all("." in fields[0] for fields in body))):
        return None
    ends = [float(fields[0]) for fields in body]
    return [
        _Row(start, end, list(takewhile(lambda field: field != ";", fields[2:])))
        for start, end, fields in zip([0.0, *ends], ends, body, strict=False)
    ]


def _has_start_column(table: list[list[str]]) -> bool:
    """Return whether every line has one time and a label."""
    if len(table) < 2 or not all(_starts_with_numbers(row, 1) and row[1:] for row in table):
        return False
    starts = [float(fields[0]) for fields in table]
    is_time_like = starts[-1] >= _MIN_CERTAIN_TIME or all("." in row[0] for row in table[1:])
    return starts == sorted(starts) and is_time_like


def _has_time_columns(table: list[list[str]], origin: str) -> bool:
    """Return whether the lines start with two times. Raise `HtkavError` if that is ambiguous."""
    timed = [fields for fields in table if _starts_with_numbers(fields, 2)]
    is_certain = any(
        "." in start + end or float(end) >= _MIN_CERTAIN_TIME for start, end, *_ in timed
    )
    if len(timed) < len(table):
        if is_certain:
            untimed = " ".join(next(fields for fields in table if fields not in timed))
            raise HtkavError(f'{origin}: some lines have times, but "{untimed}" has none')
        return False
    if is_certain:
        return True
    spans = [(float(start), float(end)) for start, end, *_ in timed]
    is_ordered = spans == sorted(spans) and all(start <= end for start, end in spans)
    if not (is_ordered and any(fields[2:] for fields in timed)):
        return False
    is_large = spans[-1][1] >= _MIN_PLAUSIBLE_TIME
    is_numeric = all(is_number(field) for fields in timed for field in fields)
    has_one_name = not is_numeric and all(len(fields) <= 3 for fields in timed)
    if len(timed) > 1:
        is_contiguous = all(first[1] == second[0] for first, second in pairwise(spans))
        if is_large or has_one_name or (is_contiguous and not is_numeric):
            return True
    elif spans[0][0] == 0 and (is_large or has_one_name):
        return True
    elif not (is_large or has_one_name) and (is_numeric or spans[0][0] > 0):
        return False
    start, end, *_ = timed[0]
    raise HtkavError(
        f'{origin}: "{start} {end}" may be times or words; write times in units of 100 ns or with '
        "a decimal point, or put a number that is a word in double quotes"
    )


def _parse_rows(block: Block, *, has_times: bool) -> tuple[list[_Row], bool]:
    """Return the rows of the first alternative, and whether they may have levels and scores."""
    stripped = takewhile(lambda line: line != "///", map(str.strip, block.lines))
    lines = [line for line in stripped if line not in ("", ".")]
    if all(is_audacity_line(line) or line.startswith("\\\t") for line in lines):
        return _parse_audacity(lines), False
    table = list(filter(None, map(split_words, lines)))
    if (rows := _parse_festival(table)) is not None:
        return rows, False
    has_numbers = all(_starts_with_numbers(fields, 2) for fields in table)
    if table and ((has_times and has_numbers) or _has_time_columns(table, block.origin)):
        return [_Row(float(start), float(end), rest) for start, end, *rest in table if rest], True
    if _has_start_column(table):
        return [_Row(float(start), None, rest) for start, *rest in table], True
    return [_Row(None, None, fields) for fields in table], True


def _has_scores(rows: list[_Row]) -> bool:
    """Return whether the first name of each row is followed by a score."""
    second_fields = [row.fields[1] if row.fields[1:] else "" for row in rows]
    numbers = list(filter(is_number, second_fields))
    if len(numbers) < len(rows):  # A recogniser may leave out a score of 0.
        return any("." in number and _CERTAIN_SCORE.fullmatch(number) for number in numbers)
    is_timed = all(row.end is not None for row in rows)
    return any(_CERTAIN_SCORE.fullmatch(n) or (is_timed and "." in n) for n in numbers)


def _is_phone(name: str) -> bool:
    is_ideographic = any(character >= "\u2e80" for character in name)
    return name in PAUSES or (not is_ideographic and bool(_PHONE.fullmatch(get_base_phone(name))))


def _has_levels(blocks: list[tuple[str, list[_Row]]]) -> bool:
    """Return whether timed lines with several names are phones under words, or just words."""
    tables = [[row.fields for row in rows if row.fields[0] not in PAUSES] for _, rows in blocks]
    lines = [fields for table in tables for fields in table]
    if not any(fields[1:] for fields in lines):
        return all(name in PAUSES for _, rows in blocks for row in rows for name in row.fields[1:])
    # The first line opens every level.
    if any(not len(fields) <= len(t[0]) <= _MAX_LEVEL_COUNT for t in tables for fields in t):
        return False
    has_phones = sum(_is_phone(fields[0]) for fields in lines) >= _MIN_PHONE_FRACTION * len(lines)
    has_continuations = any(len(fields) == 1 for fields in lines)
    if has_phones == has_continuations:
        return has_phones
    if all(len(set(fields)) == 1 for fields in lines) and has_phones:
        return True
    origin, fields = next((o, r.fields) for o, rows in blocks for r in rows if r.fields[1:])
    raise HtkavError(
        f'{origin}: "{" ".join(fields)}" may be several words, or a unit under its word; give one '
        "label a line, or put the words of a line in one pair of double quotes"
    )


def _select_level(rows: list[_Row], *, phones: bool) -> list[_Row]:
    """Return the highest level, which holds the words, or with `phones` the lowest."""
    labels = []
    for start, end, (name, *rest) in rows:
        above = tuple((field, 0.0) for field in rest if not is_number(field))
        labels.append(Label(name, start, end, above=above))
    level = 0 if phones else max((len(label.above) for label in labels), default=0)
    return [_Row(label.start, label.end, [label.name]) for label in get_level(labels, level)]


def _create_labels(rows: list[_Row], origin: str, clock_rate: int | None) -> list[Label]:
    last_time = max((row.end or row.start or 0 for row in rows), default=0)
    clock_rate = clock_rate or (1 if last_time < _MAX_SECONDS else UNITS_PER_SECOND)
    scale = UNITS_PER_SECOND / clock_rate
    return [
        label
        for start, end, fields in rows
        for label in create_word_labels(
            fields, start and start * scale, end and end * scale, origin
        )
    ]


def parse_label_blocks(
    blocks: Sequence[Block],
    *,
    phones: bool = False,
    clock_rate: int | None = None,
    plain_text: bool = False,
) -> list[list[Label]]:
    """Read the blocks of one file.

    Args:
        blocks: The entries of an MLF, or the one block of a label file.
        phones: Whether to take the lowest of several levels, and not the words.
        clock_rate: The rate of the times in Hz, if the format fixes it. Otherwise they are in
            units of 100 ns or, if all are small, in seconds.
        plain_text: Whether the format has neither levels nor scores.

    Returns:
        The words of each block, with any times in units of 100 ns.
    """
    parsed = [_parse_rows(block, has_times=clock_rate is not None) for block in blocks]
    tables = [rows for rows, _ in parsed]
    undecided = []
    for index, (rows, is_htk_layout) in enumerate(parsed):
        if plain_text or not is_htk_layout or not any(row.fields[1:] for row in rows):
            continue
        if _has_scores(rows):
            tables[index] = _select_level(rows, phones=phones)
        elif rows[0].start is not None:
            undecided.append(index)
    if undecided and _has_levels([(blocks[index].origin, tables[index]) for index in undecided]):
        for index in undecided:
            tables[index] = _select_level(tables[index], phones=phones)
    return [
        _create_labels(rows, block.origin, clock_rate)
        for block, rows in zip(blocks, tables, strict=True)
    ]
