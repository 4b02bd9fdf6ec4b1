"""Running HVite to align utterances with their words, state by state."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from htkav.corpus.lexicon import SHORT_PAUSE, SILENCE
from htkav.engine.workspace import Workspace
from htkav.formats.config import create_config, write_config
from htkav.formats.dictionary import Dictionary, write_dictionary
from htkav.formats.labels import Label, Transcription, stream_mlf
from htkav.formats.lattice import create_linear_lattice, write_lattice
from htkav.formats.models import ModelSet
from htkav.formats.script import write_hmm_list, write_script
from htkav.language.networks import pad_network
from htkav.subspace.scatter import ClassIndices

# HVite's options for the networks of `write_networks`.
NETWORK_OPTIONS = ("-w", "-L", "networks", "-X", "lat")

_ALIGNMENT_BEAM = 1000
_SEGMENT_LAYOUT = struct.Struct("=ihii??")


class StateSegment(NamedTuple):
    """The frames from `start` up to `end` in one emitting state, counted from 0, of a model."""

    model: str
    state_index: int
    start: int
    end: int
    starts_model: bool
    starts_word: bool


class Lexicon(NamedTuple):
    """Pronunciations with their pauses, the physical name of each model, and HNet's settings."""

    dictionary: Dictionary
    hmm_list: dict[str, str]
    expansion: dict[str, str]

    def write_files(self, workspace: Workspace, prefix: str = "") -> list[str]:
        """Write `dict`, `hmmlist` and `config` after `prefix`. Return the option of the last."""
        write_dictionary(workspace / f"{prefix}dict", self.dictionary)
        write_hmm_list(workspace / f"{prefix}hmmlist", self.hmm_list)
        write_config(workspace / f"{prefix}config", create_config(self.expansion))
        return ["-C", f"{prefix}config"]


class Alignments(Mapping[int, list[StateSegment]]):
    """The state segments of utterances by their indices, packed so that a large corpus fits."""

    def __init__(self) -> None:
        self._packed: dict[int, bytes] = {}
        self._model_indices: dict[str, int] = {}
        self._model_names: list[str] = []

    def add(self, index: int, segments: list[StateSegment]) -> None:
        """Store the alignment of the utterance `index`."""
        indices = self._model_indices
        rows = [(indices.setdefault(s.model, len(indices)), *s[1:]) for s in segments]
        self._packed[index] = b"".join(_SEGMENT_LAYOUT.pack(*row) for row in rows)

    def __getitem__(self, index: int) -> list[StateSegment]:
        if len(self._model_names) < len(self._model_indices):
            self._model_names = list(self._model_indices)
        names = self._model_names
        rows = _SEGMENT_LAYOUT.iter_unpack(self._packed[index])
        return [StateSegment(names[row[0]], *row[1:]) for row in rows]

    def __contains__(self, index: object) -> bool:
        return index in self._packed

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._packed))

    def __len__(self) -> int:
        return len(self._packed)


class StateIndex:
    """Numbers the distinct states of a model set.

    Attributes:
        indices: The index of each state.
        is_pause: Whether each state, by its index, is one of silence or of the short pause.
    """

    def __init__(self, models: ModelSet, units: Mapping[str, str]) -> None:
        self.indices = {state: index for index, state in enumerate(models.get_states())}
        self._model_states = {
            name: [self.indices[state] for state in hmm.states]
            for name, hmm in models.logical.items()
        }
        self.is_pause = np.zeros(len(self.indices), bool)
        for name, indices in self._model_states.items():
            if units.get(name, name) in (SILENCE, SHORT_PAUSE):
                self.is_pause[indices] = True

    def get_frame_states(self, segments: Sequence[StateSegment]) -> ClassIndices:
        """Return the index of each frame's state."""
        indices = [self._model_states[segment.model][segment.state_index] for segment in segments]
        return np.repeat(indices, [segment.end - segment.start for segment in segments])

    def count_speech_frames(self, segments: Sequence[StateSegment]) -> int:
        """Return the number of frames that are not in a pause."""
        return int(np.count_nonzero(~self.is_pause[self.get_frame_states(segments)]))


