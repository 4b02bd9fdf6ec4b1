import subprocess
from pathlib import Path

import pytest
from support import create_file, run_htkav

from htkav.engine.engines import BUILTIN, REQUIRED_TOOLS, Engine, choose_engine
from htkav.engine.workspace import Workspace
from htkav.errors import HtkavError


@pytest.fixture
def launchers():
    return Path(run_htkav("bin").out.strip())


def test_launchers_need_no_environment(launchers):
    create_file("grammar", "(a | b)")
    create_file("numpy.py", "raise SystemExit('a local file shadowed a library')")
    subprocess.run([launchers / "HParse", "grammar", "net"], env={}, check=True)
    assert "W=b" in Path("net").read_text()
    process = subprocess.run([launchers / "HCopy", "absent", "x"], env={}, capture_output=True)
    assert (process.returncode, b"ERROR [+1011]" in process.stderr) == (1011 % 256, True)


def test_launchers_are_selected_only_by_an_explicit_directory(launchers, monkeypatch):
    monkeypatch.delenv("HTK_BIN", raising=False)
    monkeypatch.setenv("PATH", str(launchers))
    with pytest.raises(HtkavError, match=r"htk\.eng\.cam\.ac\.uk"):
        choose_engine("htk")
    assert choose_engine("htk", launchers) == Engine(launchers)
    for name in REQUIRED_TOOLS:
        create_file(f"real/{name}", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{launchers}:real")
    monkeypatch.setenv("HTKAV_ENGINE", "htk")
    assert choose_engine().htk_directory == Path("real").absolute()


def test_launchers_never_replace_htk_executables():
    create_file("real/HVite", "an HTK executable")
    assert "not replaced" in run_htkav("bin", "real", status=1).err
    assert Path("real/HVite").read_text() == "an HTK executable"


@pytest.mark.parametrize("use_launchers", [False, True])
def test_a_failure_reports_the_error_code_command_and_cause(launchers, use_launchers):
    workspace = Workspace(Path("w"), Engine(launchers) if use_launchers else BUILTIN)
    with pytest.raises(HtkavError, match=r"(?s)\[\+5010\].*HHEd -H 'no file' a b.*likely cause"):
        workspace.write("a", "")
        workspace.run("HHEd", "-H", "no file", "a", "b")


def test_a_crash_is_reported():
    create_file("htk/HVite", "#!/bin/sh\nkill -SEGV $$\n").chmod(0o755)
    with pytest.raises(HtkavError, match="HVite failed: it was killed"):
        Workspace(Path("w"), Engine(Path("htk").absolute())).run("HVite", "x")
