"""Matching utterances to the entries of a user's labels or speaker list, by their paths."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, Protocol

from htkav.errors import HtkavError
from htkav.formats.names import compile_wildcard
from htkav.utils.text import normalise_text

STREAM_DIRECTORIES = ("audio", "video", "visual", "av")
# Directories that name a kind of file, and so say nothing about which utterance it is.
_KIND_DIRECTORIES = {
    *STREAM_DIRECTORIES,
    *("audios", "videos", "recordings", "clips", "sound", "sounds", "wav", "wavs", "wave", "waves"),
    *("flac", "mp3", "mp4", "sph", "mfc", "mfcc", "plp", "fbank", "feat", "feats", "features"),
    *("align", "aligns", "alignments", "lab", "labs", "label", "labels", "rec", "txt", "text"),
    *("transcript", "transcripts", "transcriptions", "textgrid", "textgrids", "*", ".", "..", ""),
}

_Parts = tuple[str, ...]
# The paths of each utterance's files by its ID. A hypothesis, which is only an ID, has none.
UtterancePaths = Mapping[str, Sequence[Path]]


class Keyed(Protocol):
    """An entry of a label source: its ID, its origin for messages, and its path as written."""

    @property
    def id(self) -> str: ...
    @property
    def origin(self) -> str: ...
    @property
    def location(self) -> Location: ...


class Location(NamedTuple):
    """The directory that an entry's absolute name has, or the one that its label file lies in."""

    written_directory: str = ""
    file_directory: str = ""


def create_id(parts: Sequence[str]) -> str:
    """Join the parts of a path that has no extension, without the directories of streams."""
    directories = [part for part in parts[:-1] if part.lower() not in STREAM_DIRECTORIES]
    return "/".join([*directories, *parts[-1:]])


def _split_path(path: str) -> _Parts:
    *directories, name = normalise_text(path).split("/")
    return *(part for part in directories if part.lower() not in _KIND_DIRECTORIES), name


def _count_common_suffix(first: _Parts, second: _Parts) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


class Matcher[Entry: Keyed]:
    """Finds the entry whose whole ID ends the path of an utterance's file.

    So `george/x` never serves `theo/x`, and of `x` and `theo/x` the longer serves.
    """

    def __init__(self, entries: Iterable[Entry], utterances: UtterancePaths) -> None:
        self._utterances = utterances
        self._by_parts: dict[_Parts, list[Entry]] = defaultdict(list)
        self._by_suffix: dict[_Parts, list[Entry]] = defaultdict(list)
        self._patterns = []
        for entry in entries:
            parts = _split_path(entry.id)
            self._by_parts[parts].append(entry)
            for length in range(1, len(parts)):
                self._by_suffix[parts[-length:]].append(entry)
            if "*" in entry.id or "?" in entry.id:
                self._patterns.append((compile_wildcard("*/" + "/".join(parts)), entry))
        self._id_directories = {part for name in utterances for part in _split_path(name)[:-1]}

    def _get_keys(self, utterance_id: str) -> list[_Parts]:
        """Return the parts of the utterance's absolute paths or, if it has none, of its ID."""
        name = utterance_id.rpartition("/")[2]
        parents = (
            os.path.normpath(path.absolute().parent) for path in self._utterances[utterance_id]
        )
        return [_split_path(f"{parent}/{name}") for parent in dict.fromkeys(parents)]

    def _is_in_other_directory(self, entry: Entry, key: _Parts, length: int) -> bool:
        """Return whether the label file lies in the directory of other recordings of the corpus."""
        if not entry.location.file_directory:
            return False
        parts = _split_path(f"{entry.location.file_directory}/{key[-1]}")
        if min(len(parts), len(key)) <= length or parts[-length - 1] == key[-length - 1]:
            return False
        return parts[-length - 1] in self._id_directories

    def _find_suffixes(self, key: _Parts) -> list[Entry]:
        for length in range(len(key), 0, -1):
            entries = self._by_parts.get(key[-length:], ())
            if entries := [e for e in entries if not self._is_in_other_directory(e, key, length)]:
                return entries
        return []

    def _find_moved(self, utterance_id: str, key: _Parts) -> list[Entry]:
        """Return the entries whose directories differ from the file's without contradicting them.

        Those are an absolute path from another machine that ends as the file's does, and a
        directory that is repeated in the file's name, as in `theo/1_theo_0`.
        """
        min_length = max(len(_split_path(utterance_id)), 2)
        entries = []
        for entry in self._by_suffix.get(key[-1:], ()):
            parts = _split_path(entry.id)
            length = _count_common_suffix(parts, key)
            directory = entry.location.written_directory
            is_foreign = directory and length >= min_length and not Path(directory).exists()
            if is_foreign or all(part in key[-1] for part in parts[:-length]):
                entries.append(entry)
        return entries

    def _find_all(self, utterance_id: str) -> list[Entry]:
        keys = self._get_keys(utterance_id)
        if not keys:
            keys = [_split_path(utterance_id)]
            if entries := self._by_parts.get(keys[0]) or self._by_suffix.get(keys[0]):
                return entries
        for key in keys:
            if entries := self._find_suffixes(key):
                return entries
        for key in keys:
            if entries := self._find_moved(utterance_id, key):
                return entries
        paths = ["/" + "/".join(key) for key in keys]
        return [e for pattern, e in self._patterns if any(map(pattern.fullmatch, paths))][:1]

    def find(self, utterance_id: str) -> Entry | None:
        """Return the entry of an utterance, or None. Raise `HtkavError` if two match equally."""
        entries = self._find_all(utterance_id)
        if len(entries) > 1:
            paths = [f"/{utterance_id}"]
            name = utterance_id.rpartition("/")[2]
            paths += [f"{path.absolute().parent}/{name}" for path in self._utterances[utterance_id]]
            entries = [e for e in entries if any(p.endswith(f"/{e.id}") for p in paths)] or entries
        if len(entries) > 1:
            origins = f"{entries[0].origin} and {entries[1].origin}"
            hint = "" if self._utterances[utterance_id] else "; give its recording with --list"
            raise HtkavError(f"{utterance_id}: {origins} match it equally{hint}")
        return entries[0] if entries else None

    def describe_mismatch(self, utterance_id: str) -> str:
        """Return a hint for an utterance whose name is listed only under another directory."""
        if not (entries := self._by_suffix.get(_split_path(utterance_id)[-1:])):
            return ""
        path = next(iter(self._utterances[utterance_id]), utterance_id)
        return f' ("{entries[0].id}" names another directory than that of {path})'
