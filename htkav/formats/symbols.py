"""The keywords, names and numbers of model and transform files, text or binary."""

import re
from functools import lru_cache

import numpy as np

from htkav.errors import HtkavError
from htkav.formats import digits
from htkav.formats.models import KEYWORD_CODES, FloatArray
from htkav.formats.names import unescape_name
from htkav.utils.files import PathLike, decode_text, read_bytes

if not digits.COMPILED:
    raise HtkavError("the kernel for numbers is not compiled: install htkav with pip")

_SYMBOL = re.compile(rb"\s*(?:<\s*([^<>\s]+)\s*>|:(.)|(~[a-zA-Z])|\Z)", re.DOTALL)
_WORD = re.compile(rb"""\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s<~]+))""")
_LIST = re.compile(rb"\s*\{([^{}]*)\}")
_COUNT = re.compile(rb"\s*(\d{1,9})(?![^\s<~])")
_KEYWORDS = {bytes([code]): keyword for keyword, code in KEYWORD_CODES.items()}
_UNSUPPORTED = {
    **dict.fromkeys(("FULLC", "INVCOVAR", "LLTC", "LLTCOVAR", "~i", "~c"), "full covariances"),
    **dict.fromkeys(("XFORMC", "XFORM", "~x", "INVDIAGC"), "covariance transforms"),
    **dict.fromkeys(("POISSOND", "GAMMAD", "RELD", "GEND", "DURATION", "~d"), "duration models"),
    **dict.fromkeys(("INPUTXFORM", "PARENTXFORM", "~j"), "transforms built into models"),
    **dict.fromkeys(("DPROB", "DISCRETE"), "discrete models"),
    "TMIX": "tied mixtures",
}


@lru_cache
def _decode_symbol(
    keyword: bytes | None, code: bytes | None, macro: bytes | None
) -> tuple[str, bool] | None:
    """Return a symbol's name and whether it is binary, or None for an unknown code."""
    if code:
        return (_KEYWORDS[code], True) if code in _KEYWORDS else None
    return keyword.upper().decode("latin-1") if keyword else decode_text(macro or b""), False


class Scanner:
    """Lexer with one symbol of lookahead.

    `symbol` is an upper-case keyword, `~` and a macro letter, or "" at the end of the file.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self.data = read_bytes(path).removeprefix(b"\xef\xbb\xbf")
        self.position = 0
        self.binary = False  # Whether the current symbol's operands are binary.
        self.symbol = ""
        self.advance()

    def create_error(self, message: str, code: int = 7050) -> HtkavError:
        line = self.data.count(b"\n", 0, self.position) + 1
        location = f"byte {self.position}" if self.binary else f"line {line}"
        return HtkavError(f"{self.path} {location}: {message}", code)

    def create_symbol_error(self, expected: str) -> HtkavError:
        if feature := _UNSUPPORTED.get(self.symbol):
            return self.create_error(f"{feature} ({self.symbol}) are not supported")
        return self.create_error(
            f"expected {expected}, found {self.symbol or 'the end of the file'}"
        )

    def advance(self) -> None:
        match = _SYMBOL.match(self.data, self.position)
        if not match or (decoded := _decode_symbol(*match.groups())) is None:
            remaining = self.data[self.position :].lstrip()
            self.position = len(self.data) - len(remaining)
            actual = remaining[:20].split()[0].decode("ascii", "replace")
            raise self.create_error(f"expected a <KEYWORD> or a ~macro, found {actual!r}")
        self.position = match.end()
        self.symbol, self.binary = decoded

    def expect(self, keyword: str) -> None:
        if self.symbol != keyword:
            raise self.create_symbol_error(f"<{keyword}>")

    def read_word(self) -> str:
        if not (match := _WORD.match(self.data, self.position)):
            raise self.create_error(f"expected a name or a number after {self.symbol}")
        self.position = match.end()
        return unescape_name(decode_text(match[match.lastindex or 0]))

    def read_integer(self, max_value: int = 32767, min_value: int = 1) -> int:
        if self.binary:
            self.position += 2
            value = int.from_bytes(self.data[self.position - 2 : self.position])
        elif match := _COUNT.match(self.data, self.position):
            value = int(match[1])
            self.position = match.end()
        else:
            raise self.create_error(f'<{self.symbol}> needs an integer, not "{self.read_word()}"')
        if not min_value <= value <= max_value:
            raise self.create_error(
                f"<{self.symbol}> needs a number from {min_value} to {max_value}, not {value}"
            )
        return value

    def read_floats(self, count: int) -> FloatArray:
        """Read the current symbol's last `count` operands, and advance to the next symbol."""
        if count * (4 if self.binary else 2) > len(self.data) - self.position + 1:
            raise self.create_error(f"<{self.symbol}> needs {count} numbers, but the file ends")
        if self.binary:
            values = np.frombuffer(
                self.data[self.position : self.position + 4 * count].ljust(4 * count), ">f4"
            )
            values = values.astype(float)
            end = min(self.position + 4 * count, len(self.data))
        elif (end := digits.parse_row(self.data, self.position, values := np.empty(count))) < 0:
            raise self.create_error(f"<{self.symbol}> needs {count} numbers")
        self.position = end
        self.advance()
        return values

    def read_table(self, layout: list[tuple[bytes, int]], row_count: int) -> FloatArray | None:
        """Read text rows, starting at the current symbol.

        Args:
            layout: The keywords of one row, each with the number of floats that follow it.
            row_count: The number of rows.

        Returns:
            The floats, one row each, or None without advancing if the text does not match.
        """
        start = self.position - len(self.symbol) - 2
        width = sum(count for _, count in layout)
        if self.binary or row_count * width > len(self.data) - start:
            return None
        values = np.empty((row_count, width))
        if (end := digits.parse_table(self.data, start, layout, values)) < 0:
            return None
        self.position = end
        self.advance()
        return values

    def read_item_list(self) -> str:
        """Read the current symbol's item list, without its braces, and advance."""
        if not (match := _LIST.match(self.data, self.position)):
            raise self.create_error(f"expected a list in braces after <{self.symbol}>")
        self.position = match.end()
        self.advance()
        return decode_text(match[1])
