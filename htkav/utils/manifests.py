"""The manifest of an output directory: the files that htkav wrote there, with their checksums.

`.htkav-PURPOSE` marks the directory, and `.htkav-PURPOSE.jsonl` has one record a line. A record is
appended before its file is renamed to its final path, so that a killed run leaves no file
unlisted.
"""

import contextlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from htkav.utils.files import write_file
from htkav.utils.fingerprints import compute_checksum

MARKER_PREFIX = ".htkav-"
_MARKER = re.compile(r"\.htkav-[a-z]+")
MIGRATED = "migrated"  # The fingerprint of a file from a directory that had no manifest.

# A directory of format 1 may have no manifest. Its index, which was written last, then determines
# which of these files are unmodified. Those of the second group cannot be verified.
_INDEX_NAMES = {"mouths": "doubtful.txt", "demo": "report.html"}
_VERIFIABLE_PATTERNS = {
    "features": "features.json projection.npz audio.scp visual.scp av.scp audio/**/*.htk "
    "visual/**/*.htk av/**/*.htk lda/** work/**",
    "model": "model.json hmmdefs hmmlist dict network.slf hcopy.conf projection.npz "
    "recognised.mlf transforms/* work/**",
    "speakers": "speakers.json projection.npz audio/[0-9]* visual/[0-9]* work/**",
    "mouths": "doubtful.txt **/*.png **/*.mp4",
    "demo": "corpus/** scores/**/*.json",
}
_UNVERIFIABLE_PATTERNS = {"alignments": "**/*.lab **/*.TextGrid", "work": "**"}
_MTIME_TOLERANCE_SECONDS = 2  # Copying a directory reorders the modification times of its files.


class FileRecord(NamedTuple):
    """A file as it was written. `fingerprint` is that of the inputs that it was computed from."""

    name: str
    checksum: str
    size: int
    mtime_ns: int
    fingerprint: str = ""


def create_record(name: str, path: Path, fingerprint: str = "") -> FileRecord:
    """Describe the file at `path`, which has or will have the relative path `name`."""
    status = path.stat()
    return FileRecord(name, compute_checksum(path), status.st_size, status.st_mtime_ns, fingerprint)


def is_relative_name(name: str) -> bool:
    """Return whether `name` is a path that stays inside the directory that it is joined to."""
    return "\0" not in name and not {"", ".", ".."} & set(name.split("/"))


def get_marker_path(directory: Path, purpose: str) -> Path:
    """Return the path of the file that marks and locks an output directory."""
    return directory / f"{MARKER_PREFIX}{purpose}"


def get_manifest_path(directory: Path, purpose: str) -> Path:
    """Return the path of the manifest of an output directory."""
    return directory / f"{MARKER_PREFIX}{purpose}.jsonl"


def is_output_directory(directory: Path, purpose: str) -> bool:
    """Return whether htkav wrote `directory`: it has the marker, or an index that names htkav."""
    if get_marker_path(directory, purpose).is_file():
        return True
    with contextlib.suppress(OSError, ValueError, RecursionError):
        index = json.loads((directory / f"{purpose}.json").read_bytes())
        return isinstance(index, dict) and {"format", "htkav"} <= index.keys()
    return False


def format_record(record: FileRecord) -> str:
    """Return a record's line. It starts with a newline, which ends any truncated line."""
    return "\n" + json.dumps(record)


def write_manifest(directory: Path, purpose: str, records: Iterable[FileRecord]) -> None:
    """Replace the manifest."""
    write_file(get_manifest_path(directory, purpose), "".join(map(format_record, records)))


def read_manifest(directory: Path, purpose: str) -> Iterator[FileRecord]:
    """Yield the valid records, oldest first."""
    with get_manifest_path(directory, purpose).open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError, TypeError):
                record = FileRecord(*json.loads(line))
                if isinstance(record.name, str) and is_relative_name(record.name):
                    yield record


def _find_files(directory: Path, patterns: str) -> Iterator[tuple[str, Path]]:
    for pattern in patterns.split():
        for path in filter(Path.is_file, directory.glob(pattern)):
            yield path.relative_to(directory).as_posix(), path


def migrate_records(directory: Path, purpose: str) -> Iterator[FileRecord]:
    """Yield records for an output directory that has no manifest."""
    index = directory / _INDEX_NAMES.get(purpose, f"{purpose}.json")
    max_mtime = index.stat().st_mtime + _MTIME_TOLERANCE_SECONDS if index.is_file() else 0
    for name, path in _find_files(directory, _VERIFIABLE_PATTERNS.get(purpose, "")):
        record = create_record(name, path, MIGRATED)
        is_unmodified = path.stat().st_mtime <= max_mtime
        yield record if is_unmodified else record._replace(checksum="", size=-1)
    for name, _ in _find_files(directory, _UNVERIFIABLE_PATTERNS.get(purpose, "")):
        yield FileRecord(name, "", -1, 0, MIGRATED)


def list_output_files(directory: Path, entry_names: Collection[str]) -> Iterator[Path]:
    """Yield the files that htkav wrote below `directory`, whose entries are `entry_names`."""
    purposes = {name.removeprefix(MARKER_PREFIX) for name in entry_names if _MARKER.fullmatch(name)}
    purposes |= {
        name for name in ("features", "model", "speakers") if f"{name}.json" in entry_names
    }
    for purpose in (name for name in purposes if is_output_directory(directory, name)):
        if get_manifest_path(directory, purpose).is_file():
            yield from (directory / record.name for record in read_manifest(directory, purpose))
        else:
            patterns = (_VERIFIABLE_PATTERNS | _UNVERIFIABLE_PATTERNS).get(purpose, "")
            yield from (path for _, path in _find_files(directory, patterns))
