"""Training models from transcripts. Their alignment then serves to train any other stream."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from htkav.asr.model import RecognitionModel
from htkav.asr.training.config import TrainingConfig
from htkav.asr.training.data import TrainingData, count_states
from htkav.asr.training.triphones.contexts import Contexts, CrossWordContexts, WordInternalContexts
from htkav.asr.training.triphones.probabilities import estimate_dictionary
from htkav.asr.training.triphones.tying import tie_triphones
from htkav.corpus.failures import Failures
from htkav.corpus.labelled import LabelledUtterance, select_timed_utterances
from htkav.corpus.lexicon import SHORT_PAUSE, SILENCE, add_pauses
from htkav.engine.workspace import Workspace
from htkav.errors import HtkavError
from htkav.formats.labels import Label
from htkav.formats.model_writer import write_models
from htkav.formats.models import ModelSet, State
from htkav.formats.parameters import Parameters, write_parameters
from htkav.frontend.pipeline import FeaturePipeline
from htkav.hmm.editing.mixtures import smooth_variances
from htkav.steps.alignment import (
    Alignments,
    Lexicon,
    StateIndex,
    StateSegment,
    align_states,
    get_model_sequence,
    write_networks,
)
from htkav.steps.trainer import MixtureTarget, Topology, Trainer
from htkav.subspace.scatter import ClassIndices
from htkav.utils.choices import Modality, Units

_logger = logging.getLogger(__name__)

_MAX_TIMED_UTTERANCES = 2000  # That the first estimates are made from.
MAX_ALIGNMENT_COMPONENTS = 4
PRIOR_FRAME_COUNT = 30  # Frames of the mean variance that each Gaussian gets besides its own.
_SILENCE_STATE_COUNT = 3
_FRAMES_PER_COMPONENT = 40
_MAX_DEFAULT_COMPONENTS = 16
# The frames that train the models which only align: words or monophones, and then triphones.
_SUBSET_FRAME_COUNTS = 120_000, 350_000
_MIN_SUBSET_EXAMPLES = 30
_TRAINED_BEAM = 200  # HERest's, once models have mixtures. HVite's is twice as wide.


class DataFile(NamedTuple):
    """An utterance, the name of its parameter file in the workspace, and its length."""

    labelled: LabelledUtterance
    name: str
    frame_count: int


@dataclass(frozen=True)
class AlignmentModel:
    """Trained models, the alignment of each utterance by its index, and their lexicon.

    If `models` were trained on speaker-adapted features, `unadapted_models` have the same states,
    and model the features as they are.
    """

    models: ModelSet
    alignments: Alignments
    data: TrainingData
    lexicon: Lexicon
    unadapted_models: ModelSet | None = None

    def get_state(self, segment: StateSegment) -> State:
        """Return the state that a segment is in."""
        return self.models.logical[segment.model].states[segment.state_index]

    @cached_property
    def states(self) -> StateIndex:
        """The states of `models`."""
        return StateIndex(self.models, self.data.units)

    @property
    def state_indices(self) -> dict[State, int]:
        """The index of each state."""
        return self.states.indices

    def get_frame_states(self, utterance_index: int) -> ClassIndices:
        """Return the index of each frame's state."""
        return self.states.get_frame_states(self.alignments[utterance_index])

    def get_frame_words(self, utterance_index: int, word_indices: Sequence[int]) -> ClassIndices:
        """Return each frame's entry in `word_indices`, those of the utterance; -1 for a pause."""
        segments = self.alignments[utterance_index]
        remaining = iter(word_indices)
        indices = [-1]
        for segment in segments:
            if self.data.units.get(segment.model, segment.model) in (SILENCE, SHORT_PAUSE):
                indices.append(-1)
            else:
                indices.append(next(remaining) if segment.starts_word else indices[-1])
        return np.repeat(indices[1:], [segment.end - segment.start for segment in segments])

    def count_frames(self) -> Counter[State]:
        """Return the number of frames in each state."""
        counts: Counter[State] = Counter()
        for segments in self.alignments.values():
            for segment in segments:
                counts[self.get_state(segment)] += segment.end - segment.start
        return counts


