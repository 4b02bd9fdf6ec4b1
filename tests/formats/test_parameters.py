import struct
from pathlib import Path

import numpy as np
import pytest
from support import create_file

from htkav.errors import HtkavError
from htkav.formats.kinds import Kind, get_stream_columns
from htkav.formats.parameters import Parameters, peek_kind, read_parameters, write_parameters


@pytest.mark.parametrize("seed", range(24))
def test_round_trip_with_compression_checksum_and_byte_order(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 30, rng.integers(1, 60, 2)).astype(np.float32)
    kind = Kind.parse(rng.choice(["USER", "MFCC_0_D_A", "PLP_E_D_A_T_Z", "FBANK"]))
    kind = kind.add_qualifiers(("", "C", "K", "CK")[seed % 4])
    write_parameters(
        "x", Parameters(values, 40000, kind), byte_order=("big", "little")[seed >> 2 & 1]
    )
    loaded = read_parameters("x")
    assert (loaded.period, loaded.kind, peek_kind(Path("x"))) == (40000, kind, kind)
    tolerance = 0.005 if kind.has_qualifier("C") else 0
    np.testing.assert_allclose(loaded.values, values, atol=tolerance, rtol=0)


def test_file_layout_matches_the_htk_book():
    write_parameters("x", Parameters(np.array([[1.0, -2.0]]), 100000, Kind.parse("MFCC_0_K")))
    body = struct.pack(">ff", 1, -2)
    checksum = (int.from_bytes(body) % 36897).to_bytes(2)
    assert Path("x").read_bytes() == struct.pack(">iihH", 1, 100000, 8, 0x3006) + body + checksum


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        (lambda data: data[:-9], "is truncated"),
        (lambda data: data[:20] + b"\x01" + data[21:], "checksum"),
        (lambda data: b"", "not an HTK parameter file"),
        (lambda data: b"some text, which is no header", "not an HTK parameter file"),
    ],
)
def test_corrupt_file_error_states_the_reason(corrupt, expected_message):
    write_parameters("x", Parameters(np.ones((5, 3)), 100000, Kind.parse("USER_K")))
    create_file("x", corrupt(Path("x").read_bytes()))
    with pytest.raises(HtkavError, match=f"^x: .*{expected_message}"):
        read_parameters("x")


def test_standard_stream_split_groups_energy_columns():
    kind = Kind.parse("MFCC_E_D_A")
    assert get_stream_columns(kind, [6, 3]) == [[0, 1, 3, 4, 6, 7], [2, 5, 8]]
    assert get_stream_columns(kind, [5, 4]) == [[0, 1, 2, 3, 4], [5, 6, 7, 8]]
