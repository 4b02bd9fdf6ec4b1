"""Cython kernel that parses and formats the lines of one section of an ARPA file."""

import cython
import numpy as np
from cython.cimports.libc.math import fabs
from cython.cimports.libc.stdlib import strtod
from cython.cimports.libc.string import memcmp, memcpy

# A recent word and its index. A lookup in the dictionary costs several times as much.
CacheEntry = cython.struct(offset=cython.longlong, length=cython.int, index=cython.int)
CACHE_DTYPE = np.dtype([("offset", "i8"), ("length", "i4"), ("index", "i4")])
CACHE_SIZE = cython.declare(cython.uint, 1 << 16)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _skip_blanks(text: cython.p_char) -> cython.p_char:
    while text[0] == 32 or text[0] == 9:  # A space or a tab.
        text += 1
    return text


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_separator(character: cython.char) -> cython.bint:
    return 0 <= character <= 32


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _parse_number(text: cython.p_char, out: cython.p_double) -> cython.p_char:
    """Parse one field into `out`. Return the start of the next, or NULL if it is not a number."""
    end: cython.p_char = text + (text[0] == 45)  # "-"
    digits: cython.double = 0
    scale: cython.double = 1
    if 48 <= end[0] <= 57 and end[1] == 46:  # The fast path for d.ddd, which is exact.
        digits = end[0] - 48
        end += 2
        while 48 <= end[0] <= 57 and scale < 1e14:
            digits = 10 * digits + end[0] - 48
            scale *= 10
            end += 1
    out[0] = -digits / scale if text[0] == 45 else digits / scale
    if scale == 1 or not _is_separator(end[0]):
        out[0] = strtod(text, cython.address(end))
    return _skip_blanks(end) if end != text and _is_separator(end[0]) else cython.NULL


def parse_ngrams(
    data: bytes,
    start: cython.Py_ssize_t,
    end: cython.Py_ssize_t,
    vocabulary: dict,
    word_indices: cython.int[:, ::1],
    values: cython.double[:, ::1],
):
    """Parse the lines of `data[start:end]`, which ends with a newline.

    Args:
        data: The text.
        start: Offset of the first line.
        end: Offset past the last line.
        vocabulary: The index of each word, as bytes. New words are added.
        word_indices: Output of shape (line_count, order).
        values: Output of shape (line_count, 2), zeroed: the probability and the back-off weight.

    Returns:
        The number of n-grams, and the offset of a malformed line or -1.
    """
    base: cython.p_char = data
    text: cython.p_char = base + start
    cache: CacheEntry[::1] = np.zeros(CACHE_SIZE, CACHE_DTYPE)
    count: cython.Py_ssize_t = 0
    column: cython.Py_ssize_t
    while text < base + end:
        line: cython.p_char = _skip_blanks(text)
        text = line
        if text[0] != 10:  # A newline.
            text = _parse_number(text, cython.address(values[count, 0]))
            if not text:
                return count, line - base
            for column in range(word_indices.shape[1]):
                length: cython.Py_ssize_t = 0
                code: cython.uint = 0
                while not _is_separator(text[length]):
                    code = 31 * code + text[length]
                    length += 1
                if not length:
                    return count, line - base
                entry: cython.pointer[CacheEntry] = cython.address(
                    cache[(code ^ code >> 17) & (CACHE_SIZE - 1)]
                )
                if entry.length != length or memcmp(base + entry.offset, text, length):
                    entry.index = vocabulary.setdefault(text[:length], len(vocabulary))
                    entry.offset = text - base
                    entry.length = length
                word_indices[count, column] = entry.index
                text = _skip_blanks(text + length)
            if text[0] != 10:
                text = _parse_number(text, cython.address(values[count, 1]))
            if not text or text[0] != 10:
                return count, line - base
            count += 1
        text += 1
    return count, -1


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _format_number(text: cython.p_char, value: cython.double) -> cython.p_char:
    """Write `value`, of magnitude below 1000, with six decimals. Return the end of the text."""
    digits: cython.uint = cython.cast(cython.uint, fabs(value) * 1e6 + 0.5)
    text[0] = 45  # "-", which the first digit overwrites if the value is positive.
    text += value < 0
    length: cython.int = 8 + (digits >= 10_000_000) + (digits >= 100_000_000)
    offset: cython.int
    for offset in range(length - 1, -1, -1):
        if offset == length - 7:
            text[offset] = 46  # "."
        else:
            text[offset] = 48 + digits % 10
            digits //= 10
    return text + length


def format_ngrams(
    words: list,
    word_indices: cython.int[:, ::1],
    values: cython.double[:, ::1],
    word_byte_count: cython.Py_ssize_t,
):
    """Undo `parse_ngrams`, omitting back-off weights of 0. The words total `word_byte_count`."""
    buffer = bytearray(word_byte_count + word_indices.shape[0] * (word_indices.shape[1] + 24) + 1)
    base: cython.p_char = buffer
    text: cython.p_char = base
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    for row in range(word_indices.shape[0]):
        text = _format_number(text, values[row, 0])
        for column in range(word_indices.shape[1]):
            word: bytes = words[word_indices[row, column]]
            text[0] = 32 if column else 9
            memcpy(text + 1, cython.cast(cython.p_char, word), len(word))
            text += 1 + len(word)
        if values[row, 1]:
            text[0] = 9
            text = _format_number(text + 1, values[row, 1])
        text[0] = 10
        text += 1
    return base[: text - base]
