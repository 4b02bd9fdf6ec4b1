"""Dictionaries as they are distributed: HTK's, CMUdict, TIMIT's, MFA's and Kaldi's."""

import re
from itertools import takewhile
from pathlib import Path

from htkav.corpus.lexicon import remove_pauses
from htkav.errors import HtkavError
from htkav.formats.dictionary import Dictionary, Pronunciation
from htkav.formats.names import is_number, split_fields
from htkav.language.visemes import get_viseme
from htkav.utils.files import read_utf8_lines
from htkav.utils.text import normalise_word

_COMMENT = re.compile(r"^\s*([;#]\s|[;#]$|;;|##).*|\s#\s.*")
_TIMIT_COMMENT = re.compile(r"\s*;")
_TIMIT_ENTRY = re.compile(r"\s*([^\s~]+)(?:~\S*)?\s+(/.*/)\s*")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_FIRST_FIELD = re.compile(r"""("(?:\\.|[^"\\])+"(?!\S)|(?:\\.|\S)+)\s*(.*)""")
# HTK escapes a byte, a backslash, or a leading quote. In X-SAMPA, a backslash modifies a letter.
_HTK_ESCAPED = re.compile(r"""\\.+|.*\\(?:[0-3][0-7][0-7]|\\).*|".+"|'.+'""")
_MFA_COLUMN_COUNT = 4  # The probability of the pronunciation, and three values about silence.

_Line = tuple[int, str, list[str]]  # The line number, the word, and the other fields.


def _remove_escapes(field: str) -> str:
    return split_fields(field)[0] if _HTK_ESCAPED.fullmatch(field) else field


def _split_timit_lines(lines: list[str]) -> list[_Line] | None:
    """Split lines of `word~tag /phones/`, or return None unless most lines are such."""
    entries = [(n, s) for n, s in enumerate(lines, 1) if s.strip() and not _TIMIT_COMMENT.match(s)]
    matches = [(number, _TIMIT_ENTRY.fullmatch(line), line) for number, line in entries]
    if 2 * sum(match is not None for _, match, _ in matches) <= len(entries):
        return None
    split_lines = []
    for number, match, line in matches:
        word, text = match.groups() if match else (*line.split(None, 1), "")[:2]
        for phones in re.split(r"/\s*,\s*/", text.strip("/ \t")):
            split_lines.append((number, word, phones.split()))
    return split_lines


def _split_lines(lines: list[str]) -> list[_Line]:
    lines = [_COMMENT.sub("", line).strip() for line in lines]
    if (timit_lines := _split_timit_lines(lines)) is not None:
        return timit_lines
    # Where a tab follows each word, a word may hold blanks.
    first_cells = [
        line.partition("\t")[0].strip() if "\t" in line else "" for line in lines if line
    ]
    is_tabbed = all(first_cells) and 2 * sum(" " in cell for cell in first_cells) < len(first_cells)
    split_lines = []
    for number, line in enumerate(lines, 1):
        if match := _FIRST_FIELD.fullmatch(line):
            word, rest = split_fields(match[1])[0], match[2]
            if is_tabbed and " " in (cell := line.partition("\t")[0].strip()) and cell[0] != '"':
                word, _, rest = line.partition("\t")
            split_lines.append((number, word, list(map(_remove_escapes, rest.split()))))
    return split_lines


def _count_numeric_columns(fields: list[str], *, is_column_numeric: bool) -> int:
    """Return how many of the leading `fields` are not phones, which X-SAMPA's digits are."""
    numbers = list(takewhile(is_number, fields))
    has_fraction = [not number.isdecimal() for number in numbers]
    if len(numbers) >= _MFA_COLUMN_COUNT and any(has_fraction[:_MFA_COLUMN_COUNT]):
        return _MFA_COLUMN_COUNT
    if any(has_fraction):
        return len(has_fraction) - has_fraction[::-1].index(True)
    if is_column_numeric and numbers[:1] == ["1"]:
        return _MFA_COLUMN_COUNT if len(numbers) >= _MFA_COLUMN_COUNT else 1
    return 0


def convert_to_visemes(dictionary: Dictionary, visemes: str | None) -> Dictionary:
    """Return `dictionary` in the viseme set `visemes`, if one is named."""
    if not visemes:
        return dictionary
    return remove_pauses(
        {
            word: [
                e._replace(phones=tuple(get_viseme(p, visemes) for p in e.phones)) for e in entries
            ]
            for word, entries in dictionary.items()
        }
    )


def read_pronunciations(path: Path) -> Dictionary:
    """Read a user's dictionary, without pauses."""
    lines = _split_lines(read_utf8_lines(path))
    outputs = {}
    for number, _, fields in lines:
        if fields and fields[0].startswith("[") and fields[0].endswith("]"):
            outputs[number] = fields.pop(0)[1:-1]
    first_fields = [fields[0] for _, _, fields in lines if fields]
    is_column_numeric = all(map(is_number, first_fields)) or any(
        "." in field and is_number(field) for field in first_fields
    )
    dictionary: Dictionary = {}
    for number, word, fields in lines:
        origin = f"{path} line {number}"
        column_count = _count_numeric_columns(fields, is_column_numeric=is_column_numeric)
        probability = float(fields[0]) if column_count else 1.0
        if not 0 < probability <= 1:
            raise HtkavError(
                f'{origin}: "{word}" has the probability {probability:g}, outside (0, 1]'
            )
        phones = [normalise_word(phone, origin) for phone in fields[column_count:]]
        entry = Pronunciation(tuple(phones), outputs.get(number), probability)
        dictionary.setdefault(normalise_word(_VARIANT.sub("", word), origin), []).append(entry)
    return remove_pauses(dictionary)
