"""Formatting HResults' report."""

import time
from collections import Counter

from htkav.formats.results import Counts, Pair
from htkav.tools.common.invocation import ToolInvocation
from htkav.utils.files import encode_text

_MAX_HEADER_PATHS = 5
_NIST_TABLE_WIDTH = 61


def _compute_sentence_accuracy(counts: Counts) -> float:
    return 100 * counts.right_sentences / counts.sentences


def _compute_correctness_and_accuracy(counts: Counts) -> tuple[float, float]:
    return counts.to_percent(counts.hits), counts.to_percent(counts.hits - counts.insertions)


def format_summary(
    total: Counts, sentence_label: str = "SENT", word_label: str = "WORD"
) -> list[str]:
    """Return the sentence and word summary lines, which users' scripts parse."""
    correct_count = total.right_sentences
    return [
        f"{sentence_label}: %Correct={_compute_sentence_accuracy(total):.2f} "
        f"[H={correct_count}, S={total.sentences - correct_count}, N={total.sentences}]",
        "{}: %Corr={:.2f}, Acc={:.2f} [H={}, D={}, S={}, I={}, N={}]".format(
            word_label, *_compute_correctness_and_accuracy(total), *total[:4], total.words
        ),
    ]


class HtkLayout:
    """HTK's default report format."""

    def __init__(self, invocation: ToolInvocation, *, by_speaker: bool) -> None:
        self._invocation = invocation
        self._width = 78 if by_speaker else 67
        self._reference_path = [*invocation.get_strings("I"), invocation.get_string("L", ".")][0]
        self._hypothesis_paths = invocation.arguments[1 : 1 + _MAX_HEADER_PATHS]

    def format_separator(self, title: str, fill: str = "-", width: int = 0) -> str:
        """Centre `title` in a line of `fill` characters, by default as wide as the report."""
        width = width or self._width
        padding = width - len(title) - 2
        return f"{fill * ((padding - 1) // 2)} {title} ".ljust(width, fill)

    def format_header(self) -> list[str]:
        """Return the lines with the date and the input paths."""
        lines = [self.format_separator("HTK Results Analysis", "="), f"  Date: {time.ctime()}"]
        lines += [f"  Ref : {self._reference_path}", f"  Rec : {self._hypothesis_paths[0]}"]
        return lines + [f"      : {path}" for path in self._hypothesis_paths[1:]]

    def format_file_header(self) -> list[str]:
        """Return the lines that precede the per-file rows."""
        return [
            self.format_separator("Sentence Scores", width=67),
            *self.format_header(),
            self.format_separator("File Results"),
        ]

    def format_file_row(self, name: str, counts: Counts, count_width: int = 3) -> str:
        """Return the row of one file. `count_width` is the field width of its word count."""
        return "{}:  {:6.2f}({:6.2f})  [H={:4}, D={:3}, S={:3}, I={:3}, N={:{}}]".format(
            name, *_compute_correctness_and_accuracy(counts), *counts[:4], counts.words, count_width
        )

    def format_totals(self, total: Counts, speaker_counts: dict[str, Counts]) -> list[str]:
        """Return the per-speaker rows and the overall results."""
        invocation = self._invocation
        lines = []
        if speaker_counts:
            columns = "spkr: %Corr( %Acc )  [ Hits, Dels, Subs, Ins, #Words] %S.Corr [ #Sent ]"
            lines += [self.format_separator("Speaker Results"), columns, "-" * self._width]
        for speaker, counts in speaker_counts.items():
            row = self.format_file_row(speaker, counts, 4).replace(":  ", ": ", 1)
            accuracy = _compute_sentence_accuracy(counts)
            lines.append(f"{row} {accuracy:6.2f} [N={counts.sentences:3}]")
        config = invocation.config
        sentence_label = invocation.get_string("a", config.get_string("PHRASELABEL", "SENT"))
        word_label = invocation.get_string("b", config.get_string("PHONELABEL", "WORD"))
        lines.append(self.format_separator("Overall Results"))
        return lines + format_summary(total, sentence_label, word_label)

    def format_footer(self) -> list[str]:
        """Return the lines that end the report."""
        return ["=" * self._width]


def _format_table_row(text: str, fill: str = " ") -> str:
    return f"    |{text.ljust(_NIST_TABLE_WIDTH, fill)}|"