def run_decoder(
    workspace: Workspace,
    name: str,
    files: Mapping[int, str],
    command: Sequence[object],
    operands: Sequence[str],
    *,
    builtin: bool = False,
) -> Iterator[tuple[int, Transcription]]:
    """Run HVite or HDecode, and yield its results.

    Args:
        workspace: Holds the files.
        name: The stem of the list and the MLF that are written.
        files: The data files by utterance index, which is also their stem.
        command: The tool and its other options.
        operands: The dictionary and the list of models.
        builtin: As in `Workspace.run`.

    Yields:
        The index and the transcription of each utterance that has a path.
    """
    write_script(workspace / f"{name}.scp", files.values())
    directory = () if "-l" in command else ("-l", "*")
    file_options = "-S", f"{name}.scp", *directory, "-i", f"{name}.mlf"
    workspace.run(*command, *file_options, *operands, builtin=builtin)
    for entry in stream_mlf(workspace / f"{name}.mlf"):
        if entry.alternatives[0]:
            yield int(PurePosixPath(entry.pattern).stem), entry.alternatives


def run_hvite(
    workspace: Workspace,
    name: str,
    files: Mapping[int, str],
    options: Sequence[object],
    lexicon_prefix: str = "",
) -> Iterator[tuple[int, Transcription]]:
    """Call `run_decoder` for HVite, with `options` and the workspace's `dict` and `hmmlist`."""
    operands = f"{lexicon_prefix}dict", f"{lexicon_prefix}hmmlist"
    return run_decoder(workspace, name, files, ["HVite", *options], operands)


def write_networks(workspace: Workspace, sentences: Mapping[int, Sequence[str]]) -> None:
    """Write each utterance's words as a network, with optional silence around them."""
    workspace.create_directory("networks")
    for index, words in sentences.items():
        network = pad_network(create_linear_lattice(list(words or [SILENCE])), SILENCE)
        write_lattice(workspace / f"networks/{index}.lat", network, decimals=None)


def _parse_segments(labels: list[Label], period: float) -> Iterator[StateSegment]:
    model = ""
    for state_name, start, end, _, above in labels:
        model = above[0][0] if above else model
        frames = round((start or 0) / period), round((end or 0) / period)
        yield StateSegment(model, int(state_name[1:]) - 2, *frames, bool(above), len(above) > 1)


def align_states(
    workspace: Workspace,
    name: str,
    model_options: Sequence[str],
    files: Mapping[int, str],
    period: float,
    alignments: Alignments,
    *,
    lexicon_prefix: str = "",
    beam: float = _ALIGNMENT_BEAM,
) -> Alignments:
    """Align `files` with the networks of `write_networks`, and add those that have a path.

    An utterance that the beam loses is aligned again without it. `period` is in 100 ns, and
    `lexicon_prefix` is that of `Lexicon.write_files`.
    """
    options = [*model_options, "-f", "-m", "-o", "S", *NETWORK_OPTIONS]
    for suffix, width in (("", beam), ("-unpruned", 0)):
        if pending := {index: file for index, file in files.items() if index not in alignments}:
            for index, (labels,) in run_hvite(
                workspace, name + suffix, pending, [*options, "-t", width], lexicon_prefix
            ):
                alignments.add(index, list(_parse_segments(labels, period)))
    return alignments


def split_into_words(segments: Sequence[StateSegment]) -> list[Sequence[StateSegment]]:
    """Return the segments of each word, with its closing pause. Other silence is a word too."""
    starts = [index for index, segment in enumerate(segments) if segment.starts_word]
    return [segments[start:end] for start, end in pairwise([*starts, len(segments)])]


def get_model_sequence(segments: list[StateSegment], units: Mapping[str, str]) -> list[str]:
    """Return the models of an alignment, with an optional short pause between any two words."""
    pause_name = next((name for name, unit in units.items() if unit == SHORT_PAUSE), SHORT_PAUSE)
    has_pause_model = SILENCE not in units.values() or SHORT_PAUSE in units.values()
    names = []
    follows_silence = True
    for segment in segments:
        is_silence = units.get(segment.model, segment.model) == SILENCE
        if segment.starts_word and has_pause_model and not (follows_silence or is_silence):
            names.append(pause_name)
        if segment.starts_model and segment.model != pause_name:
            names.append(segment.model)
        follows_silence = is_silence
    return names
