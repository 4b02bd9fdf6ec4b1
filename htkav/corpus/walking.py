"""Walking a user's directory tree, without htkav's own outputs."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from htkav.errors import HtkavError
from htkav.media.recordings import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from htkav.utils.manifests import list_output_files

_logger = logging.getLogger(__name__)


def _raise_unreadable(error: OSError) -> None:
    raise HtkavError(f"{error.filename}: cannot be read: {error.strerror}")


def walk_directory(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each visible directory once, in order, with the names of its visible files.

    Links are followed. Files that htkav wrote into a subdirectory are skipped.
    """
    visited: set[str] = set()
    outputs: set[Path] = set()
    for top, subdirectories, names in os.walk(root, onerror=_raise_unreadable, followlinks=True):
        directory = Path(top)
        if (real_path := os.path.realpath(top)) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if name[0] != ".")
        if directory != root:
            outputs.update(list_output_files(directory, names))
        for name in names:
            if (
                name[0] == "."
                and name[1] != "_"
                and name.lower().endswith(AUDIO_SUFFIXES + VIDEO_SUFFIXES)
            ):
                _logger.warning("%s: is hidden, and is skipped", directory / name)
        visible = (name for name in names if name[0] != ".")
        yield directory, sorted(n for n in visible if not outputs or directory / n not in outputs)
