"""ARPA files of any order, as KenLM, SRILM and HTK write them, optionally gzipped."""

import codecs
import gzip
import math
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from htkav.errors import HtkavError, prefix_errors
from htkav.formats.names import split_fields
from htkav.formats.ngrams.kernel import format_ngrams, parse_ngrams
from htkav.formats.ngrams.model import NgramModel, NgramTable
from htkav.utils.files import (
    PathLike,
    decode_lines,
    decode_text,
    encode_text,
    read_bytes,
    write_file,
)

_ERROR_CODE = 8150
_MAX_MAGNITUDE = 99.0  # Of a base-10 logarithm. -99 stands for a probability of zero.
_DECLARED_COUNT = re.compile(rb"^\s*ngram\s+(\d{1,3})\s*=\s*(\d{1,12})", re.MULTILINE)
_HEADING = re.compile(rb"\\(?:(\d{1,3})-grams:|end\\)[ \t]*\n")
_NEEDS_ESCAPE = re.compile(r"""^['"]|[\\\0- ]""")


class ArpaText(NamedTuple):
    """The content of an ARPA file from `format_arpa`, to store or pass on without parsing it."""

    content: bytes

    def __repr__(self) -> str:
        return f"ArpaText({len(self.content)} bytes)"

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        header = self.content[: self.content.find(b"\\1-grams:")]
        return len(_DECLARED_COUNT.findall(header))

    def get_words(self) -> list[str]:
        """Return the vocabulary."""
        return next(_parse_sections("the language model", self.content, raw=False))[0]


def _read_text(path: PathLike, *, utf8: bool) -> bytes:
    """Return the decompressed content of `path`, with each line ended by a line feed."""
    data = read_bytes(path, 8110)
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        reason = f"is a damaged or truncated gzip file: {error}"
        raise HtkavError(f"{path}: {reason}", _ERROR_CODE) from None
    if b"\0" in data or b"\r" in data or (utf8 and not data.isascii()):
        data = encode_text("\n".join(decode_lines(path, data, _ERROR_CODE, strict=utf8)))
    data = data.removeprefix(codecs.BOM_UTF8)
    return data if data.endswith(b"\n") else data + b"\n"


def _create_line_error(path: PathLike, data: bytes, offset: int, reason: str) -> HtkavError:
    return HtkavError(f"{path} line {data.count(b'\n', 0, offset) + 1}: {reason}", _ERROR_CODE)


def _find_headings(path: PathLike, data: bytes) -> list[re.Match[bytes]]:
    """Return the heading of each order's section, and then the end mark."""
    headings: list[re.Match[bytes]] = []
    offset = -1
    while (offset := data.find(b"\\", offset + 1)) >= 0:  # Much faster than a pattern's search.
        match = _HEADING.match(data, offset)
        if not match or data[data.rfind(b"\n", 0, offset) + 1 : offset].strip():
            continue
        if match[1] and int(match[1]) != len(headings) + 1:
            reason = f"starts the {int(match[1])}-grams, but {len(headings) + 1}-grams are expected"
            raise _create_line_error(path, data, match.start(), reason)
        headings.append(match)
        if not match[1]:
            break
    if not headings or not headings[0][1]:
        raise HtkavError(f"{path}: is not an ARPA language model: it has no 1-grams", _ERROR_CODE)
    if headings[-1][1]:
        raise HtkavError(f"{path}: is truncated: it does not end with \\end\\", _ERROR_CODE)
    return headings


def unescape_word(word: str) -> str:
    """Remove the quotes and escapes with which HTK's tools write a word."""
    return word if word.isalnum() else str(split_fields(word)[0])


