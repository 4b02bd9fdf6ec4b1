"""Bigram language models: ARPA back-off files and HLStats' matrices."""

import math
from itertools import groupby
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.names import quote_name, split_fields
from htkav.formats.ngrams.arpa import escape_word, read_arpa
from htkav.formats.ngrams.model import NgramModel
from htkav.utils.files import PathLike, read_lines, write_lines

_LOG10_ZERO = -99.999


class BackOffBigram(NamedTuple):
    """Natural log unigram probabilities, back-off weights and bigram probabilities."""

    unigrams: dict[str, float]
    back_offs: dict[str, float]
    pairs: dict[tuple[str, str], float]


# For each word, the probability that each word follows it, in row order.
MatrixBigram = dict[str, list[float]]


def read_bigram(path: PathLike) -> BackOffBigram:
    """Read an ARPA file of order 1 or 2."""
    model = read_arpa(path)
    if model.order > 2:
        raise HtkavError(f"{path}: has {model.order}-grams, but a network holds a bigram", 8150)
    return extract_bigram(model)


def extract_bigram(model: NgramModel) -> BackOffBigram:
    """Return the unigrams and bigrams of `model`."""
    words = model.words
    unigrams, *bigrams = model.list_tables()[:2]
    return BackOffBigram(
        dict(zip(words, unigrams.log_probabilities.tolist(), strict=True)),
        dict(zip(words, unigrams.back_offs.tolist(), strict=True)),
        {
            (words[first], words[second]): value
            for indices, values, _ in bigrams
            for (first, second), value in zip(indices.tolist(), values.tolist(), strict=True)
        },
    )


def write_bigram(path: PathLike, model: BackOffBigram) -> None:
    """Write an ARPA file in the layout of HLStats."""

    def format_word(word: str) -> str:
        return escape_word(word) if " " in word else quote_name(word)

    def format_log10(value: float) -> str:
        return f"{max(value / math.log(10), _LOG10_ZERO):+6.4f}".replace("-99.9990", "-99.999")

    counts = [f"ngram 1={len(model.unigrams)}", f"ngram 2={len(model.pairs)}"]
    lines = ["\\data\\", *counts, "", "\\1-grams:"]
    for word, value in model.unigrams.items():
        back_off = [format_log10(model.back_offs[word])] if word in model.back_offs else []
        lines.append("\t".join([format_log10(value), format_word(word), *back_off]))
    lines += ["", "\\2-grams:"]
    lines += [
        f"{format_log10(v)}\t{format_word(history)} {format_word(next_word)}"
        for (history, next_word), v in model.pairs.items()
    ]
    write_lines(path, [*lines, "", "\\end\\"], 8111)


def read_matrix(path: PathLike) -> MatrixBigram:
    """Read a matrix bigram, in which `value*n` repeats a value."""
    lines = [fields for fields in map(split_fields, read_lines(path, 8110)) if fields]
    rows: MatrixBigram = {}
    for word, *fields in lines:
        try:
            runs = [(float(v), int(n or 1)) for v, _, n in (f.partition("*") for f in fields)]
        except ValueError:
            runs = []
        if sum(abs(count) for _, count in runs) != len(lines):
            message = f'the row of "{word}" does not hold {len(lines)} probabilities'
            raise HtkavError(f"{path}: {message}", 8150)
        rows[str(word)] = [value for value, count in runs for _ in range(count)]
    return rows


def write_matrix(path: PathLike, rows: MatrixBigram) -> None:
    """Write a matrix bigram."""
    lines = []
    for word, row in rows.items():
        texts = (f"{value:.0f}" if value in (0, 1) else f"{value:e}" for value in row)
        runs = ((text, len(list(run))) for text, run in groupby(texts))
        lines.append(
            f"{quote_name(word):<8}  " + " ".join(f"{t}*{n}" if n > 1 else t for t, n in runs)
        )
    write_lines(path, lines, 8111)
