"""A workspace in which HVite runs a model on some features."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from htkav.asr.decoding.weighting import WeightEstimator
from htkav.asr.model import (
    ADAPTIVE_MODELS_NAME,
    SPEAKER_MASK,
    SPEAKER_NAME,
    TRANSFORMS_NAME,
    RecognitionModel,
)
from htkav.corpus.failures import Failures
from htkav.corpus.lexicon import SILENCE
from htkav.corpus.utterance import Utterance
from htkav.engine.runtime import Runtime
from htkav.errors import HtkavError
from htkav.formats.model_writer import write_models
from htkav.formats.models import Array, ModelSet
from htkav.formats.parameters import Parameters, read_parameters, write_parameters
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.pipeline import StreamFrames
from htkav.frontend.preparation import check_model_input, prepare_model_input
from htkav.steps.alignment import Lexicon
from htkav.utils.choices import Modality
from htkav.utils.files import write_file

_logger = logging.getLogger(__name__)

_WEIGHTS_MACRO = "w", "streams"
_ADAPTED_NAME = "adapted"
_MODEL_FILES = {False: "hmmdefs", True: ADAPTIVE_MODELS_NAME}

# The weight of the audio stream: fixed, estimated for each utterance, or (None) the model's own.
AudioWeight = float | Literal["auto"] | None


class WeightGroup(NamedTuple):
    """The data files that have one model set and audio weight, and HVite's options for those."""

    name: str
    model_options: list[str]
    files: Mapping[int, str]


def check_decoding_input(model: RecognitionModel, source: FeatureSet, weight: AudioWeight) -> None:
    """Raise `HtkavError` unless `model` can run on `source` with the audio weight `weight`."""
    if weight is not None and weight != "auto" and not (model.has_two_streams and 0 <= weight <= 1):
        raise HtkavError("--weight needs a two-stream model, and is auto or from 0 to 1")
    check_model_input(source, model.pipeline, model.origin)


