"""Reading a user's labels: an MLF, label files, a spreadsheet, or lines of `ID words...`."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from htkav.corpus.label_lines import Block, is_audacity_line, parse_label_blocks, split_words
from htkav.corpus.matching import Location
from htkav.corpus.transcript_tables import find_columns, group_transcripts, parse_value_table
from htkav.corpus.walking import walk_directory
from htkav.errors import HtkavError
from htkav.formats.labels import Label, is_mlf, parse_mlf
from htkav.media.recordings import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from htkav.utils.files import read_utf8_lines
from htkav.utils.text import normalise_word
lazy from htkav.corpus.tiers import read_textgrid_words

# Where one utterance has several label files, the first of these is read.
SUFFIXES = (".lab", ".align", ".wrd", ".textgrid", ".phn", ".rec", ".txt")

_CLOCK_RATES = {".align": 25_000, ".wrd": 16_000, ".phn": 16_000}  # GRID's and TIMIT's, in Hz.
_PLAIN_WORDS = re.compile(r"[!-\[\]-~\n]*")
_ID_SUFFIXES = {*SUFFIXES, *AUDIO_SUFFIXES, *VIDEO_SUFFIXES, ".mfc", ".htk"}


class Transcript(NamedTuple):
    """An utterance's ID, its origin for messages, and its words or the file that holds them."""

    id: str
    origin: str
    content: Path | list[Label]
    location: Location = Location()

    def read_labels(self, *, phones: bool = False) -> list[Label]:
        """Return the words or, where a file has both and `phones` is set, the phones."""
        if isinstance(self.content, Path):
            return read_label_file(self.content, phones=phones)
        return self.content


def read_label_file(path: Path, *, phones: bool = False) -> list[Label]:
    """Read one utterance's words, or its `phones`, with any times in units of 100 ns."""
    suffix = path.suffix.lower()
    if suffix == ".textgrid":
        return read_textgrid_words(path, phones=phones)
    if is_mlf(lines := read_utf8_lines(path)):
        raise HtkavError(f"{path}: is an MLF, where one utterance's labels are expected")
    (labels,) = parse_label_blocks(
        [Block(str(path), lines)],
        phones=phones,
        clock_rate=_CLOCK_RATES.get(suffix),
        plain_text=suffix == ".txt",
    )
    return labels


def create_transcript(
    name: str, origin: str, labels: list[Label], *, has_suffix: bool = False
) -> Transcript:
    """Return the transcript of the file or ID `name`, whose known extension is dropped."""
    directory, slash, base_name = name.replace("\\", "/").rpartition("/")
    stem, dot, extension = base_name.rpartition(".")
    if stem and (has_suffix or (dot + extension).lower() in _ID_SUFFIXES):
        base_name = stem
    is_absolute = directory.startswith("/") or directory[1:3] == ":/"
    parts = [
        part for part in f"{directory}{slash}{base_name}".split("/") if part not in ("*", ".", "")
    ]
    location = Location(written_directory=directory) if is_absolute else Location()
    return Transcript("/".join(parts) or "*", origin, labels, location)


def _find_label_files(root: Path, *, phones: bool) -> list[Transcript]:
    suffixes = (".phn", *SUFFIXES) if phones else SUFFIXES
    ranked = []
    for directory, names in walk_directory(root):
        prefix = "".join(f"{part}/" for part in directory.relative_to(root).parts)
        location = Location(file_directory=str(directory.absolute()))
        for name in names:
            stem, dot, extension = name.rpartition(".")
            if (suffix := (dot + extension).lower()) in suffixes:
                path = directory / name
                ranked.append(
                    (suffixes.index(suffix), Transcript(prefix + stem, str(path), path, location))
                )
    best_ranks = {t.id: rank for rank, t in sorted(ranked, key=lambda pair: -pair[0])}
    # Beside other label files, a text file is a README.
    has_only_text = min(best_ranks.values(), default=0) == suffixes.index(".txt")
    return [
        transcript
        for rank, transcript in ranked
        if rank == best_ranks[transcript.id] and (has_only_text or suffixes[rank] != ".txt")
    ]


def _is_one_word_a_line(block: Block) -> bool:
    """Return whether each line is one ASCII word, so that HTK's reading of them is right."""
    return _PLAIN_WORDS.fullmatch("\n".join(block.lines)) is not None


