"""The steps of a recipe: skipping those that are up to date, and publishing the others' files."""

import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from htkav.errors import HtkavError
from htkav.utils.files import write_file
from htkav.utils.fingerprints import compute_fingerprint, get_file_signature
from htkav.utils.output_directory import OutputDirectory, open_output_directory
from htkav.utils.output_guard import OutputGuard

_PURPOSE = "results"
_INTERMEDIATE_DIRECTORIES = ("cache", "work")


def open_results_directory(
    path: Path, guard: OutputGuard
) -> AbstractContextManager[OutputDirectory]:
    """Create and lock a recipe's directory, which several commands write to."""
    return open_output_directory(path, _PURPOSE, guard, shared=True)


def _compute_step_fingerprint(inputs: Sequence[str]) -> str:
    """Fingerprint `inputs` and, where they name files or directories, the versions of those."""
    signatures = [
        get_file_signature(Path(value), excluded_names=_INTERMEDIATE_DIRECTORIES) if value else None
        for value in inputs
    ]
    return compute_fingerprint(list(inputs), signatures)


def _get_step_directory(directory: OutputDirectory, step: str) -> Path:
    return directory.scratch / compute_fingerprint(step)


def begin_step(output_directory: Path, step: str, inputs: Sequence[str]) -> Path | None:
    """Start a step, unless its files are up to date.

    Args:
        output_directory: The recipe's directory.
        step: The relative path of the step's main file.
        inputs: The options and paths that the step depends on. With none, it always runs.

    Returns:
        An empty staging directory for the files of the step, or None if they are up to date.
    """
    fingerprint = _compute_step_fingerprint(inputs)
    with open_results_directory(output_directory, OutputGuard()) as directory:
        if inputs and directory.is_current(step, fingerprint):
            return None
        step_directory = _get_step_directory(directory, step)
        staging = directory.create_staging_directory(f"{step_directory.name}/files")
        write_file(step_directory / "fingerprint", fingerprint)
        return staging


def commit_step(output_directory: Path, step: str, *, overwrite: bool = False) -> None:
    """Publish the files in the directory that `begin_step` returned.

    Args:
        output_directory: The recipe's directory.
        step: The relative path of the step's main file, which must have been written.
        overwrite: Whether to replace edited or unlisted files.
    """
    with open_results_directory(output_directory, OutputGuard(overwrite=overwrite)) as directory:
        step_directory = _get_step_directory(directory, step)
        if not (step_directory / "files" / step).is_file():
            raise HtkavError(f"{output_directory}: the step {step} has not written its file")
        fingerprint = (step_directory / "fingerprint").read_text()
        directory.publish_tree(step_directory / "files", fingerprint=fingerprint, last_name=step)
        shutil.rmtree(step_directory)
