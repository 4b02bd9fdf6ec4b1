"""A directory of outputs, in which only unmodified files from its manifest are ever replaced."""

import contextlib
import errno
import fcntl
import logging
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from htkav.errors import HtkavError, ToolError, WriteError
from htkav.utils import manifests
from htkav.utils.files import read_bytes, write_file
from htkav.utils.fingerprints import compute_checksum
from htkav.utils.manifests import FileRecord
from htkav.utils.output_guard import (
    OVERWRITE_HINT,
    OutputGuard,
    check_writable_directory,
    is_device,
)

_logger = logging.getLogger(__name__)


def list_files(directory: Path) -> list[str]:
    """Return the sorted relative paths of the files below `directory`."""
    return sorted(
        os.path.relpath(f"{parent}/{name}", directory)
        for parent, _, names in os.walk(directory)
        for name in names
    )


class OutputDirectory:
    """Files are prepared in `scratch`, and then published under their paths relative to `path`."""

    def __init__(self, path: Path, purpose: str, guard: OutputGuard) -> None:
        self.path = path
        self.guard = guard
        self.scratch = path.absolute() / f"{manifests.MARKER_PREFIX}{purpose}.tmp"
        self._purpose = purpose
        self._manifest_path = manifests.get_manifest_path(path, purpose)
        self._lock = threading.Lock()
        # After a kill, the file may be that of an earlier record of its name.
        self._records: dict[str, list[FileRecord]] = {}
        for record in manifests.read_manifest(path, purpose):
            self._records.setdefault(record.name, []).append(record)

    def get_names(self) -> list[str]:
        """Return the relative paths of the listed files."""
        return list(self._records)

    def _find_record(self, name: str, *, trust_mtime: bool = False) -> FileRecord | None:
        """Return the record that the file matches, or None if it is absent or modified."""
        path = self.path / name
        if not (records := self._records.get(name)) or not path.is_file():
            return None
        status = path.stat()
        candidates = [record for record in reversed(records) if record.size == status.st_size]
        if trust_mtime and candidates and candidates[0].mtime_ns == status.st_mtime_ns:
            return candidates[0]
        checksum = compute_checksum(path)
        return next((record for record in candidates if record.checksum == checksum), None)

    def is_current(self, name: str, fingerprint: str) -> bool:
        """Return whether `name` is unmodified, and was computed from inputs of `fingerprint`."""
        if all(record.fingerprint != fingerprint for record in self._records.get(name, ())):
            return False
        record = self._find_record(name, trust_mtime=True)
        return record is not None and record.fingerprint == fingerprint

    def get_conflict(self, name: str) -> str | None:
        """Return why the file `name` may not be replaced, or None if it may, or is absent."""
        if not manifests.is_relative_name(name):
            raise WriteError(f'{self.path}: the name "{name}" resolves outside this directory')
        if not (path := self.path / name).exists():
            return None
        if protection := self.guard.get_protection(path):
            return protection
        if self.guard.overwrite or self._find_record(name):
            return None
        if name in self._records:
            return f"has been edited since htkav wrote it; {OVERWRITE_HINT}"
        return f"is not listed in the manifest; {OVERWRITE_HINT}"

    def check(self, names: Iterable[str]) -> None:
        """Raise `WriteError` unless every one of the files `names` may be written."""
        for name in names:
            if conflict := self.get_conflict(name):
                raise WriteError(f"{self.path / name}: {conflict}")

    def check_protection(self, names: Iterable[str]) -> None:
        """Raise `WriteError` if one of the files `names` is an input or is read-only."""
        for path in filter(Path.exists, map(self.path.joinpath, names)):
            if protection := self.guard.get_protection(path):
                raise WriteError(f"{path}: {protection}")

    def _append_record(self, record: FileRecord) -> None:
        with self._lock, self._manifest_path.open("a") as file:
            file.write(manifests.format_record(record))

    def _has_content(self, record: FileRecord) -> bool:
        path = self.path / record.name
        if not path.is_file() or path.stat().st_size != record.size:
            return False
        return compute_checksum(path) == record.checksum

    def publish(
        self, name: str, source: Path, *, fingerprint: str = "", keep_conflict: bool = False
    ) -> None:
        """Move the file `source` to `name`. An identical file is left as it is.

        If the existing file may not be replaced, this raises `WriteError` or, with
        `keep_conflict`, keeps that file and logs a warning.
        """
        target = self.path / name
        try:
            record = manifests.create_record(name, source, fingerprint)
            if manifests.is_relative_name(name) and self._has_content(record):
                record = record._replace(mtime_ns=target.stat().st_mtime_ns)
                self._append_record(record)
                source.unlink()
            elif conflict := self.get_conflict(name):
                if not keep_conflict:
                    raise WriteError(f"{target}: {conflict}")
                _logger.warning("%s: is kept, as it %s", target, conflict)
                return
            else:
                self._append_record(record)
                _move_file(source, target)
        except OSError as error:
            raise WriteError(f"{target}: cannot be written: {error.strerror}") from None
        self._records[name] = [record]

    def write(
        self,
        name: str,
        write_to: Callable[[Path], object],
        *,
        fingerprint: str = "",
        keep_conflict: bool = False,
    ) -> None:
        """Publish the file that `write_to` writes to the path that it is given."""
        temporary_path = self.scratch / f"temporary-{threading.get_ident()}"
        try:
            write_to(temporary_path)
        except WriteError as error:
            raise WriteError(
                str(error).replace(str(temporary_path), str(self.path / name))
            ) from None
        self.publish(name, temporary_path, fingerprint=fingerprint, keep_conflict=keep_conflict)

    def remove(self, name: str) -> None:
        """Delete the file `name` if it may be replaced, and the directories left empty."""
        is_unlisted = name not in self._records and not self.guard.overwrite
        if is_unlisted or self.get_conflict(name):
            return
        self._records.pop(name, None)
        with contextlib.suppress(FileNotFoundError):
            (self.path / name).unlink()
            with contextlib.suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.path / parent).rmdir()

    def remove_stale(self, names: Iterable[str]) -> None:
        """Delete those of the listed files `names` that are unmodified."""
        for name in names:
            record = self._find_record(name)
            if record and record.fingerprint != manifests.MIGRATED:
                self.remove(name)

    def create_staging_directory(self, name: str = "staging") -> Path:
        """Return an empty directory in `scratch`."""
        staging = self.scratch / name
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        return staging

    def publish_tree(self, source: Path, *, last_name: str, fingerprint: str = "") -> None:
        """Publish every file below `source`, after checking that all of them may be written.

        The file `last_name` goes last, so that it is current only if all the others are.
        """
        names = sorted(list_files(source), key=lambda name: name == last_name)
        self.check(
            name
            for name in names
            if (self.path / name).exists()
            and not self._has_content(manifests.create_record(name, source / name))
        )
        for name in names:
            self.publish(name, source / name, fingerprint=fingerprint)

    def compact_manifest(self) -> None:
        """Rewrite the manifest without the records that were superseded in this run."""
        records = (record for records in self._records.values() for record in records)
        manifests.write_manifest(self.path, self._purpose, records)


