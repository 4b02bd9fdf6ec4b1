"""HTK parameter files: a 12-byte header, then frames."""

import struct
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.formats.kinds import BASES, Kind
from htkav.utils.files import PathLike, open_atomic, read_bytes

Features = NDArray[np.float32]
ByteOrder = Literal["big", "little"]

UNITS_PER_SECOND = 10_000_000  # HTK counts time in units of 100 ns.
HEADER_BYTES = 12
CHECKSUM_MODULUS = 36897
_ENDIAN_PREFIXES = {"big": ">", "little": "<"}
_INT16_BASES = ("WAVEFORM", "IREFC", "DISCRETE")  # Stored as 16-bit integers.
_IREFC_SCALE = 32767
_SCALING_FRAME_COUNT = 4  # A compressed file's header counts its scale and bias as frames.


class Parameters(NamedTuple):
    """Frames (T, D), their period in units of 100 ns, and their kind.

    `_C` and `_K` in the kind describe the file's storage; `values` is always uncompressed.
    """

    values: Features
    period: float = 100_000
    kind: Kind = Kind("USER")


class _Header(NamedTuple):
    frame_count: int
    period: int
    frame_bytes: int
    kind: Kind
    byte_order: ByteOrder

    @property
    def file_bytes(self) -> int:
        checksum_bytes = 2 if self.kind.has_qualifier("K") else 0
        return HEADER_BYTES + self.frame_count * self.frame_bytes + checksum_bytes


def _parse_header_candidates(data: bytes) -> list[_Header]:
    """Parse the header in each byte order in which it is valid."""
    headers = []
    byte_orders: tuple[ByteOrder, ...] = ("big", "little") if len(data) >= HEADER_BYTES else ()
    for byte_order in byte_orders:
        frame_count, period, frame_bytes, code = struct.unpack_from(
            _ENDIAN_PREFIXES[byte_order] + "iihH", data
        )
        if (
            frame_count >= 0
            and period > 0
            and frame_bytes > 0
            and code & 0x3F < BASES.index("ANON")
        ):
            headers.append(
                _Header(frame_count, period, frame_bytes, Kind.from_code(code), byte_order)
            )
    return headers


