"""A way of finding the mouth, and the file that it reads."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from htkav.utils.files import PathLike
from htkav.utils.fingerprints import get_file_signature
lazy from htkav.mouth.locators.registry import resolve_locator

_TRACK = "track"


class MouthLocator(NamedTuple):
    """A locator's name and its argument: a box, or the absolute path of weights or tracks."""

    name: str
    argument: str = ""

    @classmethod
    def parse(cls, text: PathLike) -> MouthLocator:
        """Validate the value of `--mouth`."""
        return cls.from_stored(resolve_locator(os.fspath(text)))

    @classmethod
    def from_stored(cls, text: str) -> MouthLocator:
        """Undo `str`."""
        name, _, argument = text.partition(":")
        return cls(name, argument)

    def __str__(self) -> str:
        return f"{self.name}:{self.argument}" if self.argument else self.name

    @property
    def path(self) -> Path | None:
        """The file or directory that the locator reads."""
        return Path(self.argument) if self.argument and self.name != "fixed" else None

    @property
    def is_track(self) -> bool:
        """Whether it reads tracks in place of finding the mouth."""
        return self.name == _TRACK

    @classmethod
    def from_track(cls, path: Path) -> MouthLocator:
        """Return the locator that reads the track file `path`."""
        return cls(_TRACK, str(path.absolute()))

    def select_utterance(self, utterance_id: str) -> MouthLocator:
        """Return the locator of one utterance, which differs for a directory of tracks."""
        if self.is_track and Path(self.argument).is_dir():
            return self._replace(argument=f"{self.argument}/{utterance_id}.csv")
        return self

    def get_signature(self) -> object:
        """Return a value that identifies the locator, and the version of any file that it reads."""
        return str(self), get_file_signature(self.path)

    def list_files(self) -> Iterator[Path]:
        """Yield the weights or the tracks."""
        if path := self.path:
            yield from path.rglob("*.csv") if path.is_dir() else [path]
