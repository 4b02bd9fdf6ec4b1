"""Overriding templates with `--templates`."""

from importlib.resources import files
from pathlib import Path

from support import create_file

from htkav.formats.model_reader import read_models


def test_a_template_can_be_overridden(train):
    template = (files("htkav.templates") / "prototype.j2").read_text()
    create_file("t/prototype.j2", '{% set states = 4 if role == "word" else states %}' + template)
    train("--modality", "audio", "--templates", "t")
    original_hmmdefs = Path("m/hmmdefs").read_text()
    assert len(read_models("m/hmmdefs").logical["bada"].states) == 4
    create_file("t/prototype.j2", "{{ stats }}")
    assert "t/prototype.j2: 'stats' is undefined" in train("--templates", "t", status=1).err
    assert Path("m/hmmdefs").read_text() == original_hmmdefs
