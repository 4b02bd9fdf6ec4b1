import errno
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from support import create_file

from htkav.errors import WriteError
from htkav.utils.files import write_file
from htkav.utils.fingerprints import get_file_signature
from htkav.utils.output_directory import open_output_directory
from htkav.utils.output_guard import OutputGuard


def publish_file(name, content, guard=None, **options):
    with open_output_directory(Path("out"), "model", guard or OutputGuard()) as directory:
        directory.write(name, partial(write_file, content=content), **options)


def test_only_an_unedited_listed_file_is_replaced():
    publish_file("a", "first")
    publish_file("a", "second")
    assert Path("out/a").read_text() == "second"
    for name, reason in (("a", "has been edited"), ("b", "is not listed")):
        create_file(f"out/{name}", "user data")
        with pytest.raises(WriteError, match=reason):
            publish_file(name, "third")
        publish_file(name, "third", keep_conflict=True)
        assert Path("out", name).read_text() == "user data"
        publish_file(name, "third", OutputGuard(overwrite=True))
        assert Path("out", name).read_text() == "third"


def test_overwrite_refuses_inputs_and_read_only_files():
    publish_file("a", "first")
    os.link("out/a", "alias")
    with pytest.raises(WriteError, match="is an input"):
        publish_file("a", "second", OutputGuard([Path("alias")], overwrite=True))
    Path("out/a").chmod(0o444)
    with pytest.raises(WriteError, match="read-only"):
        publish_file("a", "second", OutputGuard(overwrite=True))


def test_a_name_outside_the_directory_is_refused():
    with pytest.raises(WriteError, match="outside"):
        publish_file("../a", "text")


def test_exit_between_record_and_rename_keeps_the_old_file_listed(monkeypatch):
    publish_file("a", "old", fingerprint="1")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("htkav.utils.output_directory._move_file", lambda *_: sys.exit())
        publish_file("a", "new", fingerprint="2")
    with open_output_directory(Path("out"), "model", OutputGuard()) as directory:
        assert [directory.is_current("a", fingerprint) for fingerprint in "12"] == [True, False]
        assert directory.get_conflict("a") is None


def test_a_file_system_without_locks_is_usable(monkeypatch):
    def refuse_lock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse_lock)
    publish_file("a", "text")
    assert Path("out/a").read_text() == "text"


def test_fingerprints_do_not_depend_on_the_hash_seed():
    code = (
        "from htkav.formats.kinds import Kind; from htkav.utils.fingerprints import *;"
        "print(compute_fingerprint(Kind.parse('MFCC_0_D_A_Z'), {'b': {'x', 'y', 'z'}}))"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", code], env={"PYTHONHASHSEED": seed})
        for seed in "1234"
    }
    assert len(outputs) == 1


def test_signatures_distinguish_files_with_equal_name_size_and_mtime():
    paths = [create_file(f"{directory}/x.wav", "data") for directory in ("first", "second")]
    for path in paths:
        os.utime(path, (1e9, 1e9))
    assert get_file_signature(paths[0]) != get_file_signature(paths[1])