def _format_rates(counts: Counts) -> str:
    values = counts.hits, counts.substitutions, counts.deletions, counts.insertions, counts.errors
    return "".join(f"{counts.to_percent(value):7.2f}" for value in values)


def _format_speaker_row(name: str, counts: Counts) -> str:
    sentence_error_rate = 100 - _compute_sentence_accuracy(counts)
    return _format_table_row(
        f" {name:>7} | {counts.sentences:4}  |{_format_rates(counts)}{sentence_error_rate:7.2f}"
    )


class NistLayout(HtkLayout):
    """The table format of NIST's scorer."""

    _COLUMNS = "  Corr    Sub    Del    Ins    Err"
    _SINGLE_RULE = _format_table_row("", "-")
    _DOUBLE_RULE = _format_table_row("", "=")

    def format_header(self) -> list[str]:
        lines = [f" HTK Results Analysis at {time.ctime()}", f" Ref: {self._reference_path}"]
        lines.append(f" Rec: {self._hypothesis_paths[0]}")
        lines += [f"    : {path}" for path in self._hypothesis_paths[1:]]
        return [f"    ,{'-' * _NIST_TABLE_WIDTH}.", *map(_format_table_row, lines)]

    def format_file_header(self) -> list[str]:
        columns = _format_table_row(f"      FILE       |{self._COLUMNS}")
        return [*self.format_header(), self._SINGLE_RULE, columns]

    def format_file_row(self, name: str, counts: Counts, count_width: int = 3) -> str:
        return self._SINGLE_RULE + "\n" + _format_table_row(f" {name:>15} |{_format_rates(counts)}")

    def format_totals(self, total: Counts, speaker_counts: dict[str, Counts]) -> list[str]:
        speaker_column = "    SPKR |" if speaker_counts else ""
        lines = [
            self._SINGLE_RULE if speaker_counts else self._DOUBLE_RULE,
            _format_table_row(f"{speaker_column:10} # Snt |{self._COLUMNS}  S. Err"),
        ]
        for speaker, counts in speaker_counts.items():
            lines += [self._SINGLE_RULE, _format_speaker_row(speaker, counts)]
        return [
            *lines,
            self._DOUBLE_RULE if speaker_counts else self._SINGLE_RULE,
            _format_speaker_row("Sum/Avg", total),
            f"    `{'-' * _NIST_TABLE_WIDTH}'",
        ]

    def format_footer(self) -> list[str]:
        return []


def format_alignment(pairs: list[Pair]) -> list[str]:
    """Return the aligned reference and hypothesis lines. As in HTK, widths are in bytes."""
    rows = [" LAB: ", " REC: "]
    for pair in pairs:
        widths = [len(encode_text(word or "")) for word in pair]
        for index in (0, 1):
            rows[index] += (pair[index] or "") + " " * (max(widths) - widths[index] + 1)
    return rows


def format_confusion_matrix(
    labels: list[str], confusions: Counter[Pair], word_count: int
) -> list[str]:
    """Format a matrix with one row per reference label and one column per hypothesis label.

    Args:
        labels: All label names, in display order.
        confusions: Count of each (reference, hypothesis) pair. None is an insertion or a deletion.
        word_count: Number of reference words, which is the denominator of %e.

    Returns:
        The lines of the matrix.
    """
    reference_labels = {reference for reference, _ in confusions}
    hypothesis_labels = {hypothesis for _, hypothesis in confusions}
    columns = [label for label in labels if label in hypothesis_labels]
    header_height = min(max(map(len, labels)), 5)
    lines = [
        " " * 5 + "".join(f"  {column[index : index + 1]:1} " for column in columns)
        for index in range(header_height)
    ]
    lines[-1] += " Del [ %c / %e]"
    for label in labels:
        if label not in reference_labels:
            continue
        counts = [confusions[label, column] for column in columns]
        hit_count = confusions[label, label]
        cells = "".join(f" {count:2} " if count < 100 else f"{count:4}" for count in counts)
        line = f"{label[:4]:>4} {cells}{confusions[label, None]:4}"
        if error_count := sum(counts) - hit_count:
            line += f" [{100 * hit_count / sum(counts):4.1f}/{100 * error_count / word_count:3.1f}]"
        lines.append(line)
    return [*lines, "Ins " + "".join(f"{confusions[None, column]:4}" for column in columns)]
