"""Parameter kinds such as MFCC_0_D_A, and the layout of vectors and streams that they imply."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from htkav.errors import HtkavError

BASES = (
    *("WAVEFORM", "LPC", "LPREFC", "LPCEPSTRA", "LPDELCEP", "IREFC"),
    *("MFCC", "FBANK", "MELSPEC", "USER", "DISCRETE", "PLP", "ANON"),
)
# In the order in which HTK prints them.
QUALIFIER_BITS = {
    **{"E": 0x40, "D": 0x100, "N": 0x80, "A": 0x200, "T": 0x8000},
    **{"C": 0x400, "K": 0x1000, "Z": 0x800, "0": 0x2000, "V": 0x4000},
}


class Kind(NamedTuple):
    """A base kind and its qualifier letters."""

    base: str
    qualifiers: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, text: str) -> Kind:
        """Parse a name such as `MFCC_0_D_A`."""
        base, *qualifiers = text.upper().split("_")
        if base not in BASES or not set(qualifiers) <= QUALIFIER_BITS.keys():
            raise HtkavError(f'"{text}" is not a parameter kind', 6370)
        return cls(base, frozenset(qualifiers))

    @classmethod
    def from_code(cls, code: int) -> Kind:
        """Decode the 16-bit kind code of a file header. Its low 6 bits must index `BASES`."""
        return cls(BASES[code & 0x3F], frozenset(q for q, b in QUALIFIER_BITS.items() if code & b))

    @property
    def code(self) -> int:
        """The 16-bit kind code of a file header."""
        return BASES.index(self.base) + sum(QUALIFIER_BITS[q] for q in self.qualifiers)

    def __str__(self) -> str:
        return "_".join([self.base, *(q for q in QUALIFIER_BITS if q in self.qualifiers)])

    def has_qualifier(self, qualifier: str) -> bool:
        """Return whether a qualifier letter is present."""
        return qualifier in self.qualifiers

    def add_qualifiers(self, letters: str) -> Kind:
        """Return this kind with the qualifiers in `letters` added."""
        return Kind(self.base, self.qualifiers | set(letters))

    def remove_qualifiers(self, letters: str) -> Kind:
        """Return this kind without the qualifiers in `letters`."""
        return Kind(self.base, self.qualifiers - set(letters))

    @property
    def block_count(self) -> int:
        """The number of blocks, 1 to 4: the statics and each order of deltas."""
        return 1 + self.has_qualifier("D") + self.has_qualifier("A") + self.has_qualifier("T")

    @property
    def energy_count(self) -> int:
        """The number of energy terms (c0 and E) at the end of each block."""
        return self.has_qualifier("0") + self.has_qualifier("E")

    def get_block_size(self, vector_size: int) -> int:
        """Return the block width for vectors of `vector_size`, before `_N` drops the energy."""
        return (vector_size + self.has_qualifier("N")) // self.block_count


def get_standard_streams(kind: Kind, vector_size: int, stream_count: int) -> list[list[int]] | None:
    """Return the columns of each stream in HTK's standard split, or None if there is none."""
    if stream_count == 1:
        return [list(range(vector_size))]
    width = kind.get_block_size(vector_size)
    dropped_count = int(kind.has_qualifier("N"))
    coefficient_count = width - 1 if kind.energy_count else width
    starts = [max(0, block * width - dropped_count) for block in range(kind.block_count)]
    blocks = [list(range(start, start + coefficient_count)) for start in starts]
    energy_columns = (
        [start + coefficient_count for start in starts[dropped_count:]] if kind.energy_count else []
    )
    if energy_columns and stream_count == 2:
        return [[column for block in blocks for column in block], energy_columns]
    if energy_columns and stream_count == kind.block_count + 1:
        return [*blocks, energy_columns]
    if stream_count == kind.block_count:
        ends = [*starts[1:], vector_size]
        return [list(range(start, end)) for start, end in zip(starts, ends, strict=True)]
    return None


def get_stream_columns(kind: Kind, widths: Sequence[int]) -> list[list[int]]:
    """Return each stream's columns: the standard split if `widths` match it, else slices."""
    standard = get_standard_streams(kind, sum(widths), len(widths))
    if standard and [len(columns) for columns in standard] == list(widths):
        return standard
    return [
        list(range(end - width, end)) for width, end in zip(widths, accumulate(widths), strict=True)
    ]
