"""Writing model files (MMFs) in HTK's layout, text or binary."""

import struct
from collections.abc import Iterable
from functools import cache

import numpy as np

from htkav.formats.digits import format_row
from htkav.formats.models import (
    ARRAY_KEYWORDS,
    KEYWORD_CODES,
    Array,
    FloatArray,
    Gaussian,
    Hmm,
    MacroKey,
    ModelSet,
    Part,
    State,
)
from htkav.formats.names import compute_name_hash, quote_name
from htkav.formats.transforms import format_definitions
from htkav.utils.files import PathLike, encode_text, write_file

_MACRO_ORDER = {"m": 1, "s": 2, "h": 3}  # A macro must precede its references.


@cache
def _encode_keyword(keyword: str, numbers: tuple[int, ...], binary: bool, newline: bool) -> bytes:
    if binary:
        return struct.pack(f">cB{len(numbers)}h", b":", KEYWORD_CODES[keyword], *numbers)
    text = f"<{keyword}>" + "".join(f" {number:d}" for number in numbers)
    return (text + "\n" if newline else text).encode()


class _Writer:
    def __init__(self, binary: bool) -> None:
        self.binary = binary
        self.newline = b"" if binary else b"\n"
        self.chunks: list[bytes] = []

    def write_keyword(self, keyword: str, *numbers: int, newline: bool = True) -> None:
        self.chunks.append(_encode_keyword(keyword, numbers, self.binary, newline))

    def write_float(self, value: float) -> None:
        self.chunks.append(struct.pack(">f", value) if self.binary else b" %e\n" % value)

    def write_floats(self, values: FloatArray) -> None:
        if self.binary:
            self.chunks.append(values.astype(">f4").tobytes())
        else:
            self.chunks.append(format_row(np.asarray(values, float)) + b"\n")

    def write_macro_name(self, letter: str, name: str) -> None:
        self.chunks.append(
            encode_text(f"~{letter} " + quote_name(name, quote='"', octal=True)) + self.newline
        )

    def write_options(self, models: ModelSet) -> None:
        self.chunks.append(b"~o\n")
        if models.set_id:
            self.write_keyword("HMMSETID", newline=False)
            self.chunks.append(encode_text(f" {quote_name(models.set_id)}\n"))
        self.write_keyword("STREAMINFO", len(models.widths), *models.widths)
        self.write_keyword("VECSIZE", sum(models.widths), newline=False)
        self.write_keyword("NULLD", newline=False)
        kind = f"<{models.kind}>" if models.kind else ""
        self.chunks.append(f"{kind}<DIAGC>".encode() + self.newline)

    def write_part(self, letter: str, part: Part) -> None:
        """Write `part` inline, or a reference to it if it is a macro."""
        if part.name:
            self.write_macro_name(letter, part.name)
        else:
            self.write_definition(letter, part)

    def write_definition(self, letter: str, part: Part) -> None:
        if isinstance(part, Array):
            self.write_keyword(ARRAY_KEYWORDS[letter], len(part.values))
            if letter == "t":
                sums = part.values.sum(axis=1, keepdims=True)
                for row in part.values / np.where(sums, sums, 1):
                    self.write_floats(row)
            else:
                self.write_floats(part.values)
        elif isinstance(part, Gaussian):
            self.write_part("u", part.mean)
            self.write_part("v", part.variance)
            self.write_keyword("GCONST", newline=False)
            self.write_float(part.gconst)
        elif isinstance(part, State):
            self.write_state(part)
        else:
            self.write_hmm(part)

    def write_state(self, state: State) -> None:
        component_counts = [len(mixture.components) for mixture in state.streams]
        if max(component_counts) > 1:
            self.write_keyword("NUMMIXES", *component_counts)
        if len(component_counts) > 1 or state.weights:
            self.write_part("w", state.weights or Array(np.ones(len(component_counts))))
        for stream, mixture in enumerate(state.streams):
            if len(component_counts) > 1:
                self.write_keyword("STREAM", stream + 1)
            for index, gaussian in mixture.get_active_components():
                if component_counts[stream] > 1:
                    self.write_keyword("MIXTURE", index + 1, newline=False)
                    self.write_float(mixture.weights[index])
                self.write_part("m", gaussian)

    def write_hmm(self, hmm: Hmm) -> None:
        self.write_keyword("BEGINHMM")
        self.write_keyword("NUMSTATES", len(hmm.states) + 2)
        for index, state in enumerate(hmm.states, 2):
            self.write_keyword("STATE", index)
            self.write_part("s", state)
        self.write_part("t", hmm.transitions)
        self.write_keyword("ENDHMM")


def write_models(
    path: PathLike,
    models: ModelSet,
    *,
    binary: bool = False,
    only: Iterable[MacroKey] | None = None,
    options: bool = True,
) -> None:
    """Write a model set as an MMF.

    Args:
        path: The output file.
        models: The model set.
        binary: Whether to use HTK's binary format.
        only: The keys of the macros to write. The default is all of them.
        options: Whether to write the global options macro (~o).
    """
    writer = _Writer(binary)
    if options and models.widths:
        writer.write_options(models)
    requested_keys = list(models.macros if only is None else only)
    keys = [key for key in reversed(requested_keys) if key in models.macros]
    for letter, name in sorted(
        keys, key=lambda key: (_MACRO_ORDER.get(key[0], 0), compute_name_hash(key[1]))
    ):
        writer.write_macro_name(letter, name)
        with np.errstate(divide="ignore"):  # A prototype may have variances of 0.
            writer.write_definition(letter, models.macros[letter, name])
    if adaptation_macros := {
        key: models.adaptation[key] for key in requested_keys if key in models.adaptation
    }:
        writer.chunks.append(encode_text("\n".join(format_definitions(adaptation_macros)) + "\n"))
    write_file(path, b"".join(writer.chunks), 7011)
