"""Comparing htkav's output files with those of HTK."""

import re

import numpy as np
import pytest

from htkav.formats.names import NUMBER
from htkav.formats.parameters import peek_kind, read_parameters

_TIMESTAMP = re.compile(r"^\s*Date: |HTK Results Analysis at ")


def _parse_tokens(line):
    tokens = filter(None, re.split(r"[\s=*\[\](),:]+", line))
    return [float(token) if NUMBER.fullmatch(token) else token for token in tokens]


def _normalise_lattice(lines):
    """Replace node indices by node fields, as HTK's order of simultaneous nodes is arbitrary."""
    nodes = dict(re.findall(r"^I=(\d+) *(.*?) *$", "\n".join(lines), re.MULTILINE))
    arcs = [
        re.sub(r"[SE]=(\d+) *", lambda match: nodes[match[1]] + " ", line[8:])
        for line in lines
        if line.startswith("J=")
    ]
    header = [line for line in lines if not line.startswith(("I=", "J="))]
    return header + sorted(arc.replace("v=0", "") for arc in arcs)


def _assert_same_parameters(actual_path, expected_path, tolerance):
    actual = read_parameters(actual_path)
    expected = read_parameters(expected_path)
    assert actual[1:] == expected[1:]
    assert actual.values.shape == expected.values.shape
    scale = expected.values.std(axis=0) + 0.01 * abs(expected.values) + 0.01
    assert (abs(actual.values - expected.values) <= tolerance * scale).all()


def _assert_same_text(actual_path, expected_path, tolerance):
    actual_lines, expected_lines = (
        [line for line in path.read_text().splitlines() if not _TIMESTAMP.search(line)]
        for path in (actual_path, expected_path)
    )
    if expected_path.suffix == ".lat":
        actual_lines = _normalise_lattice(actual_lines)
        expected_lines = _normalise_lattice(expected_lines)
    line_pairs = zip(actual_lines, expected_lines, strict=False)
    for line_number, (actual, expected) in enumerate(line_pairs, 1):
        tokens = _parse_tokens(expected)
        magnitudes = [min(abs(token), 20) for token in tokens if isinstance(token, float)]
        absolute_tolerance = tolerance * (1 + np.mean(magnitudes or [0]))
        expected_tokens = [
            pytest.approx(token, rel=2e-5, abs=absolute_tolerance)
            if isinstance(token, float)
            else token
            for token in tokens
        ]
        is_equal = _parse_tokens(actual) == expected_tokens
        assert is_equal, (
            f"{actual_path} line {line_number}:\n"
            f" actual:   {actual[:300]}\n expected: {expected[:300]}"
        )
    assert len(actual_lines) == len(expected_lines), actual_path


def assert_files_equal(actual_path, expected_path, tolerance=2e-3):
    """Assert that two parameter files or text files are equal, with `tolerance` for numbers."""
    if peek_kind(expected_path):
        _assert_same_parameters(actual_path, expected_path, tolerance)
    else:
        _assert_same_text(actual_path, expected_path, tolerance)