def _parse_sections(
    path: PathLike, data: bytes, *, raw: bool
) -> Iterator[tuple[list[str], NgramTable]]:
    """Yield the vocabulary with the n-grams of each order."""
    headings = _find_headings(path, data)
    declarations = _DECLARED_COUNT.findall(data, 0, headings[0].start())
    missing_counts = {int(order): int(count) for order, count in declarations}
    vocabulary: dict[bytes, int] = {}
    words: list[str] = []
    for order, heading in enumerate(headings[:-1], 1):
        start = heading.end()
        end = data.rfind(b"\n", 0, headings[order].start()) + 1
        line_count = data.count(b"\n", start, end)
        word_indices = np.empty((line_count, order), np.intc)
        values = np.zeros((line_count, 2))
        count, error_offset = parse_ngrams(data, start, end, vocabulary, word_indices, values)
        if error_offset >= 0:
            raise _create_line_error(path, data, error_offset, f"is not a {order}-gram")
        if order == 1:
            words = list(map(decode_text, vocabulary))
            words = words if raw else list(map(unescape_word, words))
        if not words:
            raise HtkavError(f"{path}: its section of 1-grams is empty", _ERROR_CODE)
        if unknown := list(vocabulary)[len(words) :]:
            reason = f'"{decode_text(unknown[0])}" is in a {order}-gram but has no 1-gram'
            raise HtkavError(f"{path}: {reason}", _ERROR_CODE)
        if not (values < math.inf).all():
            raise HtkavError(f"{path}: a {order}-gram has the value NaN or +inf", _ERROR_CODE)
        missing_counts[order] = missing_counts.get(order, 0) - count
        logarithms = np.maximum(values[:count], -1e30) * math.log(10)
        yield words, NgramTable(word_indices[:count], *logarithms.T)
    for order, count in missing_counts.items():
        if count > 0:
            reason = f"lacks {count} of the {order}-grams that it declares"
            raise HtkavError(f"{path}: {reason}", _ERROR_CODE)


def read_arpa(path: PathLike, *, utf8: bool = False, raw: bool = False) -> NgramModel:
    """Read an ARPA file, which may be gzipped.

    Args:
        path: The file.
        utf8: Whether text that is not valid UTF-8 is an error.
        raw: Whether quotes and backslashes are part of a word, and not HTK's escapes.

    Returns:
        The model, with natural logarithms.
    """
    sections = list(_parse_sections(path, _read_text(path, utf8=utf8), raw=raw))
    with prefix_errors(path):
        return NgramModel(sections[0][0], [table for _, table in sections])


def read_arpa_text(path: PathLike) -> ArpaText:
    """Read an ARPA file, and check only that it has all its sections."""
    content = _read_text(path, utf8=True)
    _find_headings(path, content)
    return ArpaText(content)


def escape_word(word: str) -> str:
    """Escape a leading quote, backslashes and blanks, so that `unescape_word` restores `word`."""
    return _NEEDS_ESCAPE.sub(lambda match: f"\\{ord(match[0]):03o}", word)


def format_arpa(model: NgramModel) -> ArpaText:
    """Return the ARPA text of `model`, with the n-grams sorted as HDecode requires."""
    words = [encode_text(escape_word(word)) for word in model.words]
    word_lengths = np.array(list(map(len, words)))
    header = [b"\\data\\\n"]
    sections = []
    for order, (word_indices, *logarithms) in enumerate(model.list_tables(), 1):
        values = np.clip(
            np.column_stack(logarithms) / math.log(10), -_MAX_MAGNITUDE, _MAX_MAGNITUDE
        )
        header.append(b"ngram %d=%d\n" % (order, len(values)))
        sections.append(b"\n\\%d-grams:\n" % order)
        byte_count = int(word_lengths[word_indices].sum())
        sections.append(format_ngrams(words, word_indices, values, byte_count))
    return ArpaText(b"".join([*header, *sections, b"\n\\end\\\n"]))


def write_arpa(path: PathLike, model: NgramModel) -> None:
    """Write an ARPA file, which is gzipped if `path` ends with .gz."""
    content = format_arpa(model).content
    is_compressed = str(path).endswith(".gz")
    write_file(path, gzip.compress(content, 6, mtime=0) if is_compressed else content, 8111)
