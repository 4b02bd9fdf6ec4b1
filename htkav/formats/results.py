"""HResults' report: its values, and reading them back from the text of either engine."""

import re
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.utils.files import decode_text, encode_text

# (reference, hypothesis). The reference of an insertion, or hypothesis of a deletion, is None.
Pair = tuple[str | None, str | None]


class Counts(NamedTuple):
    """Label hit and error counts, and the numbers of sentences and of correct sentences."""

    hits: int = 0
    deletions: int = 0
    substitutions: int = 0
    insertions: int = 0
    sentences: int = 0
    right_sentences: int = 0

    def add_counts(self, other: Counts) -> Counts:
        """Add two sets of counts."""
        return Counts(*map(int.__add__, self, other, strict=True))

    @property
    def words(self) -> int:
        """The number of reference labels."""
        return self.hits + self.deletions + self.substitutions

    @property
    def errors(self) -> int:
        """Deletions, substitutions and insertions."""
        return self.deletions + self.substitutions + self.insertions

    def to_percent(self, count: int) -> float:
        """Return `count` as a percentage of the reference label count, taken as at least 1."""
        return 100 * count / max(self.words, 1)


class Report(NamedTuple):
    """The sections of a report. Those that were not requested are empty."""

    total: Counts
    files: list[tuple[str, Counts]]
    speakers: dict[str, Counts]
    alignments: list[tuple[str, list[Pair]]]  # Files with errors.
    confusions: dict[Pair, int]


_COUNTS = r"\[H= *(\d+), D= *(\d+), S= *(\d+), I= *(\d+), N= *\d+\]"
_SENTENCES = re.compile(r"^\S+: %Correct=\S+ \[H=(\d+), S=\d+, N=(\d+)\]", re.MULTILINE)
_TOTAL = re.compile(rf"^\S+: %Corr=\S+ Acc=\S+ {_COUNTS}", re.MULTILINE)
_ROW = re.compile(rf"^(.*): +\S+\( *\S+\)  {_COUNTS}(?: +([\d.]+) \[N= *(\d+)\])?$", re.MULTILINE)
_ALIGNMENT = re.compile(
    r"^Aligned transcription: .* vs (.*)\n LAB: (.*)\n REC: (.*)$", re.MULTILINE
)
_MATRIX = re.compile(r"-+ Confusion Matrix -+\n(.*?Del \[ %c / %e\])\n(.*?)^=+$", re.M | re.DOTALL)


def _parse_alignment(reference: str, hypothesis: str) -> list[Pair]:
    """Pair the words that start in the same column. HTK counts columns in bytes."""
    rows = [
        {word.start(): decode_text(word[0]) for word in re.finditer(rb"\S+", encode_text(line))}
        for line in (reference, hypothesis)
    ]
    return [(rows[0].get(column), rows[1].get(column)) for column in sorted(rows[0] | rows[1])]


def _parse_confusions(header: str, body: str) -> dict[Pair, int]:
    """Parse the confusion matrix. Row names are truncated to 4 characters, column names to 5."""
    lines = header.removesuffix(" Del [ %c / %e]").split("\n")
    columns: list[str | None] = [
        "".join(line[offset : offset + 1] for line in lines).strip()
        for offset in range(7, max(map(len, lines)), 4)
    ]
    confusions: dict[Pair, int] = {}
    rows = body.splitlines()
    for row in rows:
        reference = None if row is rows[-1] else row[:4].strip()
        start = 4 if reference is None else 5
        for hypothesis, offset in zip([*columns, None], range(start, len(row), 4), strict=False):
            if count := int(row[offset : offset + 4]):
                confusions[reference, hypothesis] = (
                    confusions.get((reference, hypothesis), 0) + count
                )
    return confusions


def parse_report(text: str) -> Report:
    """Parse the summary, and the sections of -f, -k, -t and -p that are present."""
    sentences = _SENTENCES.search(text)
    total = _TOTAL.search(text)
    if not (sentences and total):
        raise HtkavError("the text is not a report of HResults: it has no overall results")
    report = Report(
        Counts(*map(int, (*total.groups(), sentences[2], sentences[1]))), [], {}, [], {}
    )
    for name, *numbers, percent, sentence_count in _ROW.findall(text):
        counts = Counts(*map(int, numbers))
        if sentence_count:
            correct_count = round(float(percent) * int(sentence_count) / 100)
            report.speakers[name] = counts._replace(
                sentences=int(sentence_count), right_sentences=correct_count
            )
        else:
            correct_count = int(not counts.errors)
            report.files.append((name, counts._replace(sentences=1, right_sentences=correct_count)))
    report.alignments.extend(
        (name, _parse_alignment(lab, rec)) for name, lab, rec in _ALIGNMENT.findall(text)
    )
    if matrix := _MATRIX.search(text):
        report.confusions.update(_parse_confusions(matrix[1], matrix[2]))
    return report
