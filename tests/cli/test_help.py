import re

import pytest
from support import run_htkav


@pytest.mark.parametrize(
    "command", ["features", "decode", "score", "speaker verify", "study begin"]
)
def test_help_shows_no_python_type(command):
    text = run_htkav(*command.split(), "--help").out
    assert text.startswith(f"Usage: htkav {command} [OPTIONS] ")
    assert not re.search(r"[{}]|<(list|bool|str|path)", text, re.IGNORECASE)


def test_help_groups_options_and_shows_choices_and_defaults():
    text = " ".join(run_htkav("train", "--help").out.split())
    models, front_end = text.partition(" Models: ")[2].split(" Front end: ")
    assert "--units <word|letter|phone|triphone|word-internal>" in models
    assert "[default: (64x72@0.8)]" in front_end
