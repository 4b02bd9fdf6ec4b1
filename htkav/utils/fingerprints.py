"""Fingerprints of the inputs of a cached result, equal in every process and on every machine."""

import dataclasses
import hashlib
import json
import os
import zlib
from collections.abc import Collection
from pathlib import Path

from htkav.version import __version__

_DIGEST_LENGTH = 32


def _to_json_value(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"a value of type {type(value).__name__} has no stable fingerprint")


def compute_fingerprint(*values: object) -> str:
    """Hash the version of htkav and JSON values, sets, bytes, paths and dataclasses of those."""
    text = json.dumps([__version__, values], sort_keys=True, default=_to_json_value)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]


def compute_checksum(path: Path) -> str:
    """Hash the content of a file."""
    with path.open("rb", buffering=0) as file:
        checksum = hashlib.sha256()
        while block := file.read(1 << 20):
            checksum.update(block)
    return checksum.hexdigest()[:_DIGEST_LENGTH]


def compute_crc(path: Path) -> int:
    """Return the CRC-32 of a file, which detects an edit several times as fast as a hash."""
    crc = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


def get_file_signature(path: Path | None, *, excluded_names: Collection[str] = ()) -> object:
    """Return a value that identifies a file, or the files below a directory, and their version.

    It holds the absolute path, the size, and the times of modification and of status change. The
    latter detects a replacement with the same size and modification time. Hidden entries of a
    directory, and subdirectories in `excluded_names`, are ignored.
    """
    if path is None or not path.exists():
        return None
    if not path.is_dir():
        status = path.stat()
        return str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    signatures = []
    for directory, subdirectories, names in os.walk(path):
        subdirectories[:] = sorted(
            name for name in subdirectories if name[0] != "." and name not in excluded_names
        )
        signatures += [
            get_file_signature(Path(directory, name)) for name in sorted(names) if name[0] != "."
        ]
    return signatures
