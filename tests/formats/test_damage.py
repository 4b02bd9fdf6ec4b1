import resource
import subprocess
import sys

import numpy as np
import pytest
from fuzz import MODEL, PARSERS, try_parse
from support import create_file

MUTATIONS = [
    b"",
    b"-1",
    b"1e999",
    b"nan",
    b"9" * 5000,
    b"\xff",
    b"\xc2\xb2",
    b'"',
    b"\\",
    b"\n",
    b" ",
    b"0",
]


@pytest.mark.parametrize("name", PARSERS)
def test_mutated_files_parse_or_raise_htkav_error(name):
    sample = PARSERS[name][1]
    rng = np.random.default_rng(0)
    accepted_count = 0
    assert try_parse(name, sample)
    for _ in range(300):
        start = rng.integers(len(sample))
        mutated = (
            sample[:start]
            + MUTATIONS[rng.integers(len(MUTATIONS))]
            + sample[start + rng.integers(4) :]
        )
        accepted_count += try_parse(name, mutated)
    assert 0 < accepted_count < 300


EXPONENTIAL_GRAMMAR = (
    "$a0 = x | y;" + "".join(f"$a{n + 1} = $a{n} $a{n};" for n in range(40)) + "( $a40 )"
)
LIMITS = {
    "header": ("HList in", b"\x7f\xff\xff\xff\0\1\x86\xa0\x7f\xfc\0\x09", "is truncated"),
    "states": ("HHEd -H in /dev/null list", MODEL.replace(b"TES> 3", b"TES> 30000"), "1 to 2000"),
    "mixtures": ("HHEd -H in /dev/null list", MODEL.replace(b"XES> 2", b"XES> 30000"), "1 to 8192"),
    "item list": ("HHEd -H mmf in list", "TI s {(" + "'a',bcd," * 99 + "e).stat}", "item"),
    "nesting": ("HParse in net", "(" * 10**5, "nested over 100"),
    "doubling": ("HParse in net", EXPONENTIAL_GRAMMAR, "or 500000 words"),
    "links": ("HParse in net", "(" + " [a]" * 20_000 + ")", "links"),
    "nodes": ("HBuild -x in list net", "N=900000000 L=0\n", "N must be"),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_oversized_input_is_rejected_within_cpu_and_memory_limits(limit):
    command_line, content, expected_message = LIMITS[limit]
    create_file("in", content)
    create_file("list", "a\n")
    create_file("mmf", MODEL)

    def set_resource_limits():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = [sys.executable, "-m", "htkav.tools", *command_line.split()]
    result = subprocess.run(command, preexec_fn=set_resource_limits, capture_output=True, text=True)
    assert result.stderr.startswith("  ERROR [+")
    assert expected_message in result.stderr
