"""Files that give one value for each utterance, such as its speaker."""

from pathlib import Path

from htkav.corpus.matching import Matcher, UtterancePaths
from htkav.corpus.transcript_tables import parse_value_table
from htkav.corpus.transcripts import create_transcript, parse_id_lines
from htkav.errors import HtkavError
from htkav.formats.labels import Label
from htkav.utils.files import read_utf8_lines
from htkav.utils.text import normalise_text


def read_utterance_values(path: Path, column: str, utterances: UtterancePaths) -> dict[str, str]:
    """Return the value of each utterance, from lines of `ID value` or a table with `column`."""
    lines = read_utf8_lines(path)
    if (rows := parse_value_table(path, lines, column)) is not None:
        cells = [(name, row.origin, row.cells[column]) for name, row in rows]
    else:
        cells = [(n, origin, " ".join(f)) for n, origin, f in parse_id_lines(path, lines, column)]
    distinct = {(name, normalise_text(value)): origin for name, origin, value in reversed(cells)}
    matcher = Matcher(
        (create_transcript(n, origin, [Label(value)]) for (n, value), origin in distinct.items()),
        utterances,
    )
    values = {}
    for utterance_id in utterances:
        entry = matcher.find(utterance_id)
        if not entry or not (value := entry.read_labels()[0].name):
            hint = matcher.describe_mismatch(utterance_id)
            raise HtkavError(f'{path}: gives no {column} for "{utterance_id}"{hint}')
        values[utterance_id] = value
    return values