def _parse_mlf_transcripts(path: Path, lines: list[str], *, phones: bool) -> Iterator[Transcript]:
    entries = parse_mlf(path, lines)
    stripped = [*map(str.strip, lines), "."]
    blocks = {
        entry.line: Block(
            f"{path} line {entry.line}", stripped[entry.line : stripped.index(".", entry.line)]
        )
        for entry in entries
        if not entry.arrow
    }
    pending = [e.line for e in entries if not e.arrow and not _is_one_word_a_line(blocks[e.line])]
    parsed = parse_label_blocks([blocks[line] for line in pending], phones=phones)
    labels = dict(zip(pending, parsed, strict=True))
    for entry in entries:
        if entry.arrow:
            yield from _find_label_files(Path(entry.directory), phones=phones)
        else:
            words = labels.get(entry.line, entry.alternatives[0])
            yield create_transcript(
                entry.pattern, blocks[entry.line].origin, words, has_suffix=True
            )


def _check_not_a_table(path: Path, lines: list[str], column: str) -> None:
    """Refuse columns that have no usable header, as they would be read as words."""
    cell_counts = {line.strip().count("\t") + 1 for line in lines if line.strip()}
    has_columns = min(cell_counts, default=0) > 2 and (
        path.suffix.lower() == ".tsv" or any(" " in line.strip() for line in lines)
    )
    first_fields = next(filter(None, map(str.split, lines)), [])
    is_heading = len(first_fields) > 2 and len(find_columns(first_fields)) == len(first_fields)
    if has_columns or is_heading or path.suffix.lower() == ".csv":
        raise HtkavError(
            f'{path}: a table needs a header with the columns "id" or "file", and "{column}", '
            "separated by commas, semicolons or tabs"
        )


def parse_id_lines(
    path: Path, lines: list[str], column: str
) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the ID, the origin and the other fields of each line. `column` is for messages."""
    _check_not_a_table(path, lines, column)
    is_tabbed = all(line.strip().count("\t") == 1 for line in lines if " " in line.strip())
    for line_number, line in enumerate(map(str.strip, lines), 1):
        if not line:
            continue
        if line[0] in "\"'":
            name, *fields = split_words(line)
        else:  # Backslashes in an ID separate directories.
            name, *rest = line.split("\t" if is_tabbed else None, 1)
            fields = split_words("".join(rest))
        yield str(name).strip(), f"{path} line {line_number}", fields


def _read_transcript_file(path: Path, *, phones: bool) -> list[Transcript]:
    one_file = [Transcript(path.stem, str(path), path)]
    if path.suffix.lower() == ".textgrid":
        return one_file
    if is_mlf(lines := read_utf8_lines(path)):
        return list(_parse_mlf_transcripts(path, lines, phones=phones))
    if path.suffix.lower() in set(SUFFIXES) - {".txt"} or any(map(is_audacity_line, lines)):
        return one_file
    if (rows := parse_value_table(path, lines, "text")) is not None:
        return [create_transcript(*utterance) for utterance in group_transcripts(rows)]
    create_label = cache(Label)  # A large corpus holds one label for each distinct word.
    return [
        create_transcript(
            name,
            origin,
            [
                create_label(normalise_word(word, origin))
                for field in fields
                for word in field.split()
            ],
        )
        for name, origin, fields in parse_id_lines(path, lines, "text")
    ]


def read_transcripts(source: Path, *, phones: bool = False) -> list[Transcript]:
    """Read an MLF, a directory of label files, one such file, a table, or lines of `ID words`."""
    read = _find_label_files if source.is_dir() else _read_transcript_file
    if not (transcripts := read(source, phones=phones)):
        raise HtkavError(f"{source}: holds no labels (in a directory: {', '.join(SUFFIXES)})")
    return transcripts


def list_label_files(source: Path | None) -> Iterator[Path]:
    """Yield the files that the labels `source` consists of."""
    if source is None or not source.exists():
        return
    yield source
    if source.is_dir():
        for directory, names in walk_directory(source):
            yield from (directory / name for name in names if name.lower().endswith(SUFFIXES))
    else:
        yield from (t.content for t in read_transcripts(source) if isinstance(t.content, Path))
