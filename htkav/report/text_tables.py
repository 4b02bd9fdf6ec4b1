"""Tables as plain text."""

from collections.abc import Sequence

_MIN_COLUMN_WIDTH = 8


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return `rows`, which all have the same length, as lines of right-aligned columns."""
    widths = [max(_MIN_COLUMN_WIDTH, *map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(" ".join(map(str.rjust, row, widths, strict=True)) for row in rows)
