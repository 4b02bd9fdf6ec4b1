"""A tool's options, declared by their help text."""

import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.names import NUMBER

# An option's arguments are s (string), f (float) or i (integer); brackets make them optional.
_STANDARD_OPTIONS = """
    -A          Print the command line
    -B          Save models in binary
    -C s        Read the configuration file s
    -D          Print the settings
    -F s        Source data has the format s
    -G s        Source labels have the format s: HTK or TIMIT
    -H s        Load the model file s
    -I s        Load the master label file s
    -L s        Search for label files in the directory s
    -M s        Save models in the directory s
    -O s        Target data has the format s: HTK, WAV or NOHEAD
    -P s        Target labels have the format s: HTK
    -S s        Read further arguments from the script file s
    -T i        Trace level; an odd value prints progress
    -V          Print the version
    -X s        Source labels have the extension s
"""
_UNIVERSAL_FLAGS = "ACDSTV"
_OPTION_PATTERN = re.compile(r"^ +-(\w+)((?: \[?[sfi]\]?)*)  +(.*)$", re.MULTILINE)
_TYPE_NAMES = {"s": "a string", "f": "a number", "i": "an integer"}


class Option(NamedTuple):
    """An option's argument types, such as `f [f f]`, and its help text."""

    argument_types: str
    description: str


def _parse_declarations(text: str) -> dict[str, Option]:
    return {
        flag: Option(argument_types.strip(), description)
        for flag, argument_types, description in _OPTION_PATTERN.findall(text)
    }


def _is_flag(token: str) -> bool:
    return token.startswith("-") and not NUMBER.fullmatch(token)


def _matches_type(type_code: str, token: str) -> bool:
    if type_code == "s":
        return not _is_flag(token)
    if type_code == "f":
        return bool(NUMBER.fullmatch(token))
    return bool(re.fullmatch(r"[-+]?[0-9]+", token))


class Usage:
    """The command-line syntax of a tool.

    Args:
        synopsis: Tool name and positional arguments.
        error_base: First of the error codes that HTK assigns to the tool.
        options: Declarations of the tool-specific options, one per line.
        standard_flags: Letters of the accepted standard options, in addition to ACDSTV.
        unsupported: Declarations of the HTK options that are rejected, with their features.
    """

    def __init__(
        self,
        synopsis: str,
        error_base: int,
        options: str,
        standard_flags: str = "",
        unsupported: str = "",
    ) -> None:
        self.tool, *self.operands = synopsis.split()
        self.error_base = error_base
        self.unsupported = _parse_declarations(unsupported)
        self.options = _parse_declarations(options) | {
            flag: option
            for flag, option in _parse_declarations(_STANDARD_OPTIONS).items()
            if flag in standard_flags + _UNIVERSAL_FLAGS
        }

    def format_help(self) -> str:
        """Return the text that the tool prints when it has no arguments."""
        rows = [
            f" -{flag} {option.argument_types:<9} {option.description}\n"
            for flag, option in self.options.items()
        ]
        return f"\nUSAGE: {self.tool} [options] {' '.join(self.operands)}\n\n{''.join(rows)}\n"

    def create_error(self, message: str) -> HtkavError:
        """Return an error with the tool's code for an invalid command line."""
        return HtkavError(message, self.error_base + 19)

    def parse_arguments(
        self, tokens: Sequence[str]
    ) -> tuple[list[tuple[str, list[str]]], list[str]]:
        """Split `tokens` into (flag, values) pairs and positional arguments."""
        options = []
        operands = []
        queue = deque(tokens)
        while queue:
            token = queue.popleft()
            if _is_flag(token):
                options.append((token[1:], self._parse_values(token[1:], queue)))
            else:
                operands.append(token)
        return options, operands

    def _parse_values(self, flag: str, queue: deque[str]) -> list[str]:
        """Remove the values of `flag` from the front of `queue`, and return them."""
        if flag in self.unsupported:
            feature = self.unsupported[flag].description
            raise self.create_error(f"-{flag} ({feature}) is not supported")
        if flag not in self.options:
            raise self.create_error(f"{self.tool} has no option -{flag}")
        argument_types = self.options[flag].argument_types
        values = []
        is_optional = False
        for type_code in argument_types.split():
            is_optional |= type_code.startswith("[")
            if queue and _matches_type(type_code.strip("[]"), queue[0]):
                values.append(queue.popleft())
            elif is_optional:
                break
            else:
                expected = _TYPE_NAMES[type_code]
                raise self.create_error(f"-{flag} requires {expected}: -{flag} {argument_types}")
        return values
