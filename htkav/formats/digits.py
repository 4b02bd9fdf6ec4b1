"""Cython kernel that parses and formats rows of floats: Python's routines are slower than HTK's."""

import cython
from cython.cimports.libc.math import fabs
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.stdlib import strtod
from cython.cimports.libc.string import strncmp

COMPILED = cython.compiled
POWERS_OF_TEN = cython.declare(cython.double[23], [10.0**n for n in range(23)])  # All exact.


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _scale_by_power_of_ten(value: cython.double, exponent: cython.int) -> cython.double:
    return value * POWERS_OF_TEN[exponent] if exponent >= 0 else value / POWERS_OF_TEN[-exponent]


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _parse_digits(text: cython.p_char, count: cython.int) -> cython.int:
    """Parse `count` decimal digits. Return -1 if a character is not a digit."""
    value: cython.int = 0
    index: cython.int
    for index in range(count):
        if not 48 <= text[index] <= 57:
            return -1
        value = 10 * value + text[index] - 48
    return value


@cython.cfunc
@cython.exceptval(check=False)
def _parse_floats(
    text: cython.p_char, text_end: cython.p_char, out: cython.p_double, count: cython.Py_ssize_t
) -> cython.p_char:
    """Parse `count` floats into `out`. Return the pointer past them, or NULL on failure."""
    end: cython.p_char = text
    index: cython.Py_ssize_t
    leading: cython.int
    fraction: cython.int
    exponent: cython.int
    for index in range(count):
        while 0 < text[0] <= 32:
            text += 1
        cursor: cython.p_char = text + (text[0] == 45)
        # Fast path for the "%e" layout, d.dddddde+dd. 43 is "+", 45 "-", 46 "." and 101 "e".
        if (
            text_end - cursor >= 12
            and cursor[1] == 46
            and cursor[8] == 101
            and 0 <= cursor[12] <= 32
        ):
            leading = _parse_digits(cursor, 1)
            fraction = _parse_digits(cursor + 2, 6)
            exponent = _parse_digits(cursor + 10, 2)
            if (
                min(leading, fraction, exponent) >= 0
                and exponent <= 16
                and (cursor[9] == 43 or cursor[9] == 45)
            ):
                value = _scale_by_power_of_ten(
                    leading * 1000000 + fraction, (44 - cursor[9]) * exponent - 6
                )
                out[index] = value if cursor == text else -value
                text = cursor + 12
                continue
        out[index] = strtod(text, cython.address(end))
        if end == text:
            return cython.NULL
        text = end
    return text


def parse_row(data: bytes, start: cython.Py_ssize_t, out: cython.double[::1]):
    """Fill `out` from `data[start:]`. Return the end offset, or -1 if numbers are missing."""
    base: cython.p_char = data
    text = _parse_floats(base + start, base + len(data), cython.address(out[0]), out.shape[0])
    return text - base if text else -1


def parse_table(data: bytes, start: cython.Py_ssize_t, layout: list, out: cython.double[:, ::1]):
    """Like `parse_row`, for rows that each match `layout`: (keyword, float count) pairs."""
    base: cython.p_char = data
    text_end: cython.p_char = base + len(data)
    text: cython.p_char = base + start
    values: cython.p_double = cython.address(out[0, 0])
    keyword: bytes
    count: cython.Py_ssize_t
    for _ in range(out.shape[0]):
        for keyword, count in layout:
            while 0 < text[0] <= 32:
                text += 1
            if strncmp(text, keyword, len(keyword)):
                return -1
            text = _parse_floats(text + len(keyword), text_end, values, count)
            if not text:
                return -1
            values += count
    return text - base


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _compute_exponent(magnitude: cython.double) -> cython.int:
    """Return the decimal exponent of `magnitude`, clamped to [-15, 15]."""
    exponent: cython.int = 0
    while exponent < 15 and magnitude >= POWERS_OF_TEN[exponent + 1]:
        exponent += 1
    while -15 < exponent <= 0 and magnitude * POWERS_OF_TEN[-exponent] < 1:
        exponent -= 1
    return exponent


def format_row(values: cython.const[cython.double][:]):
    """Return `values` formatted as by C's " %e", as bytes."""
    buffer = bytearray(16 * values.shape[0] + 1)
    base: cython.p_char = buffer
    text: cython.p_char = base
    index: cython.Py_ssize_t
    offset: cython.int
    for index in range(values.shape[0]):
        magnitude: cython.double = fabs(values[index])
        exponent: cython.int = _compute_exponent(magnitude)
        scaled: cython.double = _scale_by_power_of_ten(magnitude, 6 - exponent)
        digits: cython.uint = cython.cast(cython.uint, scaled + 0.5) if scaled < 9999999 else 0
        if not scaled >= 1000000 or fabs(scaled - digits) > 0.5 - 1e-6:  # Out of range, or a tie.
            text += snprintf(text, 16, b" %e", values[index])
            continue
        text[0] = 32  # " "
        text[1] = 45  # "-", which the first digit overwrites if the value is positive.
        text += 1 + (values[index] < 0)
        for offset in range(7, 1, -1):
            text[offset] = 48 + digits % 10
            digits //= 10
        text[0] = 48 + digits
        text[1] = 46  # "."
        text[8] = 101  # "e"
        text[9] = 45 if exponent < 0 else 43  # "-" or "+"
        text[10] = 48 + abs(exponent) // 10
        text[11] = 48 + abs(exponent) % 10
        text += 12
    return base[: text - base]
