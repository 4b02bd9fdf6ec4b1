"""Tokenising an HHEd script, in which newlines are ordinary whitespace."""

import re

from htkav.errors import HtkavError
from htkav.formats.names import NUMBER, split_fields
from htkav.utils.files import read_lines

_WHITESPACE_AND_COMMENTS = re.compile(r"(?:\s|#.*)*")
_COMMAND = re.compile(r"[A-Z]{2}")
_STRING = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[^\s{]+""")
_BRACED_LIST = re.compile(r"""\{((?:"(?:\\.|[^"\\\n])*"|[^{}"])*)\}""")
_INTEGER = re.compile(r"\+?\d{1,9}(?![.\d])")
_TOKEN_ON_SAME_LINE = re.compile(r"[ \t]*[^\s#]")


class ScriptScanner:
    """Reads the tokens of the script at `path` in order."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._text = "\n".join(read_lines(path, 2610))
        self._position = 0
        self._command_position = 0

    def _skip_whitespace(self) -> None:
        if match := _WHITESPACE_AND_COMMENTS.match(self._text, self._position):
            self._position = match.end()

    def _read_token(self, pattern: re.Pattern[str], description: str) -> re.Match[str]:
        self._skip_whitespace()
        if not (match := pattern.match(self._text, self._position)):
            excerpt = self._text[self._position :].partition("\n")[0][:30]
            raise HtkavError(f'expected {description}, found "{excerpt}"', 2650)
        self._position = match.end()
        return match

    def format_location(self) -> str:
        """Return the path and line number of the current command."""
        line_number = self._text.count("\n", 0, self._command_position) + 1
        return f"{self._path} line {line_number}"

    def read_command(self) -> str | None:
        """Read the next command name, or return None at the end of the script."""
        self._skip_whitespace()
        self._command_position = self._position
        if self._position >= len(self._text):
            return None
        return self._read_token(_COMMAND, "a command")[0]

    def read_string(self) -> str:
        """Read a name or path, removing its quotes and escapes."""
        return str(split_fields(self._read_token(_STRING, "a name")[0])[0])

    def read_float(self) -> float:
        """Read a number."""
        return float(self._read_token(NUMBER, "a number")[0])

    def read_integer_literal(self) -> str:
        """Read a non-negative integer as text, including any plus sign."""
        return self._read_token(_INTEGER, "a non-negative integer")[0]

    def read_integer(self) -> int:
        """Read a non-negative integer."""
        return int(self.read_integer_literal())

    def read_braced_list(self) -> str:
        """Read a list in braces, and return the text between them."""
        return self._read_token(_BRACED_LIST, "a list in braces")[1]

    def has_optional_argument(self) -> bool:
        """Return whether another token follows on the current line."""
        return bool(_TOKEN_ON_SAME_LINE.match(self._text, self._position))
