"""What decoding and alignment return. Times are in seconds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from htkav.corpus.lexicon import SHORT_PAUSE, SILENCE
from htkav.formats.dictionary import Dictionary
from htkav.formats.labels import Entry, Label, get_level, write_labels, write_mlf
from htkav.formats.parameters import UNITS_PER_SECOND
from htkav.formats.score_tables import ScoreTable
from htkav.utils.files import PathLike
lazy from htkav.formats.textgrid import write_textgrid


class Word(NamedTuple):
    """A word or a phone, its times in seconds, and its log likelihood (0 in an alignment)."""

    text: str
    start: float
    end: float
    score: float = 0.0

    def __str__(self) -> str:
        return self.text

    @classmethod
    def from_label(cls, label: Label) -> Word:
        """Convert a label, whose times are in 100 ns."""
        start, end = ((time or 0) / UNITS_PER_SECOND for time in (label.start, label.end))
        return cls(label.name, start, end, label.score)

    def to_label(self) -> Label:
        """Undo `from_label`."""
        start, end = (round(time * UNITS_PER_SECOND) for time in (self.start, self.end))
        return Label(self.text, start, end, self.score)


@dataclass(frozen=True, eq=False)
class _Result[Value](Mapping[str, Value]):
    """A value for each utterance by its ID, and the reason for each that failed."""

    utterances: dict[str, Value]
    failures: dict[str, str]

    def __getitem__(self, utterance_id: str) -> Value:
        return self.utterances[utterance_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self.utterances)

    def __len__(self) -> int:
        return len(self.utterances)


@dataclass(frozen=True, eq=False)
class DecodingResult(_Result[list[Word]]):
    """The words of every utterance by its ID; none for one in `failures`.

    Attributes:
        scores: If they were asked for, the acoustic log likelihood of a frame under each of the
            N best sentences, by utterance and sentence.
    """

    scores: ScoreTable = field(default_factory=dict)

    def write_mlf(self, path: PathLike) -> None:
        """Write an MLF with an entry for every utterance."""
        entries = (
            Entry(f"*/{name}.rec", [list(map(Word.to_label, words))])
            for name, words in self.items()
        )
        write_mlf(path, entries)


class Alignment(NamedTuple):
    """HTK's labels of one utterance, with pauses, and the duration of its recording in seconds."""

    labels: list[Label]
    duration: float

    def _get_level(self, level: int) -> list[Label]:
        return [x for x in get_level(self.labels, level) if x.name not in (SILENCE, SHORT_PAUSE)]

    def _get_tiers(self) -> dict[str, list[Label]]:
        if not self.labels[0].above:
            return {"words": self._get_level(0)}
        return {"words": self._get_level(1), "phones": self._get_level(0)}

    @property
    def words(self) -> list[Word]:
        """The words, without pauses."""
        return list(map(Word.from_label, self._get_tiers()["words"]))

    @property
    def phones(self) -> list[Word]:
        """The phones, without pauses; none for whole-word models."""
        return list(map(Word.from_label, self._get_tiers().get("phones", ())))

    def write_labels(self, path: PathLike) -> None:
        """Write an HTK label file."""
        write_labels(path, [self.labels])

    def write_textgrid(self, path: PathLike) -> None:
        """Write a TextGrid with a tier of words and, unless the models are words, one of phones."""
        end = max(round(self.duration * UNITS_PER_SECOND), self.labels[-1].end or 0)
        write_textgrid(path, self._get_tiers(), end)


@dataclass(frozen=True, eq=False)
class AlignmentResult(_Result[Alignment]):
    """The alignment of each utterance by its ID, but for those in `failures`.

    Attributes:
        new_words: The predicted pronunciations of the words that the dictionary lacks.
    """

    new_words: Dictionary = field(default_factory=dict)

    def write_mlf(self, path: PathLike) -> None:
        """Write an MLF with an entry for each aligned utterance."""
        write_mlf(path, (Entry(f"*/{name}.lab", [item.labels]) for name, item in self.items()))
