"""Tables with a header, as spreadsheets save them: with commas, semicolons or tabs."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.utils.files import PathLike, read_utf8_lines, write_file

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_MAX_TITLE_LINES = 50  # Above the header.


class Row(NamedTuple):
    """A row's cells by lower-case column name, and its file and line (`origin`) for errors."""

    cells: dict[str, str]
    origin: str
    decimal_separator: str
    headings: dict[str, str]  # The names as they were written.

    def get_number(self, column: str, default: float | None = None) -> float:
        """Return a cell as a number. An empty one is an error unless there is a `default`."""
        text = self.cells.get(column, "").replace("\N{MINUS SIGN}", "-")
        try:
            value = (
                float(text.replace(self.decimal_separator, "."))
                if text or default is None
                else default
            )
        except ValueError:
            value = math.nan
        if math.isnan(value) or value == math.inf:
            raise HtkavError(f'{self.origin}: {column} is "{text}", where a number is expected')
        return value


def check_id(row: Row) -> str:
    """Return the cell `id` of a row, unless it marks a row of totals or the end of a code block."""
    if (name := row.cells["id"]).casefold().rstrip(":") in ("total", "totals", "average", "```"):
        raise HtkavError(f'{row.origin}: "{name}" is not an utterance; remove this row')
    return name


def _unescape_cell(cell: str) -> str:
    is_escaped = cell.startswith("'") and cell[1:].startswith(_FORMULA_PREFIXES)
    return cell[1:] if is_escaped else cell.strip()


def parse_table(
    path: PathLike, lines: list[str], is_header: Callable[[list[str]], bool]
) -> list[Row] | None:
    """Parse the rows below the first line that satisfies `is_header`, or return None."""
    try:
        for start, line in enumerate(lines[:_MAX_TITLE_LINES]):
            for delimiter in ",;\t|":
                names = [
                    _unescape_cell(name)
                    for name in next(csv.reader([line], delimiter=delimiter), [])
                ]
                if is_header(names):
                    return _parse_rows(path, lines, start + 1, names, delimiter)
    except csv.Error as error:
        raise HtkavError(f"{path}: is not a table: {error}") from None
    return None


def read_table(path: PathLike, required_columns: Sequence[str]) -> list[Row]:
    """Read the rows below the first line that names all `required_columns`.

    An empty cell in one of those columns is an error.
    """
    lines = read_utf8_lines(path)
    rows = parse_table(
        path, lines, lambda names: set(required_columns) <= set(map(str.lower, names))
    )
    if rows is None:
        raise HtkavError(f"{path}: needs a header with the columns {', '.join(required_columns)}")
    return _check_required_cells(rows, required_columns)


def _split_cells(
    path: PathLike, lines: list[str], start: int, delimiter: str
) -> list[tuple[int, list[str]]]:
    """Return the line number and the cells of each row from the index `start`."""
    body = [line.rstrip(" ") + "\n" for line in lines[start:]]
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(start + reader.line_num, cells) for cells in reader]
        # An unbalanced quote makes one cell of the following rows.
        if delimiter in ",;" or not any(
            "\n" in cell and delimiter in cell for _, cells in rows for cell in cells
        ):
            return rows
    except csv.Error as error:
        if delimiter in ",;":
            origin = f"{path} line {start + reader.line_num}"
            raise HtkavError(f"{origin}: a cell has unbalanced double quotes ({error})") from None
    # Tab-separated files, such as Common Voice's, often use quotes as literal characters.
    return [
        (line_number, line.split(delimiter))
        for line_number, line in enumerate(lines[start:], start + 1)
    ]


def _check_required_cells(rows: list[Row], required_columns: Sequence[str]) -> list[Row]:
    for row in rows:
        if empty_columns := [column for column in required_columns if not row.cells[column]]:
            raise HtkavError(f'{row.origin}: the column "{empty_columns[0]}" is empty')
    return rows


def _parse_rows(
    path: PathLike, lines: list[str], start: int, names: list[str], delimiter: str
) -> list[Row]:
    rows = []
    headings = {name.lower(): name for name in names}
    if len(headings.keys() - {""}) < len(list(filter(None, names))):
        raise HtkavError(f"{path}: two of its columns have the same name")
    for line_number, raw_cells in _split_cells(path, lines, start, delimiter):
        cells = list(map(_unescape_cell, raw_cells))
        origin = f"{path} line {line_number}"
        if any(cells[len(names) :]):
            raise HtkavError(f"{origin}: has more cells than the header has names")
        if any(cells):
            cells_by_column = dict(
                zip(map(str.lower, names), cells + [""] * len(names), strict=False)
            )
            rows.append(Row(cells_by_column, origin, "." if delimiter == "," else ",", headings))
    if not rows:
        raise HtkavError(f"{path}: has no rows")
    return rows


def write_table(path: PathLike, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file. Text that a spreadsheet would evaluate is escaped with an apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(
            "'" + cell if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell
            for cell in row
        )
    write_file(path, buffer.getvalue())
