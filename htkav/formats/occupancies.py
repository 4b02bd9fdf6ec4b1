"""HERest's statistics file: each model's occurrence count and state occupancies."""

from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.names import quote_name, split_fields
from htkav.utils.files import PathLike, read_lines, write_lines


class Occupancy(NamedTuple):
    """A model's number of training examples, and each emitting state's expected frame count."""

    examples: int
    frames: list[float]


def read_occupancies(path: PathLike) -> dict[str, Occupancy]:
    """Read a statistics file."""
    occupancies = {}
    for line_number, line in enumerate(read_lines(path, 7210), 1):
        if fields := split_fields(line):
            try:
                occupancies[str(fields[1])] = Occupancy(
                    int(fields[2]), list(map(float, fields[3:]))
                )
            except ValueError, IndexError:
                message = "is not in the format of HERest -s"
                raise HtkavError(f"{path} line {line_number}: {message}", 7250) from None
    return occupancies


def write_occupancies(path: PathLike, occupancies: dict[str, Occupancy]) -> None:
    """Write a statistics file."""
    lines = []
    for model_number, (name, (examples, frames)) in enumerate(occupancies.items(), 1):
        prefix = "{:4} {:>14} {:4} ".format(
            model_number, quote_name(name, quote='"', octal=True), examples
        )
        lines.append(prefix + "".join(f" {count:10f}" for count in frames))
    write_lines(path, lines, 2311)
