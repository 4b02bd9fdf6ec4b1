"""Lining up the score tables of several classifiers."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.formats.score_tables import ScoreFile, ScoreTable, read_score_file
from htkav.utils.files import PathLike

_logger = logging.getLogger(__name__)

TableSource = ScoreTable | PathLike


class ScoreStack(NamedTuple):
    """Utterances, the classes of each, and scores of shape (table, utterance, class)."""

    ids: list[str]
    classes: list[list[str]]
    scores: FloatArray


def _check_classes(origins: Sequence[object], files: Sequence[ScoreFile]) -> None:
    """Refuse a column of classes that another table with a fixed set of classes lacks."""
    fixed_classes = {}
    for origin, (table, columns) in zip(origins, files, strict=True):
        class_sets = {frozenset(map(str.casefold, scores)) for scores in table.values()}
        if len(class_sets) == 1 and (columns or len(table) > 1):
            fixed_classes[origin] = class_sets.pop()
    for origin, (_, columns) in zip(origins, files, strict=True):
        for other_origin, classes in fixed_classes.items():
            if extra := [name for name in columns or () if name.casefold() not in classes]:
                raise HtkavError(
                    f'{origin}: its column "{extra[0]}" is not a class of {other_origin}'
                )


def _unify_case(tables: list[ScoreTable]) -> list[ScoreTable]:
    """Spell classes that differ only in case as they first appear, unless one list has both."""
    spellings: dict[str, str] = {}
    case_sensitive = set()
    for scores in (scores for table in tables for scores in table.values()):
        case_sensitive |= {
            k for k, count in Counter(map(str.casefold, scores)).items() if count > 1
        }
        for name in scores:
            spellings.setdefault(name.casefold(), name)

    def get_spelling(name: str) -> str:
        return name if name.casefold() in case_sensitive else spellings[name.casefold()]

    return [
        {
            key: {get_spelling(name): v for name, v in scores.items()}
            for key, scores in table.items()
        }
        for table in tables
    ]


def stack_tables(sources: Sequence[TableSource]) -> ScoreStack:
    """Line tables up. A class that one lacks gets that one's worst score for the utterance."""
    origins = [f"table {n}" if isinstance(s, dict) else s for n, s in enumerate(sources, 1)]
    files = [ScoreFile(s, None) if isinstance(s, dict) else read_score_file(s) for s in sources]
    _check_classes(origins, files)
    tables = _unify_case([file.scores for file in files])
    ids = list(dict.fromkeys(name for table in tables for name in table))
    classes = [
        list(dict.fromkeys(k for table in tables for k in table.get(name, ()))) for name in ids
    ]
    scores = np.full((len(tables), len(ids), max(map(len, classes), default=0)), -np.inf)
    for origin, table, rows in zip(origins, tables, scores, strict=True):
        shares_ids = any(table.keys() & other.keys() for other in tables if other is not table)
        if not table or (len(tables) > 1 and not shares_ids):
            raise HtkavError(f"{origin}: shares no ID with the other tables")
        for utterance_id, names, row in zip(ids, classes, rows, strict=True):
            finite = {
                k: value for k, value in table.get(utterance_id, {}).items() if value > -np.inf
            }
            if not finite:
                _logger.warning(
                    "%s: has no scores in %s, so the other tables decide", utterance_id, origin
                )
            row[: len(names)] = [
                finite.get(name, min(finite.values(), default=0)) for name in names
            ]
    return ScoreStack(ids, classes, scores)
