"""Launcher scripts that run the built-in tools under HTK's names."""

import hashlib
import os
import re
import shlex
import sys
from importlib.resources import files
from pathlib import Path

from htkav.errors import HtkavError
from htkav.tools import TOOL_NAMES
from htkav.utils.files import encode_text, get_cache_directory, write_file
from htkav.utils.output_guard import OVERWRITE_HINT, OutputGuard

_MARKER = b"# htkav launcher"


def is_launcher(program: Path) -> bool:
    """Return whether `program` is an htkav launcher rather than an HTK executable."""
    with program.open("rb") as file:
        return _MARKER in file.read(200)


def _check_replaceable(path: Path, template: str, guard: OutputGuard) -> None:
    """Raise `HtkavError` unless `path` is an unedited launcher, for any interpreter."""
    if protection := guard.get_protection(path):
        raise HtkavError(f"{path}: {protection}")
    pattern = re.escape(template).replace("python3", r"(?:[^\s']+|'.*')")
    if not (guard.overwrite or re.fullmatch(encode_text(pattern), path.read_bytes())):
        description = "an edited launcher" if is_launcher(path) else "not an htkav launcher"
        raise HtkavError(f"{path}: is {description}, so it is not replaced; {OVERWRITE_HINT}")


def write_launchers(directory: Path | None = None, *, overwrite: bool = False) -> Path:
    """Write one launcher per tool, bound to the running interpreter.

    Args:
        directory: Output directory. The default is in the user's cache.
        overwrite: Whether to replace files that are not unedited launchers.

    Returns:
        The absolute path of the directory.
    """
    if directory is None:
        interpreter_hash = hashlib.sha256(encode_text(sys.executable)).hexdigest()[:12]
        directory = get_cache_directory() / f"bin-{interpreter_hash}"
    template = (files("htkav.bin") / "launcher").read_text()
    script = encode_text(template.replace("exec python3", f"exec {shlex.quote(sys.executable)}"))
    try:
        directory.mkdir(parents=True, exist_ok=True)
        paths = [directory / name for name in TOOL_NAMES]
        outdated_paths = [
            path for path in paths if not path.is_file() or path.read_bytes() != script
        ]
        for path in filter(Path.exists, outdated_paths):
            _check_replaceable(path, template, OutputGuard(overwrite=overwrite))
        for path in outdated_paths:
            if path.is_symlink():  # Preserve the link's target, which may be an HTK executable.
                path.unlink()
            write_file(path, script)
        for path in (path for path in paths if not os.access(path, os.X_OK)):
            path.chmod(0o755)
    except OSError as error:
        hint = "specify another directory: htkav bin DIR"
        raise HtkavError(f"{directory}: cannot be written: {error.strerror}; {hint}") from None
    return directory.absolute()