def _move_file(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except FileNotFoundError:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:  # A subdirectory may be a link to another file system.
            raise
        write_file(target, read_bytes(source))
        source.unlink()


@contextlib.contextmanager
def _lock_marker(path: Path, purpose: str) -> Iterator[None]:
    with manifests.get_marker_path(path, purpose).open("a") as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise WriteError(
                f"{path}: another htkav process is writing to this directory"
            ) from None
        except OSError as error:  # Lustre, NFS and FUSE mounts may have no locks.
            _logger.debug("%s: cannot be locked: %s", path, error.strerror)
        yield


def check_output_directory(path: Path, purpose: str, guard: OutputGuard) -> None:
    """Raise `WriteError` unless `path` is new, empty, or an output directory of `purpose`."""
    check_writable_directory(path.absolute(), path)
    if guard.overwrite or not path.exists() or manifests.is_output_directory(path, purpose):
        return
    if name := next((entry.name for entry in path.iterdir() if entry.name[0] != "."), None):
        raise WriteError(f"{path}: holds other files, such as {name}; {OVERWRITE_HINT}")


@contextlib.contextmanager
def open_output_directory(
    path: Path, purpose: str, guard: OutputGuard, *, shared: bool = False
) -> Iterator[OutputDirectory]:
    """Create and lock an output directory.

    Args:
        path: The directory.
        purpose: What it holds, such as "model" or "features".
        guard: The command's overwrite rules.
        shared: Whether the directory may hold other files, and its scratch directory outlives the
            block. Otherwise that is deleted, unless the block is interrupted or an HTK tool fails.
    """
    if not shared:
        check_output_directory(path, purpose, guard)
    with contextlib.ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            is_managed = manifests.is_output_directory(path, purpose)
            if not manifests.get_manifest_path(path, purpose).is_file():
                records = manifests.migrate_records(path, purpose) if is_managed else ()
                manifests.write_manifest(path, purpose, records)
            stack.enter_context(_lock_marker(path, purpose))
            directory = OutputDirectory(path, purpose, guard)
            directory.scratch.mkdir(exist_ok=True)
        except OSError as error:
            raise WriteError(f"{path}: cannot be the output directory: {error.strerror}") from None
        try:
            yield directory
        except HtkavError as error:
            if not (shared or isinstance(error, ToolError | WriteError)):
                shutil.rmtree(directory.scratch, ignore_errors=True)
            raise
        directory.compact_manifest()
        if not (shared and any(directory.scratch.iterdir())):
            shutil.rmtree(directory.scratch, ignore_errors=True)


@contextlib.contextmanager
def open_scratch_directory(output: Path) -> Iterator[Path]:
    """Yield a directory for the intermediate files of `output`, inside `OUTPUT.work`.

    It is a sibling of the output so that a cluster's workers can access it, and so that an
    interrupted run can resume.
    """
    if is_device(output):
        with tempfile.TemporaryDirectory() as temporary_directory:
            yield Path(temporary_directory)
        return
    path = Path(f"{output.resolve()}.work")
    was_managed = manifests.is_output_directory(path, "work")
    is_removable = was_managed or not path.exists()
    directory = None
    try:
        # Only hidden entries are written, so the files of a user's directory of this name are safe.
        with open_output_directory(path, "work", OutputGuard(overwrite=True)) as directory:
            yield directory.scratch
    finally:
        if directory and not directory.scratch.exists():
            manifests.get_manifest_path(path, "work").unlink(missing_ok=True)
            if not was_managed or len(list(path.iterdir())) == 1:
                manifests.get_marker_path(path, "work").unlink(missing_ok=True)
            if is_removable:
                with contextlib.suppress(OSError):
                    path.rmdir()
