"""An immutable sequence of utterances."""

import math
import os
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import overload

from htkav.corpus.discovery import discover_utterances
from htkav.corpus.feature_index import INDEX_NAME, NETWORK_NAME, PROJECTION_NAME, FeatureIndex
from htkav.corpus.matching import Matcher
from htkav.corpus.speakers import find_speakers
from htkav.corpus.splits.directory import write_split_directory
from htkav.corpus.splits.folds import assign_folds
from htkav.corpus.transcripts import list_label_files, read_transcripts
from htkav.corpus.utterance import Utterance
from htkav.corpus.utterance_values import read_utterance_values
from htkav.errors import HtkavError, format_list, refuse_options
from htkav.formats.names import is_number
from htkav.utils.choices import Modality, SplitUnit
from htkav.utils.files import PathLike
from htkav.utils.output_guard import OutputGuard


@dataclass(frozen=True, eq=False)
class Corpus(Sequence[Utterance]):
    """Utterances with distinct IDs, in the user's order.

    Attributes:
        utterances: The utterances.
        feature_indexes: The settings of the feature directories that they are in, if they are.
        label_source: The labels that their transcripts were read from.
        source_files: The lists and other files that describe them.
        label_errors: Why an utterance has no transcript in `label_source`, by its ID.
        has_new_offsets: Whether the audio offsets were given for this corpus, and not stored.
    """

    utterances: Sequence[Utterance]
    feature_indexes: Mapping[Path, FeatureIndex] = field(default_factory=dict, repr=False)
    label_source: Path | None = None
    source_files: tuple[Path, ...] = ()
    label_errors: Mapping[str, str] = field(default_factory=dict, repr=False)
    has_new_offsets: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "utterances", tuple(self.utterances))
        counts = Counter(utterance.id for utterance in self.utterances)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise HtkavError(f"more than one utterance has the ID {format_list(repeated)}")

    @classmethod
    def from_paths(
        cls,
        *sources: PathLike,
        labels: PathLike | None = None,
        speakers: PathLike | None = None,
        audio_offset: float | PathLike | None = None,
    ) -> Corpus:
        """Discover the utterances in the sources that the command line takes.

        Args:
            sources: Recordings, directories or lists of them, feature directories, or HTK
                parameter files.
            labels: An MLF, a table, lines of `ID words`, or a directory of label files.
            speakers: A mask, a file of lines `ID speaker`, a table, "folder" or "folder:N".
            audio_offset: The time in the video, in seconds, at which the audio of a separate file
                starts; or a file of lines `ID seconds`.
        """
        paths = tuple(map(Path, sources))
        utterances, feature_indexes = discover_utterances(paths)
        corpus = cls(utterances, feature_indexes, source_files=tuple(filter(Path.is_file, paths)))
        if audio_offset is not None:
            corpus = corpus._add_audio_offsets(str(audio_offset))
        if labels is not None:
            corpus = corpus.add_labels(labels)
        return corpus if speakers is None else corpus.add_speakers(speakers)

    @overload
    def __getitem__(self, index: int) -> Utterance: ...
    @overload
    def __getitem__(self, index: slice) -> Corpus: ...
    def __getitem__(self, index: int | slice) -> Utterance | Corpus:
        if isinstance(index, slice):
            return self.replace_utterances(self.utterances[index])
        return self.utterances[index]

    def __len__(self) -> int:
        return len(self.utterances)

    def __iter__(self) -> Iterator[Utterance]:
        return iter(self.utterances)

    @property
    def has_features(self) -> bool:
        """Whether the corpus is parameter files, and not just recordings."""
        return bool(self.feature_indexes) or any(utterance.features for utterance in self)

    @property
    def has_transcripts(self) -> bool:
        """Whether labels were given, for the corpus or for any utterance."""
        return self.label_source is not None or any(utterance.transcript for utterance in self)

    @property
    def feature_modalities(self) -> tuple[Modality, ...]:
        """The modalities that some utterance has features of."""
        return tuple(m for m in Modality.AV.streams if any(m in u.features for u in self))

    def replace_utterances(self, utterances: Iterable[Utterance]) -> Corpus:
        """Return a corpus of `utterances`, with this one's sources."""
        return replace(self, utterances=tuple(utterances))

    def get_paths(self) -> dict[str, list[Path]]:
        """Return the paths by which each utterance is matched with labels, by its ID."""
        return {utterance.id: utterance.get_paths() for utterance in self}

    @property
    def has_several_speakers(self) -> bool:
        """Whether the utterances name more than one speaker."""
        return len({utterance.speaker for utterance in self if utterance.speaker}) > 1

    def get_speakers(self) -> list[str]:
        """Return the speaker of each utterance. Raise `HtkavError` if one has none."""
        if unknown := [utterance.id for utterance in self if not utterance.speaker]:
            raise HtkavError(
                f"{format_list(unknown, 3)}: the speaker is not known; give --speakers"
            )
        return [utterance.speaker or "" for utterance in self]

    def list_files(self) -> Iterator[Path]:
        """Yield every file that the corpus consists of."""
        yield from self.source_files
        yield from list_label_files(self.label_source)
        for directory in self.feature_indexes:
            yield from (directory / name for name in (INDEX_NAME, PROJECTION_NAME, NETWORK_NAME))
        for utterance in self:
            yield from utterance.list_files()

    def add_labels(self, labels: PathLike, *, phones: bool = False) -> Corpus:
        """Return the corpus with the transcripts in `labels`; with `phones`, their lowest level."""
        source = Path(labels)
        matcher = Matcher(read_transcripts(source, phones=phones), self.get_paths())
        utterances = []
        errors = {}
        for utterance in self:
            try:
                transcript = matcher.find(utterance.id)
            except HtkavError as error:
                transcript = None
                errors[utterance.id] = str(error)
            if not transcript and (hint := matcher.describe_mismatch(utterance.id)):
                errors.setdefault(utterance.id, f"{source}: has no labels for {utterance.id}{hint}")
            utterances.append(replace(utterance, transcript=transcript))
        return replace(self, utterances=utterances, label_source=source, label_errors=errors)

    def add_speakers(self, rule: PathLike) -> Corpus:
        """Return the corpus with the speakers that `rule` gives, as in `from_paths`."""
        speakers = find_speakers(os.fspath(rule), self.get_paths())
        utterances = [replace(utterance, speaker=speakers[utterance.id]) for utterance in self]
        return replace(self, utterances=utterances, source_files=(*self.source_files, Path(rule)))

    def _add_audio_offsets(self, audio_offset: str) -> Corpus:
        """Apply seconds, or a file of lines `ID seconds`, to the utterances that have two files."""
        paired = {name: paths for name, paths in self.get_paths().items() if len(paths) > 1}
        if not paired:
            refuse_options("no utterance has audio and video in two files", audio_offset=True)
        if is_number(audio_offset):
            texts = dict.fromkeys(paired, audio_offset)
        else:
            texts = read_utterance_values(Path(audio_offset), "offset", paired)
        offsets = {}
        for name, text in texts.items():
            number = text.replace(",", ".")
            if not (is_number(number) and math.isfinite(float(number))):
                raise HtkavError(f'{audio_offset}: the offset of {name}, "{text}", is not a number')
            offsets[name] = float(number)
        return replace(
            self,
            utterances=[replace(u, audio_offset=offsets.get(u.id)) for u in self],
            source_files=(*self.source_files, Path(audio_offset)),
            has_new_offsets=True,
        )

    def filter(self, predicate: Callable[[Utterance], object]) -> Corpus:
        """Return the corpus of the utterances for which `predicate` is true."""
        return self.replace_utterances(utterance for utterance in self if predicate(utterance))

    def _get_groups(self, unit: SplitUnit) -> list[str]:
        return self.get_speakers() if unit is SplitUnit.SPEAKER else [u.id for u in self]

    def split(
        self, *, test_fraction: float, by: SplitUnit | str = SplitUnit.UTTERANCE, seed: int = 0
    ) -> tuple[Corpus, Corpus]:
        """Return a training and a test corpus, chosen at random.

        Args:
            test_fraction: The fraction of the utterances, or of the speakers, to test on. Each
                part gets at least one.
            by: "speaker" keeps each speaker's utterances in one part.
            seed: The seed of the choice.
        """
        unit = SplitUnit.parse(by)
        keys = self._get_groups(unit)
        groups = sorted(set(keys))
        if not 0 < test_fraction < 1 or len(groups) < 2:
            raise HtkavError(
                f"test_fraction={test_fraction} must lie between 0 and 1, and the corpus needs two "
                f"{unit}s or more; it has {len(groups)}"
            )
        test_count = min(max(round(test_fraction * len(groups)), 1), len(groups) - 1)
        test_groups = set(random.Random(seed).sample(groups, test_count))
        test_ids = {u.id for u, key in zip(self, keys, strict=True) if key in test_groups}
        return self.filter(lambda u: u.id not in test_ids), self.filter(lambda u: u.id in test_ids)

    def split_into_folds(
        self, fold_count: int | None, *, by: SplitUnit | str = SplitUnit.UTTERANCE, seed: int = 0
    ) -> dict[str, tuple[Corpus, Corpus]]:
        """Return the training and the test corpus of "fold1", "fold2", and so on.

        Args:
            fold_count: The number of folds. None makes one of each speaker or utterance.
            by: "speaker" keeps each speaker's utterances in one fold. "utterance" spreads them
                evenly over the folds.
            seed: The seed of the choice.
        """
        unit = SplitUnit.parse(by)
        groups = self._get_groups(unit)
        strata = dict.fromkeys(groups, "")
        if unit is SplitUnit.UTTERANCE:
            strata = {utterance.id: utterance.speaker or "" for utterance in self}
        fold_count = len(strata) if fold_count is None else fold_count
        if not 2 <= fold_count <= len(strata):
            raise HtkavError(
                f"{fold_count} folds cannot be made of {len(strata)} {unit}s: the number of folds "
                f"must be from 2 to that of {unit}s"
            )
        pairs = list(zip(self, assign_folds(groups, strata, fold_count, seed), strict=True))
        return {
            f"fold{fold_index + 1}": (
                self.replace_utterances(u for u, index in pairs if index != fold_index),
                self.replace_utterances(u for u, index in pairs if index == fold_index),
            )
            for fold_index in range(fold_count)
        }

    def write_lists(
        self, output_directory: PathLike, parts: Mapping[str, Corpus], *, overwrite: bool = False
    ) -> dict[str, str]:
        """Write each of `parts` of this corpus as the list `NAME.scp`, which keeps its IDs.

        Returns:
            The reason for each utterance that has no file to list, by its ID.
        """
        guard = OutputGuard(self.list_files(), overwrite=overwrite)
        return write_split_directory(Path(output_directory), parts, guard)


CorpusLike = Corpus | Utterance | Iterable[Utterance] | PathLike


def create_corpus(source: CorpusLike) -> Corpus:
    """Return the corpus of a path, of one utterance, or of several. An empty one is an error."""
    if isinstance(source, str | os.PathLike):
        return Corpus.from_paths(source)
    if isinstance(source, Utterance):
        return Corpus([source])
    corpus = source if isinstance(source, Corpus) else Corpus(list(source))
    if not corpus:
        raise HtkavError("the corpus has no utterances")
    return corpus
