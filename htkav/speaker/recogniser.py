"""Scoring utterances against enrolled speakers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from htkav.corpus.corpus import Corpus
from htkav.corpus.failures import Failures
from htkav.corpus.labelled import (
    describe_unknown_words,
    read_labelled_utterances,
    skip_unknown_words,
)
from htkav.corpus.utterance import Utterance
from htkav.corpus.vocabulary import Vocabulary
from htkav.engine.runtime import Runtime
from htkav.errors import HtkavError
from htkav.formats.kinds import Kind
from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.formats.score_tables import SCORE_TABLE, write_scores
from htkav.frontend.pipeline import FeaturePipeline, StreamFrames
from htkav.frontend.preparation import (
    Data,
    check_model_input,
    create_feature_set,
    prepare_model_input,
)
from htkav.hmm.decoding.sentences import WordModels
from htkav.speaker.model import (
    FILE_NAMES,
    FUSED,
    PURPOSE,
    SpeakerModel,
    compute_log_likelihood_ratios,
    get_model_sequence,
    publish_speaker_model,
    read_speaker_model,
)
from htkav.speaker.results import SpeakerScores
from htkav.speaker.speech_check import (
    compute_mean_variance,
    describe_non_speech_audio,
    describe_non_speech_video,
)
from htkav.utils.choices import Modality
from htkav.utils.files import PathLike
from htkav.utils.indexes import check_result_files
from htkav.utils.output_guard import create_parent

_logger = logging.getLogger(__name__)


class _Scorer:
    """One call's models, of the `modalities` that it uses."""

    def __init__(
        self, model: SpeakerModel, modalities: Sequence[Modality], *, is_verifying: bool
    ) -> None:
        self._model = model
        self._is_verifying = is_verifying
        self._model_sets = {
            modality: [WordModels(models.get_hmms()) for models in model.model_sets[modality]]
            for modality in modalities
        }
        self._variances = {
            m: compute_mean_variance(sets[1:]) for m, sets in self._model_sets.items()
        }

    def _describe_non_speech(self, modality: Modality, frames: Features) -> str:
        if modality is Modality.VISUAL:
            return describe_non_speech_video(frames, self._variances[modality])
        pipeline = self._model.pipeline
        kind = Kind.parse(pipeline.streams[modality].kind)
        config = pipeline.front_end.acoustic_config if pipeline.front_end else None
        return describe_non_speech_audio(frames, kind, config, self._variances[modality])

    def score_utterance(
        self, utterance: Utterance, frames: StreamFrames, model_sequence: Sequence[str] | None
    ) -> FloatArray | float:
        """Return each speaker's score above the threshold, or -inf if every claim is rejected."""
        model = self._model
        first = next(iter(frames))
        reasons = [
            self._describe_non_speech(modality, values) for modality, values in frames.items()
        ]
        missing = [utterance.describe_missing(m) for m in self._model_sets if m not in frames]
        if self._is_verifying and (reason := next(filter(None, reasons + missing), None)):
            _logger.warning("%s: is rejected: %s", utterance.id, reason)
            return -np.inf
        if all(reasons):
            raise HtkavError(reasons[0])
        if missing:
            _logger.warning("%s: only its %s stream is used", utterance.id, first)
        names = model_sequence or model.recognise_models(self._model_sets[first][0], frames[first])
        ratios = {
            m: compute_log_likelihood_ratios(self._model_sets[m], names, frames[m]) for m in frames
        }
        if len(frames) == 1:
            return ratios[first] - model.thresholds[first]
        return (
            sum(model.weights[m] * values for m, values in ratios.items()) - model.thresholds[FUSED]
        )


