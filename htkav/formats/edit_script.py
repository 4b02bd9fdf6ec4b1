"""The edit scripts of HLEd and HDMan: a two-letter command and its arguments on each line."""

from collections.abc import Mapping
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.names import split_fields
from htkav.utils.files import PathLike, read_lines

UNLIMITED_ARGUMENTS = 1 << 30  # No limit on the arguments of a command.


class Command(NamedTuple):
    """One line of an edit script."""

    name: str
    arguments: list[str]


def read_edit_script(
    path: PathLike, arities: Mapping[str, tuple[int, int]], error_code: int
) -> list[Command]:
    """Read the commands of an edit script.

    Args:
        path: The script.
        arities: The minimum and maximum argument count of each command name.
        error_code: HTK's error number for an invalid command.
    """
    commands = []
    for line_number, line in enumerate(read_lines(path), 1):
        fields = list(map(str, split_fields(line)))
        if not fields or line.lstrip().startswith("#"):
            continue
        name, *arguments = fields
        if name not in arities:
            valid_names = " ".join(sorted(arities))
            raise HtkavError(
                f'{path} line {line_number}: "{name}" is not one of {valid_names}', error_code
            )
        if not arities[name][0] <= len(arguments) <= arities[name][1]:
            reason = f"{name} cannot take {len(arguments)} arguments"
            raise HtkavError(f"{path} line {line_number}: {reason}", error_code)
        commands.append(Command(name, arguments))
    return commands