class DecodingWorkspace:
    """The model's input for each utterance, in files that are named by the utterance's index.

    Attributes:
        frame_counts: The length of each utterance that has usable features, by its index.
        audio_weights: The weight of each, likewise. It is None for a model of one stream.
    """

    def __init__(
        self,
        model: RecognitionModel,
        source: FeatureSet,
        weight: AudioWeight,
        scratch: Path,
        runtime: Runtime,
        failures: Failures,
    ) -> None:
        self.model = model
        directories = [model.directory] if model.directory else []
        feature_set = prepare_model_input(source, model.pipeline, scratch, runtime, directories)
        self.corpus = feature_set.corpus
        self.workspace = runtime.create_workspace(scratch / "search")
        self.frame_counts: dict[int, int] = {}
        self.audio_weights: dict[int, float | None] = {}
        self._adapted_indices: set[int] = set()
        self._model_sets: dict[bool, ModelSet] = {}
        self._write_data(feature_set, weight, failures)

    @cached_property
    def _weight_estimator(self) -> WeightEstimator:
        return WeightEstimator(self.model, self.get_model_set(adaptive=False))

    def get_model_set(self, *, adaptive: bool) -> ModelSet:
        """Return the HMMs for adapted features, or the others. They are written on first use."""
        if adaptive in self._model_sets:
            return self._model_sets[adaptive]
        model_set = self._model_sets[adaptive] = self.model.parse_model_set(adaptive=adaptive)
        path = self.workspace / _MODEL_FILES[adaptive]
        model = self.model
        if not model.has_two_streams:
            write_file(path, model.adaptive_definitions if adaptive else model.hmm_definitions)
            return model_set
        # The states refer to one macro, so only its small file differs between the groups.
        model_set.define_macro(*_WEIGHTS_MACRO, stream_weights := Array(np.ones(2)))
        for state in model_set.get_states():
            state.weights = stream_weights
        keys = [k for k in (*model_set.macros, *model_set.adaptation) if k != _WEIGHTS_MACRO]
        write_models(path, model_set, binary=True, only=keys)
        return model_set

    def read_data(self, index: int) -> Parameters:
        """Return the model's input for an utterance, before any adaptation."""
        return read_parameters(self.workspace / f"{SPEAKER_NAME}/{index}.htk")

    def write_adapted_data(self, index: int, data: Parameters) -> None:
        """Make `data` the input for an utterance, and the speaker-adaptive HMMs its models."""
        directory = self.workspace.create_directory(_ADAPTED_NAME)
        write_parameters(self.workspace / f"{directory}/{index}.htk", data)
        self._adapted_indices.add(index)

    def _select_weight(
        self, utterance: Utterance, frames: StreamFrames, weight: AudioWeight
    ) -> float | None:
        """Return an utterance's audio weight. A missing stream is added to `frames`, as zeros."""
        model = self.model
        if not model.has_two_streams:
            return None
        if len(frames) == 1:
            ((present, values),) = frames.items()
            (absent,) = set(Modality.AV.streams) - {present}
            reason = utterance.describe_missing(absent)
            if weight not in (None, "auto", float(present is Modality.AUDIO)):
                raise HtkavError(reason)
            _logger.warning("%s: only its %s stream is used: %s", utterance.id, present, reason)
            frames[absent] = np.zeros(
                (len(values), model.pipeline.get_dimension(absent)), np.float32
            )
            return float(present is Modality.AUDIO)
        if weight is None and model.audio_weight is not None:
            return model.audio_weight
        if weight is not None and weight != "auto":
            return weight
        return self._weight_estimator.estimate_weight(frames)

    def _write_data(self, feature_set: FeatureSet, weight: AudioWeight, failures: Failures) -> None:
        directory = self.workspace.create_directory(SPEAKER_NAME)
        errors: dict[str, str] = {}
        pipeline = self.model.pipeline
        for index, frames in feature_set.iterate_streams(
            pipeline, errors.setdefault, allow_missing=self.model.has_two_streams
        ):
            try:
                utterance_weight = self._select_weight(self.corpus[index], frames, weight)
            except HtkavError as error:
                errors[self.corpus[index].id] = str(error)
                continue
            data = pipeline.concatenate(frames)
            write_parameters(self.workspace / f"{directory}/{index}.htk", data)
            self.audio_weights[index] = utterance_weight
            self.frame_counts[index] = len(data.values)
        for utterance_id, reason in errors.items():
            if not self.frame_counts:
                raise HtkavError(f"no utterance has usable features; {utterance_id}: {reason}")
            failures.add(utterance_id, reason)

    def iterate_groups(
        self, words: Iterable[str] | None, indices: Iterable[int] | None = None
    ) -> Iterator[WeightGroup]:
        """Yield the groups of `indices`, or of all files. Write any `words` for HVite."""
        model = self.model
        lexicon = Lexicon({}, {}, model.expansion)
        if words is not None:
            dictionary = {word: model.dictionary[word] for word in {*words, SILENCE}}
            lexicon = Lexicon(dictionary, model.hmm_list, model.expansion)
        options = lexicon.write_files(self.workspace)
        if model.transforms:
            model.write_transforms(self.workspace.directory)
            options += ["-J", TRANSFORMS_NAME, "-k", "-h", SPEAKER_MASK]
        groups: dict[tuple[bool, float | None], dict[int, str]] = defaultdict(dict)
        for index in self.frame_counts if indices is None else indices:
            is_adapted = index in self._adapted_indices
            directory = _ADAPTED_NAME if is_adapted else SPEAKER_NAME
            groups[is_adapted, self.audio_weights[index]][index] = f"{directory}/{index}.htk"
        for (is_adapted, weight), files in groups.items():
            model_set = self.get_model_set(adaptive=is_adapted)
            model_file = _MODEL_FILES[is_adapted]
            if weight is None:
                yield WeightGroup(model_file, [*options, "-H", model_file], files)
                continue
            stream_weights = model_set.macros[_WEIGHTS_MACRO]
            assert isinstance(stream_weights, Array)
            stream_weights.values = np.array([weight, 1 - weight])
            name = f"{model_file}-{weight:g}"
            write_models(self.workspace / name, model_set, binary=True, only=[_WEIGHTS_MACRO])
            yield WeightGroup(name, [*options, "-H", name, "-H", model_file], files)