@dataclass(frozen=True, eq=False)
class SpeakerRecogniser:
    """Enrolled speakers. It is immutable, and its methods are safe to call from several threads."""

    model: SpeakerModel

    @classmethod
    def load(cls, directory: PathLike) -> SpeakerRecogniser:
        """Read a speaker directory."""
        return cls(read_speaker_model(Path(directory)))

    def save(self, directory: PathLike, *, runtime: Runtime | None = None) -> None:
        """Write a speaker directory, which may not be the one that it was read from."""
        runtime = runtime or Runtime()
        with runtime.open_output(
            directory, PURPOSE, runtime.create_guard(self.model.list_files())
        ) as output:
            check_result_files(output, FILE_NAMES)
            publish_speaker_model(self.model, output, output.create_staging_directory())

    @property
    def speakers(self) -> list[str]:
        """The names of the enrolled speakers."""
        return list(self.model.speakers)

    @property
    def pipeline(self) -> FeaturePipeline:
        """How the recogniser computes its input."""
        return self.model.pipeline

    @property
    def is_text_dependent(self) -> bool:
        """Whether it has a model for each word."""
        return bool(self.model.model_names)

    @property
    def failures(self) -> dict[str, str]:
        """Why each utterance that enrolment skipped was skipped, by its ID."""
        return dict(self.model.failures)

    def _get_model_sequences(
        self, corpus: Corpus, failures: Failures
    ) -> dict[str, list[str]] | None:
        """Return the models of each utterance whose words are enrolled, if it has a transcript."""
        if not (self.is_text_dependent and corpus.has_transcripts):
            return None
        names = self.model.model_names
        labelled = read_labelled_utterances(corpus)
        unknown = describe_unknown_words(labelled, Vocabulary(names, "the enrolled words"))
        labelled = skip_unknown_words(labelled, unknown, failures)
        return {item.utterance.id: get_model_sequence(item.get_words(), names) for item in labelled}

    def _score(
        self,
        data: Data,
        modality: Modality | str | None,
        scores_output: PathLike | None,
        runtime: Runtime,
        *,
        is_verifying: bool,
    ) -> SpeakerScores:
        model = self.model
        source = create_feature_set(data)
        if scores_output:
            guard = runtime.create_guard(source.corpus.list_files(), model.list_files())
            guard.check_file(Path(scores_output), SCORE_TABLE)
        modalities = Modality.parse(modality).streams if modality else model.pipeline.modalities
        if set(modalities) - set(model.pipeline.modalities):
            raise HtkavError(f'{model.origin}: has no "{modality}" models')
        pipeline = model.pipeline.select(modalities)
        failures = Failures()
        sequences = self._get_model_sequences(source.corpus, failures)
        check_model_input(source, pipeline, model.origin)
        scorer = _Scorer(model, modalities, is_verifying=is_verifying)
        scores = np.full((len(source.corpus), len(model.speakers)), -np.inf)
        with runtime.open_scratch() as scratch:
            directories = [model.directory] if model.directory else []
            feature_set = prepare_model_input(source, pipeline, scratch, runtime, directories)
            indices = [index for index, u in enumerate(source.corpus) if u.id not in failures]
            for index, frames in feature_set.iterate_streams(
                pipeline, failures.add, indices, allow_missing=True
            ):
                utterance = feature_set.corpus[index]
                try:
                    scores[index] = scorer.score_utterance(
                        utterance, frames, sequences[utterance.id] if sequences else None
                    )
                except HtkavError as error:
                    failures.add(utterance.id, str(error))
        result = SpeakerScores(source.corpus, model.speakers, scores, failures)
        if scores_output:
            write_scores(create_parent(Path(scores_output)), result.to_table())
        return result

    def identify(
        self,
        data: Data,
        *,
        modality: Modality | str | None = None,
        scores_output: PathLike | None = None,
        runtime: Runtime | None = None,
    ) -> SpeakerScores:
        """Score each utterance, for `get_best_speakers`. One that is not speech fails.

        Args:
            data: Recordings or features. Without transcripts, text-dependent models recognise the
                words first.
            modality: The streams to use. If None, all that were enrolled.
            scores_output: A table of all scores to write. It is checked before the work starts.
            runtime: Runs the HTK tools.
        """
        return self._score(data, modality, scores_output, runtime or Runtime(), is_verifying=False)

    def verify(
        self,
        data: Data,
        *,
        modality: Modality | str | None = None,
        scores_output: PathLike | None = None,
        runtime: Runtime | None = None,
    ) -> SpeakerScores:
        """Score each utterance, for `decide_claims`, with the arguments of `identify`.

        An utterance that is not speech, or that lacks a modality, is rejected for every speaker.
        """
        return self._score(data, modality, scores_output, runtime or Runtime(), is_verifying=True)
