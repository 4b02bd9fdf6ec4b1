from pathlib import Path

import numpy as np
import pytest
from support import create_file, create_random_models

from htkav.errors import HtkavError
from htkav.formats import digits
from htkav.formats.model_reader import read_models
from htkav.formats.model_writer import write_models


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_round_trip_preserves_values_and_tying(seed, binary):
    rng = np.random.default_rng(seed)
    widths = rng.integers(1, 5, 1 + seed % 3).tolist()
    models = create_random_models(rng, {"a-b+c": 2, "é x": 2, '"3': 3}, widths, 1 + seed % 4)
    first = models.logical["a-b+c"]
    second = models.logical["é x"]
    second.states[1] = first.states[0]
    second.transitions = first.transitions
    models.define_macro("s", "shared", first.states[0])
    models.define_macro("t", "transitions", first.transitions)
    models.define_macro("v", "wide", first.states[1].streams[0].components[0].variance)
    write_models("m", models, binary=binary)
    loaded = read_models("m")
    assert (loaded.widths, set(loaded.macros)) == (models.widths, set(models.macros))
    assert loaded.logical["é x"].states[1] is loaded.logical["a-b+c"].states[0]
    for (_, expected), (_, actual) in zip(models.gaussians(), loaded.gaussians(), strict=True):
        np.testing.assert_allclose(actual.mean.values, expected.mean.values, rtol=1e-6)
        np.testing.assert_allclose(actual.variance.values, expected.variance.values, rtol=1e-6)
    np.testing.assert_allclose(
        loaded.macros["t", "transitions"].values, first.transitions.values, atol=1e-6
    )


@pytest.mark.parametrize("binary", [False, True])
def test_truncation_at_any_offset_raises(binary):
    write_models(
        "m", create_random_models(np.random.default_rng(0), {"a": 1}, components=2), binary=binary
    )
    data = Path("m").read_bytes()
    for end in range(data.index(b"~h") + 2, len(data) - 1):
        with pytest.raises(HtkavError, match=r"^truncated "):
            read_models(create_file("truncated", data[:end]))


@pytest.mark.parametrize(
    ("text", "name"),
    [("<FULLC>", "full covariances"), ("<DISCRETE>", "discrete"), ("<GAMMAD>", "duration")],
)
def test_unsupported_model_types_are_named_in_the_error(text, name):
    with pytest.raises(HtkavError, match=name):
        read_models(create_file("m", f"~o <VECSIZE> 1 {text}"))


@pytest.mark.parametrize("seed", range(5))
def test_float_formatting_and_parsing_match_c(seed):
    rng = np.random.default_rng(seed)
    edge_cases = np.outer([1, 0.99999995, 0.9999999, 2.5000005], 10.0 ** np.arange(-17, 18))
    values = np.append(
        rng.normal(size=999) * 10.0 ** rng.integers(-40, 40, 999), [0, 2.5e-7, *edge_cases.flat]
    )
    text = digits.format_row(values)
    parsed = np.empty(len(values))
    assert text == b" %e" * len(values) % tuple(values)
    assert digits.parse_row(text, 0, parsed) == len(text)
    assert parsed.tolist() == list(map(float, text.split()))


@pytest.mark.parametrize("seed", range(5))
def test_whitespace_and_keyword_case_do_not_change_models(seed):
    write_models("saved", create_random_models(np.random.default_rng(seed), {"a": 2}, (3, 2), 3))
    text = Path("saved").read_text()
    Path("edited").write_text(text.replace("<MEAN> 3\n", "<Mean>  3 ", seed + 1))
    for name in ("saved", "edited"):
        write_models(f"{name}.binary", read_models(name), binary=True)
    assert Path("saved.binary").read_bytes() == Path("edited.binary").read_bytes()
