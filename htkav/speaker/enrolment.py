"""Enrolling speakers. The weights and the threshold are set on a held-out part of their data."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from htkav.corpus.corpus import Corpus
from htkav.corpus.failures import Failures
from htkav.corpus.labelled import read_labelled_utterances
from htkav.corpus.lexicon import SILENCE, create_model_names
from htkav.engine.runtime import Runtime
from htkav.engine.templates import Templates
from htkav.engine.workspace import Workspace
from htkav.errors import HtkavError, format_list, raise_all, refuse_options
from htkav.formats.models import ModelSet
from htkav.frontend.config import FeatureConfig, ReductionConfig
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.pipeline import FeaturePipeline, StreamFrames
from htkav.frontend.preparation import Data, create_feature_set, prepare_training_features
from htkav.frontend.reduction import fit_visual_projection
from htkav.fusion.search import search_weights
from htkav.hmm.decoding.sentences import WordModels
from htkav.speaker.model import (
    ANY_WORD,
    FILE_NAMES,
    FUSED,
    PURPOSE,
    SpeakerModel,
    compute_log_likelihood_ratios,
    get_model_sequence,
    publish_speaker_model,
    read_speaker_model,
)
from htkav.speaker.recogniser import SpeakerRecogniser
from htkav.speaker.results import compute_trial_curve
from htkav.steps.word_models import WordExample, WordModelConfig, train_model_sets
from htkav.utils.choices import EnrolmentMethod, Modality, ReductionMethod, coerce_choices
from htkav.utils.files import PathLike
from htkav.utils.indexes import WORKSPACE_NAME, check_result_files

_logger = logging.getLogger(__name__)

_HOLD_OUT_STEP = 3  # One utterance in so many of each speaker's.
_WORD_STATE_COUNT = 3
_WORD_MIXTURE_COUNT = 4
_TEXT_INDEPENDENT_MIXTURE_COUNT = 64
# SLDA makes each face one cluster. A background model that gave every face its own Gaussians
# would leave nothing to adapt, and all speakers would score alike.
_VISUAL_MIXTURE_COUNT = 1


@dataclass(frozen=True)
class EnrolmentConfig:
    """What to enrol. Whatever is None has a default.

    Attributes:
        text_dependent: Whether there is a model for each word, which needs transcripts.
        modality: The streams to use. If None, all that the data has.
        method: How a speaker's models are derived from the universal background model.
        state_count: The emitting states of a word's model.
        mixture_count: The Gaussians of a state.
        features: How recordings become features. Audio keeps its mean, and video is pixels.
        reduction: How the visual features are reduced: by default SLDA, with deltas.
    """

    text_dependent: bool = False
    modality: Modality | None = None
    method: EnrolmentMethod = EnrolmentMethod.MAP
    state_count: int | None = None
    mixture_count: int | None = None
    features: FeatureConfig = FeatureConfig()
    reduction: ReductionConfig = ReductionConfig()

    def __post_init__(self) -> None:
        coerce_choices(self, modality=Modality, method=EnrolmentMethod)
        if self.reduction.needs_alignment:
            raise HtkavError(
                f"enrolment cannot use {self.reduction.method}: give slda, pca or none"
            )
        if not self.text_dependent:
            refuse_options(
                "the models are text-independent without --labels", states=self.state_count
            )


def _read_model_sequences(
    corpus: Corpus, config: EnrolmentConfig
) -> tuple[dict[str, str], list[list[str]]]:
    """Return the model of each word, and the models of each utterance."""
    if not config.text_dependent:
        return {}, [[ANY_WORD]] * len(corpus)
    labelled = read_labelled_utterances(corpus)
    raise_all([f"{item.utterance.id}: has no words" for item in labelled if not item.words])
    sentences = [item.get_words() for item in labelled]
    names = create_model_names(word for words in sentences for word in words)
    if max(map(len, sentences)) > 1:
        names[SILENCE] = SILENCE
    return names, [get_model_sequence(words, names) for words in sentences]


def _resolve_reduction(reduction: ReductionConfig, pipeline: FeaturePipeline) -> ReductionConfig:
    if reduction.normalise or (pipeline.projection and pipeline.projection.uses_speakers):
        raise HtkavError("features that --normalise scales by speaker cannot recognise speakers")
    if Modality.VISUAL not in pipeline.streams:
        reduction.refuse_all("no video is enrolled")
    elif pipeline.projection:
        reduction.refuse_all("the visual features are reduced already")
    delta_order = 1 if reduction.delta_order is None else reduction.delta_order
    reduction = replace(
        reduction, method=reduction.method or ReductionMethod.SLDA, delta_order=delta_order
    )
    reduction.refuse_unused()
    return reduction


class _Enrolment:
    """One run of enrolment. Creating it checks the speakers and the transcripts."""

    def __init__(self, corpus: Corpus, config: EnrolmentConfig) -> None:
        self._config = config
        self.failures = Failures()
        speakers, self._speaker_indices = np.unique(corpus.get_speakers(), return_inverse=True)
        self._speakers = speakers.tolist()
        if len(speakers) < 2:
            raise HtkavError(
                f"the only speaker is {speakers[0]}, and the background needs two speakers"
            )
        self._model_names, self._sequences = _read_model_sequences(corpus, config)
        state_count = config.state_count or _WORD_STATE_COUNT
        self._state_counts = dict.fromkeys(self._model_names.values(), state_count) or {ANY_WORD: 1}

    def _iterate_streams(
        self,
        feature_set: FeatureSet,
        pipeline: FeaturePipeline,
        indices: Sequence[int] | None = None,
    ) -> Iterator[tuple[int, StreamFrames]]:
        for index, frames in feature_set.iterate_streams(
            pipeline, self.failures.add_skipped, indices
        ):
            state_count = sum(self._state_counts[name] for name in self._sequences[index])
            if min(map(len, frames.values())) >= state_count:
                yield index, frames
            else:
                reason = "it has fewer frames than its words have states"
                self.failures.add_skipped(feature_set.corpus[index].id, reason)

    def _select_held_out(self, usable: list[int]) -> list[int]:
        """Return some utterances of each speaker, spread over the words."""
        ordered = sorted(usable, key=self._sequences.__getitem__)
        groups = {
            name: [index for index in ordered if self._speaker_indices[index] == speaker_index]
            for speaker_index, name in enumerate(self._speakers)
        }
        if too_few := [name for name, indices in groups.items() if len(indices) < 2]:
            raise HtkavError(
                f"setting a threshold needs two usable utterances of {format_list(too_few)}"
            )
        return sorted(index for indices in groups.values() for index in indices[1::_HOLD_OUT_STEP])

    def _get_mixture_count(self, modality: Modality) -> int:
        if modality is Modality.VISUAL:
            return self._config.mixture_count or _VISUAL_MIXTURE_COUNT
        default_count = (
            _WORD_MIXTURE_COUNT if self._model_names else _TEXT_INDEPENDENT_MIXTURE_COUNT
        )
        return self._config.mixture_count or default_count

    def train(
        self,
        feature_set: FeatureSet,
        pipeline: FeaturePipeline,
        workspace: Workspace,
        templates: Templates,
    ) -> SpeakerModel:
        """Set the weights and the thresholds on held-out utterances, and then train on all."""
        reduction = _resolve_reduction(self._config.reduction, pipeline)

        def train_subset(
            name: str, indices: list[int]
        ) -> tuple[FeaturePipeline, dict[Modality, list[ModelSet]]]:
            fitted = pipeline
            if Modality.VISUAL in pipeline.streams and not pipeline.projection:
                fitted = fit_visual_projection(
                    feature_set, pipeline, reduction, self.failures.add_skipped, indices
                )
            model_sets = {}
            for modality in fitted.streams:
                examples = (
                    WordExample(
                        frames[modality], self._sequences[index], self._speaker_indices[index]
                    )
                    for index, frames in self._iterate_streams(feature_set, fitted, indices)
                )
                mixture_count = self._get_mixture_count(modality)
                config = WordModelConfig(
                    self._state_counts, mixture_count, len(self._speakers), self._config.method
                )
                model_sets[modality] = train_model_sets(
                    workspace, templates, f"{name}-{modality}", examples, config
                )
            return fitted, model_sets

        usable = [index for index, _ in self._iterate_streams(feature_set, pipeline)]
        held_out = self._select_held_out(usable)
        _logger.info("Setting the threshold on held-out utterances")
        fitted, model_sets = train_subset("held-out", sorted(set(usable) - set(held_out)))
        scores: dict[str, Any] = {}
        for modality, sets in model_sets.items():
            word_models = [WordModels(models.get_hmms()) for models in sets]
            scores[modality] = np.array(
                [
                    compute_log_likelihood_ratios(
                        word_models, self._sequences[index], frames[modality]
                    )
                    for index, frames in self._iterate_streams(feature_set, fitted, held_out)
                ]
            )
        true_indices = self._speaker_indices[held_out]
        stacked = np.array(list(scores.values()))
        weights = np.ones(1)
        if len(scores) > 1:
            weights = search_weights(
                lambda candidate: compute_trial_curve(
                    np.tensordot(candidate, stacked, 1), true_indices
                ).compute_eer()[0]
            )
        scores[FUSED] = np.tensordot(weights, stacked, 1)
        thresholds = {
            str(name): compute_trial_curve(values, true_indices).compute_eer()[1]
            for name, values in scores.items()
        }
        _logger.info("Enrolling %d speakers", len(self._speakers))
        fitted, model_sets = train_subset("final", usable)
        stream_weights = dict(zip(fitted.streams, weights.tolist(), strict=True))
        return SpeakerModel(
            self._speakers, self._model_names, model_sets, fitted, stream_weights, thresholds
        )


def enrol_speakers(
    data: Data,
    config: EnrolmentConfig = EnrolmentConfig(),
    *,
    output_directory: PathLike | None = None,
    runtime: Runtime | None = None,
    **settings: Any,
) -> SpeakerRecogniser:
    """Train a universal background model and each speaker's models, and set a threshold.

    Args:
        data: Recordings or features, with speakers: two or more, with two utterances each.
        config: What to enrol.
        output_directory: A speaker directory to write.
        runtime: Runs the HTK tools.
        settings: Fields of `EnrolmentConfig`, which take precedence over `config`.
    """
    runtime = runtime or Runtime()
    config = replace(config, **settings)
    source = create_feature_set(data)
    enrolment = _Enrolment(source.corpus, config)
    guard = runtime.create_guard(source.corpus.list_files(), config.features.list_files())
    with runtime.open_output(output_directory, PURPOSE, guard) as directory:
        check_result_files(directory, FILE_NAMES)
        # The cepstral mean of a recording depends on the voice, and so is kept.
        feature_set, pipeline = prepare_training_features(
            source,
            config.modality,
            config.features,
            directory,
            runtime,
            zero_mean=False,
            default_visual="pixels",
        )
        staging = directory.create_staging_directory()
        workspace = runtime.create_workspace(staging / WORKSPACE_NAME)
        model = enrolment.train(feature_set, pipeline, workspace, runtime.templates)
        publish_speaker_model(model, directory, staging)
        model = read_speaker_model(
            directory.path
        )  # As it will be after loading, with text's rounding.
    saved_directory = directory.path if output_directory else None
    return SpeakerRecogniser(replace(model, failures=enrolment.failures, directory=saved_directory))
