"""Finding the media and parameter files in a directory or a list."""

import codecs
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from htkav.corpus.feature_index import (
    INDEX_NAME,
    FeatureIndex,
    get_parameter_name,
    is_feature_directory,
)
from htkav.corpus.splits.directory import read_split_ids
from htkav.corpus.walking import walk_directory
from htkav.errors import format_list
from htkav.formats.parameters import peek_kind
from htkav.formats.script import split_script_line
from htkav.media.recordings import (
    AUDIO_SUFFIXES,
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    detect_modality,
    parse_frame_number,
)
from htkav.utils.choices import Modality
from htkav.utils.files import normalise_path, read_utf8_lines

_logger = logging.getLogger(__name__)

MEDIA_SUFFIXES = VIDEO_SUFFIXES + AUDIO_SUFFIXES
# Files with other extensions are recognised by their headers; these count even when damaged.
PARAMETER_SUFFIXES = (".htk", ".mfc", ".mfcc", ".fea", ".plp", ".fbk", ".usr")
_OTHER_SUFFIXES = (
    *IMAGE_SUFFIXES,
    ".textgrid",
    ".npz",
    ".npy",
    ".pdf",
    ".xlsx",
    ".docx",
    ".db",
    ".pyc",
)
_SNIFF_BYTES = 4096  # More than a SPHERE header, which is text.


class SourceFile(NamedTuple):
    """A file or a directory of images, and its path below the source, without the extension."""

    path: Path
    parts: tuple[str, ...]


def _is_text(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return "\0" not in codecs.utf_8_decode(file.read(_SNIFF_BYTES))[0]
    except OSError, UnicodeDecodeError:
        return False


def _list_images(directory: Path, names: Sequence[str]) -> set[str]:
    """Return the numbered images among `names`. Recordings may be named by bare numbers too."""
    images = [name for name in names if parse_frame_number(name) is not None]
    bare_name = next((name for name in images if name.isdecimal()), None)
    if bare_name and (peek_kind(directory / bare_name) or detect_modality(directory / bare_name)):
        return {name for name in images if not name.isdecimal()}
    return set(images)


def scan_directory(root: Path) -> Iterator[SourceFile]:
    """Yield the recordings and parameter files below `root`, and warn of other binary files."""
    unrecognised = []
    for directory, names in walk_directory(root):
        parts = directory.relative_to(root).parts
        images = _list_images(directory, names)
        if len(images) > 1 and 2 * len(images) > len(names):
            yield SourceFile(directory, parts or (directory.resolve().name,))
        for path in (directory / name for name in names if name not in images):
            if (suffix := path.suffix.lower()) in MEDIA_SUFFIXES + PARAMETER_SUFFIXES:
                yield SourceFile(path, (*parts, path.stem))
            elif (
                suffix in _OTHER_SUFFIXES
                or (path.exists() and not path.is_file())
                or _is_text(path)
            ):
                continue
            elif peek_kind(path) or detect_modality(path):
                yield SourceFile(path, (*parts, path.stem))
            else:
                unrecognised.append(str(path))
    if unrecognised:
        _logger.warning("not readable as recordings, and skipped: %s", format_list(unrecognised))


def _read_list_paths(list_path: Path) -> Iterator[Path]:
    def resolve_name(name: str) -> Path:
        candidates = [Path(name), Path(name.replace("\\", "/"))]
        candidates += [list_path.parent / path for path in candidates]
        return next((path for path in candidates if path.exists()), candidates[-1])

    for line in filter(None, map(str.strip, read_utf8_lines(list_path))):
        if (whole_line_path := resolve_name(line)).exists():
            yield whole_line_path
        elif not line.startswith("#"):
            paths = list(map(resolve_name, split_script_line(line)))
            if len(paths) > 1 and not paths[0].exists():
                paths = [whole_line_path]
            # In a script for HCopy, the second name on a line is a target.
            yield from paths[:1]
            yield from (path for path in paths[1:] if path.suffix.lower() in MEDIA_SUFFIXES)


def _relocate_paths(paths: list[Path], directory: Path) -> list[Path]:
    """Point the paths of a list in a feature directory at that directory, if it was moved."""
    ids = {entry.id for entry in FeatureIndex.read(directory / INDEX_NAME).utterances}

    def relocate_path(path: Path) -> Path:
        parts = path.with_suffix("").parts
        for index, part in enumerate(parts):
            if part in Modality and (name := "/".join(parts[index + 1 :])) in ids:
                return directory / get_parameter_name(Modality(part), name)
        return path

    return [relocate_path(path) if path.suffix == ".htk" else path for path in paths]


def scan_list(list_path: Path) -> Iterator[SourceFile]:
    """Yield the files that a list names, whether they exist or not."""
    paths = list(_read_list_paths(list_path))
    if is_feature_directory(list_path.parent):
        paths = _relocate_paths(paths, list_path.parent)
    paths = list(map(normalise_path, paths))
    root = normalise_path(list_path.parent)
    if not all(path.is_relative_to(root) for path in paths):
        root = Path(os.path.commonpath([path.parent for path in paths]))
    split_ids = read_split_ids(list_path.parent)
    for path in paths:
        if utterance_id := split_ids.get(str(path)):
            yield SourceFile(path, tuple(utterance_id.split("/")))
        else:
            name = path.name if path.is_dir() else path.stem
            yield SourceFile(path, (*path.parent.relative_to(root).parts, name))
