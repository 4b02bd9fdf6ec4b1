"""File reading and atomic writing."""

# ruff: noqa: PTH105, PTH108, PTH110, PTH113, PTH114, PTH118, PTH120, PTH123
# pathlib's overhead is significant over thousands of files.

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, NamedTuple

from htkav.errors import HtkavError, WriteError

PathLike = str | os.PathLike[str]

_HEAD_BYTES = 4096

_working_directory = ContextVar("working_directory", default="")
# The start is random, as process IDs can collide between hosts that share a directory.
_temporary_ids = itertools.count(int.from_bytes(os.urandom(4)))


class FileType(NamedTuple):
    """A description, and a pattern that matches the first and last 4 kB of such a file, joined."""

    description: str
    pattern: bytes

    def matches(self, path: Path) -> bool:
        """Return whether `path` is a file of this type."""
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
            file.seek(max(file.tell(), path.stat().st_size - _HEAD_BYTES))
            return re.match(self.pattern, head + file.read(), re.DOTALL) is not None


@contextlib.contextmanager
def use_working_directory(directory: Path) -> Iterator[None]:
    """Resolve relative paths against `directory` in this context alone, unlike `os.chdir`."""
    with _working_directory.set(os.fspath(directory)):
        yield


def resolve_path(path: PathLike) -> str:
    """Return the path under which the operating system finds `path` in this context."""
    return os.path.join(_working_directory.get(), path)


def read_bytes(path: PathLike, code: int = 5010) -> bytes:
    """Read a file; on failure, raise `HtkavError` with the HTK error code `code`."""
    try:
        with open(resolve_path(path), "rb", buffering=0) as file:
            return file.read()
    except OSError as error:
        raise HtkavError(f"{path}: cannot be read: {error.strerror}", code) from None


def decode_text(data: bytes) -> str:
    """Decode UTF-8. Invalid bytes survive a round trip, as they do in HTK."""
    return data.decode("utf-8-sig", "surrogateescape")


def encode_text(text: str) -> bytes:
    """Encode `text` as UTF-8; the inverse of `decode_text`."""
    return text.encode("utf-8", "surrogateescape")


def _split_lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def decode_lines(path: PathLike, data: bytes, code: int = 5010, *, strict: bool) -> list[str]:
    """Split the content of `path` into lines. If `strict`, it must be UTF-8."""
    if b"\0" in data:
        raise HtkavError(f"{path}: is binary or UTF-16, where UTF-8 text is expected", code)
    try:
        return _split_lines(data.decode("utf-8-sig") if strict else decode_text(data))
    except UnicodeDecodeError as error:
        line_number = len(_split_lines(decode_text(error.object[: error.start])))
        reason = f"is not UTF-8 (byte 0x{error.object[error.start]:02X}); save the file as UTF-8"
        raise HtkavError(f"{path} line {line_number}: {reason}", code) from None


def read_lines(path: PathLike, code: int = 5010) -> list[str]:
    """Read the lines of a file in any encoding that extends ASCII, as HTK's tools do."""
    return decode_lines(path, read_bytes(path, code), code, strict=False)


def read_utf8_lines(path: PathLike) -> list[str]:
    """Read the lines of a user's text file, which must be UTF-8."""
    return decode_lines(path, read_bytes(path), strict=True)


@contextlib.contextmanager
def open_atomic(path: PathLike, code: int = 5011) -> Iterator[BinaryIO]:
    """Open a temporary file that atomically replaces `path` if the block succeeds.

    A device or pipe is written directly. `code` is the HTK error code of a `WriteError`.
    """
    target = resolve_path(path)
    try:
        if os.path.lexists(target) and not target.startswith("/dev/"):
            target = os.path.realpath(target)
        if os.path.islink(target) or (os.path.exists(target) and not os.path.isfile(target)):
            with open(target, "ab") as device:
                yield device
            return
        temporary_path = os.path.join(
            os.path.dirname(target), f".{os.getpid()}-{next(_temporary_ids)}.part"
        )
        try:
            with open(temporary_path, "wb") as file:
                yield file
            os.replace(temporary_path, target)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(temporary_path)
            raise
    except OSError as error:
        raise WriteError(f"{path}: cannot be written: {error.strerror}", code) from None


def write_file(path: PathLike, content: bytes | str, code: int = 5011) -> None:
    """Write `content` to `path` atomically."""
    with open_atomic(path, code) as file:
        file.write(encode_text(content) if isinstance(content, str) else content)


def write_lines(path: PathLike, lines: list[str], code: int = 5011) -> None:
    """Write `lines` atomically, each terminated by a newline."""
    write_file(path, "".join(line + "\n" for line in lines), code)


def get_cache_directory() -> Path:
    """Return htkav's subdirectory of the user's cache directory."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "htkav")


def normalise_path(path: Path) -> Path:
    """Return the absolute `path` without `..`. Symbolic links are not followed."""
    return Path(os.path.normpath(path.absolute()))