def _match_header(data: bytes, file_size: int) -> _Header | None:
    """Return the parse of the header in `data` that describes exactly `file_size` bytes."""
    headers = _parse_header_candidates(data)
    # Merlin's writer counts values, not frames. HTK reads such a file up to its end.
    by_value_count = [
        header._replace(frame_count=4 * header.frame_count // header.frame_bytes)
        for header in headers
        if 4 * header.frame_count % header.frame_bytes == 0
        and not header.kind.qualifiers & {"C", "K"}
        and header.kind.base not in _INT16_BASES
    ]
    return next((h for h in headers + by_value_count if h.file_bytes == file_size), None)


def peek_kind(path: Path) -> Kind | None:
    """Return the kind of a complete parameter file, or None for any other file."""
    try:
        with path.open("rb") as file:
            header = _match_header(file.read(HEADER_BYTES), path.stat().st_size)
    except OSError:
        return None
    return header.kind if header else None


def _parse_header(path: PathLike, data: bytes) -> _Header:
    """Parse the header in the byte order that is consistent with the file size."""
    if header := _match_header(data, len(data)):
        return header
    candidates = [
        header for header in _parse_header_candidates(data) if header.period <= UNITS_PER_SECOND
    ]
    if not candidates:
        raise HtkavError(f"{path}: is not an HTK parameter file", 6313)
    header = min(candidates, key=lambda candidate: candidate.file_bytes)
    if header.file_bytes > len(data):
        sizes = f"its header declares {header.file_bytes} bytes, but it has {len(data)}"
        raise HtkavError(f"{path}: is truncated: {sizes}", 6350)
    return header


def _compute_checksum(body: bytes | memoryview, byte_order: ByteOrder) -> int:
    """Return the body, as one integer of 16-bit digits, modulo `CHECKSUM_MODULUS`."""
    words = np.frombuffer(body, _ENDIAN_PREFIXES[byte_order] + "u2")
    rows = np.zeros((-(-len(words) // len(_DIGIT_WEIGHTS)), len(_DIGIT_WEIGHTS)))
    rows.reshape(-1)[rows.size - len(words) :] = words
    remainder = 0
    for row in (rows @ _DIGIT_WEIGHTS).tolist():
        remainder = (remainder * _ROW_WEIGHT + int(row)) % CHECKSUM_MODULUS
    return remainder


_DIGIT_WEIGHTS = np.array([pow(65536, n, CHECKSUM_MODULUS) for n in range(511, -1, -1)], float)
_ROW_WEIGHT = pow(65536, len(_DIGIT_WEIGHTS), CHECKSUM_MODULUS)


def read_parameters(path: PathLike) -> Parameters:
    """Read a parameter or HTK waveform file of either byte order, checking its checksum."""
    data = read_bytes(path, 6310)
    header = _parse_header(path, data)
    kind = header.kind
    endian = _ENDIAN_PREFIXES[header.byte_order]
    end = HEADER_BYTES + header.frame_count * header.frame_bytes
    body = data[HEADER_BYTES:end]
    is_int16 = kind.has_qualifier("C") or kind.base in _INT16_BASES
    dimension, remainder = divmod(header.frame_bytes, 2 if is_int16 else 4)
    is_scaled = kind.has_qualifier("C") and kind.base != "IREFC"
    if remainder:
        raise HtkavError(
            f"{path}: {header.frame_bytes} bytes per frame is invalid for {kind}", 6313
        )
    scaling_frame_count = _SCALING_FRAME_COUNT if is_scaled else 0
    if header.frame_count <= scaling_frame_count:
        raise HtkavError(f"{path}: has no frames", 6313)
    if kind.has_qualifier("K"):
        stored_checksum = int.from_bytes(data[end : end + 2], header.byte_order)
        if _compute_checksum(body, header.byte_order) != stored_checksum:
            raise HtkavError(f"{path}: is damaged: its checksum is wrong", 6350)
    offset = scaling_frame_count * header.frame_bytes
    stored = np.frombuffer(body, endian + ("i2" if is_int16 else "f4"), offset=offset)
    values = stored.astype(np.float32).reshape(-1, dimension)
    if is_scaled:
        scale, bias = np.frombuffer(body, endian + "f4", 2 * dimension).reshape(2, dimension)
        with np.errstate(all="ignore"):
            values = (values + bias) / scale
    elif kind.base == "IREFC":
        values /= _IREFC_SCALE
    return Parameters(values, header.period, kind)


def _compress_values(values: Features, endian: str) -> bytes:
    maximum = values.max(axis=0)
    minimum = values.min(axis=0)
    is_constant = maximum == minimum
    value_range = np.where(is_constant, 1, maximum - minimum).astype(float)
    scale = np.where(is_constant, 1, 65534 / value_range).astype(np.float32)
    bias = np.where(
        is_constant, maximum, 32767 * (maximum + minimum).astype(float) / value_range
    ).astype(np.float32)
    vectors = np.stack([scale, bias]).astype(endian + "f4")
    return vectors.tobytes() + _encode_int16(values * scale - bias, endian)


def _encode_int16(values: Features, endian: str) -> bytes:
    rounded = np.trunc(values + np.copysign(0.5, values, dtype=float))
    return rounded.clip(-32768, 32767).astype(endian + "i2").tobytes()


def write_parameters(path: PathLike, data: Parameters, *, byte_order: ByteOrder = "big") -> None:
    """Write a parameter file: compressed if its kind has `_C`, with a checksum if it has `_K`."""
    values = np.asarray(data.values, np.float32)
    kind = data.kind
    endian = _ENDIAN_PREFIXES[byte_order]
    if kind.base in _INT16_BASES:
        kind = kind.remove_qualifiers("CK" if kind.base == "WAVEFORM" else "C")
    item_bytes = 2 if kind.has_qualifier("C") or kind.base in _INT16_BASES else 4
    if values.ndim != 2 or not values.size or values.shape[1] * item_bytes > 32767:
        raise HtkavError(f"{path}: frames of shape {values.shape} cannot be stored", 6314)
    body: bytes | memoryview
    if kind.has_qualifier("C"):
        body = _compress_values(values, endian)
    elif kind.base in _INT16_BASES:
        body = _encode_int16(values * (_IREFC_SCALE if kind.base == "IREFC" else 1), endian)
    else:
        body = values.astype(endian + "f4", order="C").data
    frame_count = len(values) + (_SCALING_FRAME_COUNT if kind.has_qualifier("C") else 0)
    frame_bytes = values.shape[1] * item_bytes
    header = struct.pack(endian + "iihH", frame_count, int(data.period), frame_bytes, kind.code)
    checksum = (
        _compute_checksum(body, byte_order).to_bytes(2, byte_order)
        if kind.has_qualifier("K")
        else b""
    )
    with open_atomic(path, 6311) as file:  # Concatenating would copy a large body.
        file.writelines([header, body, checksum])


def require_finite(path: PathLike, values: Features) -> None:
    """Raise `HtkavError`, naming the first such frame, if `values` has NaN or infinity."""
    finite = np.isfinite(values)
    if not finite.all():
        frame, column = np.argwhere(~finite)[0]
        raise HtkavError(f"{path}: frame {frame} holds {values[frame, column]}", 6350)
