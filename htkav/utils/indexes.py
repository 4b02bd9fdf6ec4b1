"""The JSON index of a feature, model or speaker directory, and its atomic publication."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ValidationError

from htkav.errors import HtkavError
from htkav.utils.files import decode_text, read_bytes, write_file
from htkav.utils.output_directory import OutputDirectory, list_files
from htkav.version import __version__

FORMAT_VERSION = 1
WORKSPACE_NAME = "work"  # The subdirectory of intermediate files.


def check_stored_settings(settings: dict[str, str]) -> dict[str, str]:
    """Return HTK settings that a directory stores. They are data, so a filter is an error."""
    for name in settings:
        if "FILTER" in name.upper():
            raise HtkavError(f"{name} is refused, as a stored filter would run a command")
        if not re.fullmatch(r"\w+", name):
            raise HtkavError(f"{name!r} is not the name of an HTK setting")
    return settings


StoredSettings = Annotated[dict[str, str], AfterValidator(check_stored_settings)]


def describe_validation_error(error: ValueError) -> str:
    """Return the first cause of a JSON or validation error, in one line."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"


class Index(BaseModel):
    """The fields that every index starts with."""

    format: int = FORMAT_VERSION
    htkav: str = __version__

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read and validate the index at `path`."""
        text = decode_text(read_bytes(path))
        try:
            values = json.loads(text)
            if (version := Index.model_validate(values).format) != FORMAT_VERSION:
                versions = f"has format {version}, and this htkav reads {FORMAT_VERSION}"
                raise HtkavError(f"{versions}; upgrade htkav")
            return cls.model_validate(values)
        except HtkavError as error:
            raise HtkavError(f"{path}: {error}") from None
        except ValueError as error:
            raise HtkavError(f"{path}: is damaged: {describe_validation_error(error)}") from None

    def write(self, path: Path) -> None:
        """Write the index as JSON."""
        write_file(path, json.dumps(self.model_dump(), indent=1) + "\n")


def _is_intermediate(name: str) -> bool:
    return name.startswith(f"{WORKSPACE_NAME}/")


def list_result_files(directory: OutputDirectory) -> list[str]:
    """Return the listed files of a model or speaker directory, without the intermediate ones."""
    return [name for name in directory.get_names() if not _is_intermediate(name)]


def check_result_files(directory: OutputDirectory, names: Collection[str]) -> None:
    """Raise `WriteError` unless the files `names`, and those of the last run, may be replaced."""
    directory.check(dict.fromkeys([*names, *list_result_files(directory)]))


def publish_results(
    directory: OutputDirectory, staging: Path, index_name: str, fingerprint: str = ""
) -> None:
    """Replace the files of the last run by those in `staging`.

    The index is removed first and written last, so a directory that has one is complete. An edited
    intermediate file is kept.
    """
    names = [name for name in list_files(staging) if name != index_name]
    directory.check([index_name, *(name for name in names if not _is_intermediate(name))])
    directory.remove(index_name)
    directory.remove_stale(sorted(set(directory.get_names()) - set(names)))
    for parent, _, _ in os.walk(staging):  # Replaying the commands needs the empty ones too.
        (directory.path / os.path.relpath(parent, staging)).mkdir(exist_ok=True)
    for name in [*names, index_name]:
        keep_conflict = _is_intermediate(name)
        directory.publish(
            name, staging / name, fingerprint=fingerprint, keep_conflict=keep_conflict
        )
