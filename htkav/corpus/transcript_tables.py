"""Spreadsheets of transcripts or speakers: a header, and a row for each utterance or interval."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from htkav.corpus.label_lines import create_word_labels
from htkav.errors import HtkavError
from htkav.formats.labels import Label
from htkav.formats.parameters import UNITS_PER_SECOND
from htkav.formats.tables import Row, check_id, parse_table

# The headings of each column, by preference, in lower case and without blanks or punctuation.
_HEADINGS = {
    "id": "file filename filepath path wav wavfile wavfilename wavpath audiofile audiofilepath "
    "audiopath videofile videopath audio video recording clip utteranceid uttid fileid recordingid "
    "clipid id utt utterance name key",
    "text": "text transcript transcription sentence words wrd word label labels prompt utterance",
    "speaker": "speaker speakerid spk spkid talker subject participant clientid",
    "offset": "offset audiooffset",
    "start": "start begin starttime begintime onset tmin xmin",
    "end": "end stop endtime tmax xmax",
}
_CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)")


def _normalise_heading(heading: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", heading.lower())


def find_columns(headings: Sequence[str]) -> dict[str, str]:
    """Map "id", "text", "speaker", "start" and "end" to those of `headings` that mean them."""
    unused = {_normalise_heading(heading): heading.lower() for heading in headings}
    columns = {}
    for column, names in _HEADINGS.items():
        if name := next((name for name in names.split() if name in unused), None):
            columns[column] = unused.pop(name)
    return columns


def _parse_time(row: Row, heading: str | None) -> float | None:
    """Return a cell of seconds, or of [hours:]minutes:seconds, in units of 100 ns."""
    if not (heading and row.cells[heading]):
        return None
    if match := _CLOCK_TIME.fullmatch(row.cells[heading]):
        seconds = 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))
        return seconds * UNITS_PER_SECOND
    return row.get_number(heading) * UNITS_PER_SECOND


def _has_columns(headings: Sequence[str], column: str) -> bool:
    return {"id", column} <= find_columns(headings).keys()


def parse_value_table(path: Path, lines: list[str], column: str) -> list[tuple[str, Row]] | None:
    """Return each row with its ID, or None if no header has an ID and `column`.

    The cells of a row are under the names that `find_columns` gives, too.
    """
    rows = parse_table(path, lines, lambda headings: _has_columns(headings, column))
    if rows is None:
        return None
    columns = find_columns(list(rows[0].cells))
    for row in rows:
        row.cells.update({name: row.cells[heading] for name, heading in columns.items()})
        if not row.cells["id"]:
            raise HtkavError(f"{row.origin}: gives no {columns['id']}")
    return [(check_id(row), row) for row in rows]


def group_transcripts(rows: list[tuple[str, Row]]) -> Iterator[tuple[str, str, list[Label]]]:
    """Yield the name, origin and words of each utterance. Timed rows of one name are joined."""
    intervals: dict[str, list[tuple[float, str, list[Label]]]] = {}
    for name, row in rows:
        start, end = (
            _parse_time(row, key if key in row.cells else None) for key in ("start", "end")
        )
        labels = create_word_labels([row.cells["text"]], start, end, row.origin)
        if start is None:
            yield name, row.origin, labels
        else:
            intervals.setdefault(name, []).append((start, row.origin, labels))
    for name, parts in intervals.items():
        parts.sort(key=lambda part: part[0])
        yield name, parts[0][1], [label for _, _, labels in parts for label in labels]