def count_components(frame_count: int, requested_count: int | None) -> int:
    """Return `requested_count`, or else the mixture size of a state with so many frames."""
    default_count = min(max(frame_count // _FRAMES_PER_COMPONENT, 1), _MAX_DEFAULT_COMPONENTS)
    return requested_count or default_count


def require_utterances(usable: Mapping[int, object], failures: Failures) -> None:
    """Raise `HtkavError` if every utterance has been skipped."""
    if not usable:
        utterance_id, reason = next(iter(failures.items()))
        raise HtkavError(f"no utterance can be used; for example, {utterance_id} {reason}")


def _report_unaligned(
    files: Mapping[int, DataFile], alignments: Alignments, failures: Failures
) -> None:
    for index in sorted(files.keys() - alignments.keys()):
        failures.add(files[index].labelled.utterance.id, "is skipped: it does not fit its words")
    require_utterances(alignments, failures)


def _segment_uniformly(
    file: DataFile, data: TrainingData, state_counts: Mapping[str, int], period: float
) -> list[Label]:
    """Divide each word's time among its models, and label the rest as silence."""
    labels = []
    time = 0.0
    duration = file.frame_count * period
    for word in file.labelled.words:
        start = word.start or 0.0
        end = min(word.end or 0.0, duration)
        names = data.dictionary[word.name][0].phones
        step = (end - start) / len(names)
        labels.append(Label(SILENCE, time, start))
        labels += [
            Label(name, start + i * step, start + (i + 1) * step) for i, name in enumerate(names)
        ]
        time = end
    labels.append(Label(SILENCE, time, duration))
    return [x for x in labels if (x.end or 0) - (x.start or 0) >= state_counts[x.name] * period]


def _select_subset(
    transcripts: Mapping[int, Sequence[str]], files: Mapping[int, DataFile], max_frames: int
) -> list[int]:
    """Return random utterances of `max_frames` frames, and those that rare models need."""
    selected = []
    model_counts: Counter[str] = Counter()
    frame_count = 0
    for index in np.random.default_rng(0).permutation(list(transcripts)).tolist():
        names = transcripts[index]
        is_rare = any(model_counts[name] < _MIN_SUBSET_EXAMPLES for name in names)
        if is_rare or frame_count < max_frames:
            selected.append(index)
            model_counts.update(names)
            frame_count += files[index].frame_count
    return sorted(selected)


class AlignmentTrainer:
    """Trains the models of one stream, whose `pipeline` describes the data `files`.

    Attributes:
        aligned: The latest models and alignment.
    """

    aligned: AlignmentModel

    def __init__(
        self,
        trainer: Trainer,
        files: Mapping[int, DataFile],
        pipeline: FeaturePipeline,
        data: TrainingData,
        config: TrainingConfig,
        failures: Failures,
    ) -> None:
        self._trainer = trainer
        self._files = dict(files)
        self._pipeline = pipeline
        self._data = data
        self._config = config
        self._failures = failures
        self._transcripts: dict[int, list[str]] = {}
        self._component_count = 1
        self._directory_count = 0
        names = [*data.units, SILENCE, SHORT_PAUSE]
        dictionary = add_pauses(data.dictionary)
        if config.units is Units.TRIPHONE:
            dictionary = estimate_dictionary(data.dictionary, (), has_positions=False)
        self._lexicon = Lexicon(dictionary, {name: name for name in names}, {})
        self._units = data.units

    def _set_transcripts(self, indices: Iterable[int]) -> None:
        self._trainer.set_transcripts({self._files[i].name: self._transcripts[i] for i in indices})

    def _initialise_models(self) -> bool:
        """Create the first estimates. Return whether they come from timed labels."""
        data = self._data
        period = self._pipeline.period
        lengths = [(file.labelled, file.frame_count) for file in self._files.values()]
        timed_ids = select_timed_utterances([(item, count * period) for item, count in lengths])
        if self._config.state_count:
            state_counts = dict.fromkeys(data.units, self._config.state_count)
        else:
            state_counts = count_states(data, lengths, period, timed_ids)
        role = "phone" if set(data.phone_counts.values()) == {1} else "word"
        topologies = {name: Topology(role, count) for name, count in state_counts.items()}
        topologies[SILENCE] = Topology("silence", _SILENCE_STATE_COUNT)
        topologies[SHORT_PAUSE] = Topology("pause", 1)
        state_counts[SILENCE] = _SILENCE_STATE_COUNT

        # Around an isolated word the lips move while nothing is heard. From a flat start, silence
        # would take those frames from the word, so it only gets those that alignment gives it.
        starts_with_silence = (
            self._pipeline.modalities != (Modality.VISUAL,)
            or bool(timed_ids)
            or any(len(item.words) > 1 for item, _ in lengths)
        )
        timed_labels: dict[str, list[Label]] = {}
        for index, file in self._files.items():
            utterance_id = file.labelled.utterance.id
            names = data.expand_to_models(file.labelled) or [SILENCE]
            if (state_count := sum(state_counts[name] for name in names)) > file.frame_count:
                reason = (
                    f"it has {file.frame_count} frames, and its words have {state_count} states"
                )
                self._failures.add(utterance_id, f"is skipped: {reason}")
                continue
            if starts_with_silence and file.frame_count - state_count >= 2 * _SILENCE_STATE_COUNT:
                names = [SILENCE, *names, SILENCE]
            self._transcripts[index] = names
            uses_times = utterance_id in timed_ids and not self._config.flat_start
            if uses_times and len(timed_labels) < _MAX_TIMED_UTTERANCES:
                timed_labels[file.name] = _segment_uniformly(file, data, state_counts, period)
        require_utterances(self._transcripts, self._failures)
        self._files = {index: self._files[index] for index in self._transcripts}

        start = "timed labels" if timed_labels else "a flat start"
        _logger.info("Training the %s models from %s", self._trainer.name, start)
        sentences = {index: file.labelled.get_words() for index, file in self._files.items()}
        write_networks(self._trainer.workspace, sentences)
        self._set_transcripts(self._transcripts)
        dimension = self._pipeline.get_dimension(self._pipeline.modalities[0])
        self._trainer.initialise_models(self._pipeline.kind, dimension, topologies, timed_labels)
        return bool(timed_labels)

    def _set_alignments(self, alignments: Alignments) -> None:
        self._transcripts = {
            index: get_model_sequence(segments, self._units)
            for index, segments in alignments.items()
        }
        self._set_transcripts(alignments)
        data = self._data._replace(units=self._units)
        self.aligned = AlignmentModel(self._trainer.read_models(), alignments, data, self._lexicon)

    def _estimate_probabilities(self) -> None:
        sentences = (
            (self._files[index].labelled.get_words(), segments)
            for index, segments in self.aligned.alignments.items()
        )
        dictionary = estimate_dictionary(self._data.dictionary, sentences)
        self._lexicon = self._lexicon._replace(dictionary=dictionary)
        self.aligned = replace(self.aligned, lexicon=self._lexicon)

    def realign(self, indices: Iterable[int] | None = None) -> None:
        """Align the utterances `indices`, or all, and train on those from now on."""
        trainer = self._trainer
        files = (
            self._files
            if indices is None
            else {index: self._files[index] for index in sorted(indices)}
        )
        prefix = f"{trainer.model_file}-"  # Replaying the commands needs each lexicon.
        alignments = align_states(
            trainer.workspace,
            f"{prefix}aligned",
            [*self._lexicon.write_files(trainer.workspace, prefix), "-H", trainer.model_file],
            {index: file.name for index, file in files.items()},
            self._pipeline.period,
            Alignments(),
            lexicon_prefix=prefix,
            beam=2 * trainer.beam,
        )
        _report_unaligned(files, alignments, self._failures)
        self._files = {i: f for i, f in self._files.items() if i in alignments or i not in files}
        self._set_alignments(alignments)
        if self._lexicon.expansion:
            self._estimate_probabilities()

    def grow_mixtures(self, max_count: int, *, pass_count: int) -> None:
        """Split each state up to the size that its frames support, or to `max_count`."""
        frame_counts = self.aligned.count_frames()
        addresses = {
            state: (hmm.name, state_number)
            for hmm in self.aligned.models.get_hmms()
            for state_number, state in enumerate(hmm.states, 2)
        }
        targets = [
            MixtureTarget(
                min(count_components(frame_counts[state], self._config.mixture_count), max_count),
                *address,
            )
            for state, address in addresses.items()
        ]
        self._trainer.split_mixtures(
            targets, pass_count=pass_count, initial_count=self._component_count
        )
        self._component_count = max_count

    def train_from_transcripts(self, max_count: int, *, restart_count: int) -> None:
        """Train words or monophones of up to `max_count` Gaussians, and align.

        `restart_count` calls of `restart` will follow. Until the last, only a subset of a large
        corpus is trained on.
        """
        is_timed = self._initialise_models()
        subsets = [
            _select_subset(self._transcripts, self._files, frame_count)
            for frame_count in _SUBSET_FRAME_COUNTS[:restart_count]
        ]
        if subsets:
            self._set_transcripts(subsets[0])
        self._trainer.edit_models("silence")
        self._trainer.reestimate_models(2 if is_timed else 6)
        self.realign(subsets[0] if subsets else None)
        self._trainer.reestimate_models(2)
        if restart_count:
            self._trainer.beam = _TRAINED_BEAM
        self.grow_mixtures(max_count, pass_count=3)
        self.realign(self._files.keys() & subsets[1] if restart_count > 1 else None)
        self._monophones = self.aligned.models

    def _write_features(
        self, utterances: Iterable[tuple[int, Parameters]]
    ) -> Iterator[tuple[int, Parameters]]:
        """Yield `utterances`, each after writing it as its new data file."""
        self._directory_count += 1
        workspace = self._trainer.workspace
        directory = workspace.create_directory(
            f"{self._trainer.name}/features{self._directory_count}"
        )
        for index, data in utterances:
            self._files[index] = self._files[index]._replace(name=f"{directory}/{index}.htk")
            write_parameters(workspace / self._files[index].name, data)
            yield index, data

    def replace_features(self, utterances: Iterable[tuple[int, Parameters]]) -> None:
        """Go on training the current models on `utterances`, which are in the same space."""
        self._set_transcripts([index for index, _ in self._write_features(utterances)])

    def realign_all(
        self, read_utterances: Callable[[list[int]], Iterable[tuple[int, Parameters]]]
    ) -> None:
        """Align every utterance. `read_utterances` reads those that are outside the subset."""
        if remaining := sorted(self._files.keys() - self.aligned.alignments.keys()):
            deque(self._write_features(read_utterances(remaining)), maxlen=0)
        self.realign()

    def _create_contexts(self) -> Contexts:
        if self._config.units is Units.WORD_INTERNAL:
            return WordInternalContexts(self._data.dictionary)
        self._estimate_probabilities()
        return CrossWordContexts(self._lexicon.dictionary)

    def restart(self, utterances: Iterable[tuple[int, Parameters]]) -> None:
        """Start again from the alignment, with one Gaussian of the new features `utterances`.

        Triphones are tied anew.
        """
        trainer = self._trainer
        alignments = self.aligned.alignments
        written = self._write_features(utterances)
        if self._config.effective_units.has_contexts:
            self._lexicon, self._units, alignments = tie_triphones(
                trainer,
                self._monophones,
                self._data.units,
                self._create_contexts(),
                alignments,
                written,
            )
        else:
            trainer.start_from_alignment(trainer.read_models(), alignments, written)
        self._component_count = 1
        self._set_alignments(alignments)
        trainer.reestimate_models(1)

    def read_smoothed_models(self) -> ModelSet:
        """Return the current models, with variances that suit speakers who were not trained on."""
        models = self._trainer.read_models()
        frame_counts = self.aligned.count_frames()
        pairs = zip(self.aligned.state_indices, models.get_states(), strict=True)
        smooth_variances(
            [(frame_counts[aligned], state.streams[0]) for aligned, state in pairs],
            PRIOR_FRAME_COUNT,
        )
        return models

    def train_unadapted_models(self, utterances: Iterable[tuple[int, Parameters]]) -> ModelSet:
        """Return the current models, estimated again for the features before adaptation."""
        adapted_files = dict(self._files)
        self._trainer.retrain_on_features(
            {
                adapted_files[index].name: self._files[index].name
                for index, _ in self._write_features(utterances)
            }
        )
        return self.read_smoothed_models()


def align_with_guide(
    workspace: Workspace,
    guide: RecognitionModel,
    files: Mapping[int, DataFile],
    data: TrainingData,
    failures: Failures,
) -> AlignmentModel:
    """Align with an audio model that has been trained before."""
    _logger.info("Aligning with the guide")
    write_networks(workspace, {index: file.labelled.get_words() for index, file in files.items()})
    lexicon = Lexicon(guide.dictionary, guide.hmm_list, guide.expansion)
    options = [*lexicon.write_files(workspace), "-H", "guide"]
    write_models(workspace / "guide", models := guide.parse_model_set(), binary=True)
    names = {index: file.name for index, file in files.items()}
    alignments = align_states(
        workspace, "aligned", options, names, guide.pipeline.period, Alignments()
    )
    _report_unaligned(files, alignments, failures)
    return AlignmentModel(models, alignments, data, lexicon)
