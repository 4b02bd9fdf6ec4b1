"""A classifier's score for each class of each utterance, as CSV."""

import math
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.tables import Row, check_id, read_table, write_table
from htkav.utils.files import FileType, PathLike
from htkav.utils.text import normalise_text

# By utterance, then by word, sentence or speaker: the mean log likelihood per frame.
ScoreTable = dict[str, dict[str, float]]
SCORE_TABLE = FileType("a table of scores", rb"(?i)id,label,score\r?\n")

_RESERVED_COLUMNS = ("id", "frames", "")
_METADATA_COLUMNS = {
    *("fold", "split", "session", "speaker", "subject", "trial", "index", "seed", "epoch"),
    *("duration", "snr", "confidence", "prediction", "predicted", "truth", "target", "label"),
}


class ScoreFile(NamedTuple):
    """The scores of a file and, if it has a column for each class, those classes."""

    scores: ScoreTable
    class_columns: list[str] | None


def _get_class_columns(path: PathLike, rows: list[Row]) -> list[str]:
    """Return the columns of a wide table. One that looks like metadata is an error."""
    columns = [key for key in rows[0].cells if key not in _RESERVED_COLUMNS]
    integer_columns = [key for key in columns if all(row.cells[key].isdecimal() for row in rows)]
    # Among fractional scores, an integer column is a fold or a count.
    metadata_columns = [
        key for key in integer_columns if any(int(row.cells[key]) > 1 for row in rows)
    ]
    has_negatives = any(row.cells[key].startswith("-") for key in columns for row in rows)
    if has_negatives:
        metadata_columns = [
            key for key in integer_columns if any(row.cells[key] != "0" for row in rows)
        ]
    if len(integer_columns) == len(columns):
        metadata_columns = []
    if metadata_columns := [key for key in columns if key in _METADATA_COLUMNS] + metadata_columns:
        heading = rows[0].headings[metadata_columns[0]]
        raise HtkavError(
            f'{path}: the column "{heading}" does not look like scores; '
            "remove it or, if it is a class, give the table as id,label,score"
        )
    return columns


def read_scores(path: PathLike) -> ScoreTable:
    """Return the scores that `read_score_file` reads."""
    return read_score_file(path).scores


def read_score_file(path: PathLike) -> ScoreFile:
    """Read rows of `id,label,score`, or of `id` and a column for each class.

    Where there is a column `frames`, the scores are totals, and are divided by it.
    """
    table: ScoreTable = {}
    rows = read_table(path, ["id"])
    is_long = {"label", "score"} <= rows[0].cells.keys()
    columns = [] if is_long else _get_class_columns(path, rows)
    classes = {key: normalise_text(rows[0].headings[key]) for key in columns}
    for row in rows:
        if (frame_count := row.get_number("frames", 1)) <= 0:
            raise HtkavError(f"{row.origin}: frames must be above 0, but is {frame_count:g}")
        if is_long:
            row_scores = {
                normalise_text(" ".join(row.cells["label"].split())): row.get_number("score")
            }
        else:
            row_scores = {name: row.get_number(key, -math.inf) for key, name in classes.items()}
        scores = table.setdefault(normalise_text(check_id(row)), {})
        if not row_scores or scores.keys() & row_scores.keys():
            expected = "id,label,score with each label once, or a row for each id"
            raise HtkavError(f"{row.origin}: has no new score; expected {expected}")
        scores |= {label: score / frame_count for label, score in row_scores.items()}
    return ScoreFile(table, None if is_long else list(classes.values()))


def write_scores(path: PathLike, table: ScoreTable) -> None:
    """Write rows of `id,label,score`, the best of each utterance first."""
    ranked = (
        (name, sorted(scores.items(), key=lambda pair: -pair[1])) for name, scores in table.items()
    )
    rows = (
        (name, label, round(float(score), 6)) for name, scores in ranked for label, score in scores
    )
    write_table(path, ("id", "label", "score"), rows)
