"""The lists that the AN4 recipe makes from the corpus as it is distributed."""

import subprocess
from importlib.resources import files
from pathlib import Path

from support import create_file


def run_prepare():
    command = ["sh", str(files("htkav.recipes") / "an4/prepare.sh"), "a n4", "."]
    return subprocess.run(command, capture_output=True, text=True)


def test_lists_have_the_paths_the_words_and_the_speakers():
    create_file("a n4/etc/an4.dic", "GO G OW\n")
    assert "an4_train.fileids is missing" in run_prepare().stderr
    create_file("a n4/etc/an4_train.fileids", "clstk/fash/an1-fash-b\r\n")
    create_file("a n4/etc/an4_train.transcription", "<s> GO GO </s> (an1-fash-b)\r\n")
    create_file("a n4/etc/an4_test.fileids", "test/mdms2/an2-mdms2-b\n\n")
    create_file("a n4/etc/an4_test.transcription", "GO (an2-mdms2-b)\n\n")
    assert run_prepare().returncode == 0
    assert Path("train.scp").read_text() == "a n4/wav/clstk/fash/an1-fash-b.wav\n"
    assert Path("words.txt").read_text().split() == ["an1-fash-b", "GO", "GO", "an2-mdms2-b", "GO"]
    assert Path("speakers.txt").read_text() == "an1-fash-b fash\nan2-mdms2-b mdms2\n"
