"""Grouping the files of a user's sources into utterances."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from htkav.corpus.feature_index import INDEX_NAME, FeatureIndex, is_feature_directory
from htkav.corpus.matching import create_id
from htkav.corpus.source_files import (
    MEDIA_SUFFIXES,
    PARAMETER_SUFFIXES,
    SourceFile,
    scan_directory,
    scan_list,
)
from htkav.corpus.utterance import Utterance
from htkav.errors import HtkavError, raise_all
from htkav.formats.parameters import peek_kind
from htkav.media.recordings import IMAGE_SUFFIXES, VIDEO_SUFFIXES, detect_modality
from htkav.utils.choices import Modality
from htkav.utils.manifests import get_marker_path

LIST_SUFFIXES = (".scp", ".list", ".lst", ".txt")

_Files = dict[Modality, Path]


class Discovery(NamedTuple):
    """Utterances, and the indexes (without their utterances) of the feature directories used."""

    utterances: list[Utterance]
    feature_indexes: dict[Path, FeatureIndex]


class _Collector:
    def __init__(self) -> None:
        self.utterances: dict[str, Utterance] = {}
        self.recordings: dict[str, _Files] = defaultdict(dict)
        self.features: dict[str, _Files] = defaultdict(dict)
        self.errors: list[str] = []
        self.indexes: dict[Path, FeatureIndex] = {}
        self.external_file: Path | None = None  # A file that is in no feature directory.
        self._indexed_utterances: dict[Path, dict[str, Utterance]] = {}
        self._owners: dict[Path, Path | None] = {}

    def _find_feature_directory(self, directory: Path) -> Path | None:
        """Return the feature directory that is `directory` or one of its parents."""
        if directory not in self._owners:
            is_root = directory.parent == directory
            outer = None if is_root else self._find_feature_directory(directory.parent)
            self._owners[directory] = directory if is_feature_directory(directory) else outer
        return self._owners[directory]

    def _read_index(self, directory: Path) -> dict[str, Utterance]:
        if directory not in self.indexes:
            index = FeatureIndex.read(directory / INDEX_NAME)
            utterances = {entry.id: entry.to_utterance(directory) for entry in index.utterances}
            self._indexed_utterances[directory] = utterances
            self.indexes[directory] = index.model_copy(update={"utterances": []})
        return self._indexed_utterances[directory]

    def _add_path(self, utterance_id: str, files: _Files, modality: Modality, path: Path) -> None:
        if modality in files:
            self.errors.append(f'{files[modality]} and {path} both have the ID "{utterance_id}"')
        files[modality] = path

    def _add_indexed(self, utterance: Utterance, modality: Modality) -> None:
        self.utterances.setdefault(utterance.id, utterance)
        for stream in modality.streams:
            if isinstance(path := utterance.features.get(stream), Path):
                self._add_path(utterance.id, self.features[utterance.id], stream, path)

    def _add_if_indexed(self, path: Path) -> bool:
        """Add `path` if it is one of the parameter files of a feature directory."""
        if path.suffix != ".htk" or not (directory := self._find_feature_directory(path.parent)):
            return False
        stream, *id_parts = path.relative_to(directory).with_suffix("").parts
        if stream not in Modality:
            return False
        if utterance := self._read_index(directory).get("/".join(id_parts)):
            self._add_indexed(utterance, Modality(stream))
        return utterance is not None

    def _add_video(self, utterance_id: str, path: Path) -> None:
        """Add a file with a video's extension. Of two with one ID, one may hold only audio."""
        files = self.recordings[utterance_id]
        if other := files.get(Modality.VISUAL):
            if detect_modality(path) == Modality.AUDIO:
                self._add_path(utterance_id, files, Modality.AUDIO, path)
                return
            if detect_modality(other) == Modality.AUDIO:
                self._add_path(utterance_id, files, Modality.AUDIO, files.pop(Modality.VISUAL))
        self._add_path(utterance_id, files, Modality.VISUAL, path)

    def _add_file(self, path: Path, parts: tuple[str, ...]) -> None:
        if self._add_if_indexed(path.absolute()):
            return
        self.external_file = path
        name = create_id(parts)
        self.utterances.setdefault(name, Utterance(name))
        suffix = path.suffix.lower()
        kind = None if suffix in MEDIA_SUFFIXES else peek_kind(path)
        if not path.exists():
            errors = dict.fromkeys(Modality.AV.streams, f"{path}: there is no such file")
            self.utterances[name] = Utterance(name, errors=errors)
        elif kind and kind.base == "WAVEFORM":
            self._add_path(name, self.recordings[name], Modality.AUDIO, path)
        elif kind or suffix in PARAMETER_SUFFIXES:
            directories = {part.lower() for part in (*parts[:-1], path.parent.name)}
            is_user_kind = kind and kind.base == "USER" and not directories & {"audio", "av"}
            is_visual = directories & {"video", "visual"} or is_user_kind
            modality = Modality.VISUAL if is_visual else Modality.AUDIO
            self._add_path(name, self.features[name], modality, path)
        elif suffix in VIDEO_SUFFIXES + IMAGE_SUFFIXES or path.is_dir():
            self._add_video(name, path)
        else:
            modality = Modality(detect_modality(path) or Modality.AUDIO)
            self._add_path(name, self.recordings[name], modality, path)

    def add_source(self, source: Path) -> None:
        if is_feature_directory(source):
            for utterance in self._read_index(source.absolute()).values():
                self._add_indexed(utterance, Modality.AV)
            return
        if get_marker_path(source, "features").exists():
            raise HtkavError(f"{source}: is unfinished; run htkav features again to complete it")
        if not source.exists():
            raise HtkavError(f"{source}: there is no such file or directory")
        if source.is_dir():
            files = list(scan_directory(source))
        elif source.suffix.lower() in LIST_SUFFIXES:
            files = list(scan_list(source))
        else:
            files = [SourceFile(source, (source.stem,))]
        if not files:
            raise HtkavError(f"{source}: holds no audio, video or parameter files")
        for path, parts in files:
            self._add_file(path, parts)


def _check_one_kind(collector: _Collector) -> None:
    """Raise `HtkavError` unless the sources are all recordings, or all features made alike."""
    if directories := list(collector.indexes):
        if path := collector.external_file:
            raise HtkavError(f"{path}: cannot be mixed with the features in {directories[0]}")
        settings = [
            index.front_end | dict.fromkeys(("fills_silence", "video_rate", "external"))
            for index in collector.indexes.values()
        ]
        for directory, directory_settings in zip(directories, settings, strict=True):
            if directory_settings != settings[0]:
                raise HtkavError(f"{directory}: was made with other settings than {directories[0]}")
        return
    recording = next((path for f in collector.recordings.values() for path in f.values()), None)
    parameters = next((path for f in collector.features.values() for path in f.values()), None)
    if recording and parameters:
        reason = "recordings and parameter files cannot be mixed; name one kind, or a list of it"
        raise HtkavError(f"{recording} and {parameters}: {reason}")


def discover_utterances(sources: Sequence[Path]) -> Discovery:
    """Return the utterances of files, directories and lists, with the files of one ID paired."""
    collector = _Collector()
    for source in sources:
        collector.add_source(source)
    raise_all(collector.errors)
    _check_one_kind(collector)
    utterances = [
        replace(
            utterance,
            recordings=collector.recordings.get(name) or utterance.recordings,
            features=collector.features.get(name, {}),
        )
        for name, utterance in collector.utterances.items()
    ]
    return Discovery(utterances, collector.indexes)
