"""The rules on what a command's output may replace."""

import contextlib
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from htkav.errors import WriteError
from htkav.utils.files import FileType

OVERWRITE_HINT = "specify another output, or pass --overwrite"


def is_device(path: Path) -> bool:
    """Return whether `path` is a device or a pipe, such as /dev/stdout, which holds no data."""
    if os.fspath(path).startswith(("/dev/std", "/dev/fd/")):
        return True
    return path.exists() and not (path.is_file() or path.is_dir())


def check_writable_directory(directory: Path, output: Path) -> None:
    """Raise `WriteError` unless `output` can be created in `directory`, which need not exist."""
    ancestor = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not ancestor.is_dir():
        raise WriteError(f"{output}: cannot be written: {ancestor} is not a directory")
    if not os.access(ancestor, os.W_OK | os.X_OK):
        raise WriteError(f"{output}: cannot be written: the directory {ancestor} is read-only")


class OutputGuard:
    """Checks the outputs of one command.

    An input or a read-only file is never replaced. Unless `overwrite` is true, a file output
    replaces only a file of its own type. `inputs` is evaluated only if an output exists.
    """

    def __init__(self, inputs: Iterable[Path | None] = (), *, overwrite: bool = False) -> None:
        self.overwrite = overwrite
        self._inputs = inputs
        self._output_files: set[Path] = set()

    @cached_property
    def _input_inodes(self) -> set[tuple[int, int]]:
        inodes = set()
        for path in filter(None, self._inputs):
            with contextlib.suppress(OSError):
                status = path.stat()
                inodes.add((status.st_dev, status.st_ino))
        return inodes

    def get_protection(self, path: Path) -> str | None:
        """Return why the existing file `path` may not be replaced even with `overwrite`."""
        status = path.stat()
        if (status.st_dev, status.st_ino) in self._input_inodes:
            return "is an input of this command; specify another output"
        if path.is_dir():
            return "is a directory, where the name of a file is expected"
        if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
            return "is read-only; specify another output"
        return None

    def check_file(self, path: Path, file_type: FileType) -> None:
        """Raise `WriteError` unless a file of `file_type` may be written to `path`."""
        if is_device(path):
            return
        target = path.resolve()
        if target in self._output_files:
            raise WriteError(f"{path}: is specified for two outputs of this command")
        self._output_files.add(target)
        check_writable_directory(target.parent, path)
        if not path.exists():
            return
        if protection := self.get_protection(path):
            raise WriteError(f"{path}: {protection}")
        if not self.overwrite and path.stat().st_size and not file_type.matches(path):
            raise WriteError(f"{path}: exists and is not {file_type.description}; {OVERWRITE_HINT}")


def create_parent(path: Path) -> Path:
    """Create the directory of the output `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
