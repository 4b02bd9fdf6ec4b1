"""The fusion levels, combination rules and weight estimates of Lucey's chapter 9."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from htkav import (
    DeltaRate,
    FusionRule,
    HtkavError,
    JoinLevel,
    ReductionMethod,
    WordModels,
    combine_scores,
    compute_score_dispersion,
    count_state_frames,
    join_word_models,
    scale_weights,
    search_weights,
)
from htkav.formats.models import FloatArray
from htkav.studies.isolated import ClassificationTask, ItemFeatures, ModelTopology, Target
from htkav.studies.lucey_features import CLEAN, Dataset

_TOPOLOGIES = {Target.WORD: ModelTopology(3, 3), Target.SPEAKER: ModelTopology(2, 2)}
_VISUAL_METHODS = {Target.WORD: ReductionMethod.WLDA, Target.SPEAKER: ReductionMethod.SLDA}
_EARLY_FUSION_MIXTURE_COUNT = 2
_MIN_CLEAN_WEIGHT = 0.05  # Scaling by reliability cannot change a weight of 0.
_HYBRID_THRESHOLD = 0.6  # As a fraction of the score dispersion of clean audio.


class _Classifiers(NamedTuple):
    """The model sets of each modality, and the visual features under their projection."""

    audio: list[WordModels]
    visual: list[WordModels]
    visual_features: ItemFeatures


class FusionExperiment:
    """The audio and visual classifiers of one task, and their combinations on the test items.

    Fused scores have shape (test_item_count, class_count), and weights (2,), audio first. Without
    video there is only the audio stream, and the methods that fuse streams do not apply.

    Attributes:
        task: Word or speaker recognition.
        dataset: The features.
    """

    def __init__(self, task: ClassificationTask, dataset: Dataset) -> None:
        self.task = task
        self.dataset = dataset
        self._topology = _TOPOLOGIES[task.target]
        tuning_classifiers = self._train_classifiers(dataset.held_in_indices)
        self._held_out_scores = self._score_streams(
            tuning_classifiers, CLEAN, dataset.held_out_indices
        )
        self._clean_dispersion = float(compute_score_dispersion(self._held_out_scores[0]).mean())
        self._classifiers = self._train_classifiers(dataset.train_indices)
        self._test_scores = {
            condition: self._score_streams(self._classifiers, condition, dataset.test_indices)
            for condition in dataset.audio
        }

    def _train_classifiers(self, indices: Sequence[int]) -> _Classifiers:
        audio = self.task.train_models(self.dataset.audio[CLEAN], indices, self._topology)
        if not self.dataset.has_video:
            return _Classifiers(audio, [], {})
        features = self.dataset.compute_visual_features(
            _VISUAL_METHODS[self.task.target], self.task, indices, delta_rate=DeltaRate.VIDEO
        )
        visual = self.task.train_models(features, indices, self._topology)
        return _Classifiers(audio, visual, features)

    def _score_streams(
        self, classifiers: _Classifiers, condition: str, indices: Sequence[int]
    ) -> FloatArray:
        """Return scores of shape (stream_count, len(indices), class_count)."""
        streams = [(classifiers.audio, self.dataset.audio[condition])]
        if self.dataset.has_video:
            streams.append((classifiers.visual, classifiers.visual_features))
        return np.array(
            [self.task.compute_scores(models, features, indices) for models, features in streams]
        )

    def _concatenate_streams(self, condition: str) -> ItemFeatures:
        visual_features = self._classifiers.visual_features
        return {
            index: np.hstack([frames, visual_features[index]])
            for index, frames in self.dataset.audio[condition].items()
        }

    def _join_models(self, level: JoinLevel, audio_weight: float) -> list[WordModels]:
        return [
            join_word_models(audio, visual, level=level, audio_weight=audio_weight)
            for audio, visual in zip(self._classifiers.audio, self._classifiers.visual, strict=True)
        ]

    def get_stream_scores(self, condition: str) -> FloatArray:
        """Return the scores in `condition`, of shape (stream_count, item_count, class_count)."""
        if condition not in self._test_scores:
            raise HtkavError(
                f'no feature directory has the noise condition "{condition}"; '
                f"the conditions are {', '.join(self._test_scores)}"
            )
        return self._test_scores[condition]

    def compute_error_rate(self, scores: FloatArray) -> float:
        """Return the identification error rate of the test items' `scores`, in per cent."""
        return self.task.compute_error_rate(scores, self.dataset.test_indices)

    def compute_eer(self, scores: FloatArray) -> float:
        """Return the equal error rate of the test items' `scores`, in per cent."""
        return 100 * self.task.compute_det_curve(scores, self.dataset.test_indices).compute_eer()[0]

    def tune_weights(self, rule: FusionRule, oracle_condition: str | None = None) -> FloatArray:
        """Search for the stream weights that minimise the error rate.

        Args:
            rule: A weighted rule.
            oracle_condition: Tune on the test items in this condition. If None, tune on the clean
                held-out take.

        Returns:
            The audio and the visual weight, which sum to 1.
        """
        if oracle_condition is None:
            scores = self._held_out_scores
            indices = self.dataset.held_out_indices
        else:
            scores = self.get_stream_scores(oracle_condition)
            indices = self.dataset.test_indices

        def compute_error(weights: FloatArray) -> float:
            return self.task.compute_error_rate(combine_scores(rule, scores, weights), indices)

        return search_weights(compute_error)

    def score_early_fusion(self) -> FloatArray:
        """Train models on concatenated features, and return their scores on clean audio."""
        features = self._concatenate_streams(CLEAN)
        topology = self._topology._replace(mixture_count=_EARLY_FUSION_MIXTURE_COUNT)
        model_sets = self.task.train_models(features, self.dataset.train_indices, topology)
        return self.task.compute_scores(model_sets, features, self.dataset.test_indices)

    def score_fusion_levels(self, condition: str, *, oracle: bool) -> dict[str, FloatArray]:
        """Score the test items with middle and with late fusion.

        Args:
            condition: The noise condition.
            oracle: Whether the weights are tuned on the test items, and not on the held-out take.

        Returns:
            Fused scores by system name.
        """
        stream_scores = self.get_stream_scores(condition)
        oracle_condition = condition if oracle else None
        product_weights = self.tune_weights(FusionRule.WEIGHTED_PRODUCT, oracle_condition)
        sum_weights = self.tune_weights(FusionRule.WEIGHTED_SUM, oracle_condition)
        features = self._concatenate_streams(condition)

        def score_middle_fusion(level: JoinLevel) -> FloatArray:
            model_sets = self._join_models(level, product_weights[0])
            return self.task.compute_scores(model_sets, features, self.dataset.test_indices)

        return {
            "middle, asynchronous": score_middle_fusion(JoinLevel.ASYNC),
            "middle, synchronous": score_middle_fusion(JoinLevel.SYNC),
            "late, weighted sum": combine_scores(
                FusionRule.WEIGHTED_SUM, stream_scores, sum_weights
            ),
            # Not normalised to posteriors, so that verification thresholds a likelihood ratio.
            "late, weighted product": np.tensordot(product_weights, stream_scores, 1),
        }

    def compute_state_occupancy(self, word: str) -> FloatArray:
        """Align the clean test items of a word with its asynchronous model.

        Args:
            word: A word of the corpus.

        Returns:
            The fraction of frames in each state, of shape (visual_state_count, audio_state_count).
        """
        models = self._join_models(JoinLevel.ASYNC, 0.5)[0]
        features = self._concatenate_streams(CLEAN)
        state_count = self._topology.state_count
        frame_counts = np.zeros(state_count * state_count)
        for index in self.dataset.test_indices:
            if self.task.words[index] == word:
                frame_counts += count_state_frames(models, word, features[index])
        return (frame_counts / max(frame_counts.sum(), 1)).reshape(state_count, state_count).T

    def compute_variance_ratio(self, condition: str) -> float:
        """Return the cepstral variance in `condition` over that in training (equation 9.33)."""
        dataset = self.dataset
        train_variance = dataset.compute_audio_variance(CLEAN, dataset.train_indices)
        return dataset.compute_audio_variance(condition, dataset.test_indices) / train_variance

    def compute_dispersion_ratios(self, condition: str) -> FloatArray:
        """Return each test item's audio score dispersion over the held-out mean (equation 9.35)."""
        audio_scores = self.get_stream_scores(condition)[0]
        return compute_score_dispersion(audio_scores) / self._clean_dispersion

    def compute_mean_dispersion_ratio(self, condition: str) -> float:
        """Return the mean audio score dispersion in `condition` over the held-out mean."""
        audio_scores = self.get_stream_scores(condition)[0]
        return float(compute_score_dispersion(audio_scores).mean()) / self._clean_dispersion

    def fuse_with_tuned_weights(
        self, condition: str, rule: FusionRule, *, oracle: bool
    ) -> FloatArray:
        """Return the scores of `rule`, tuned on the test items if `oracle`, or on held-out ones."""
        weights = self.tune_weights(rule, condition if oracle else None)
        return combine_scores(rule, self.get_stream_scores(condition), weights)

    def fuse_with_reliability(
        self, condition: str, rule: FusionRule, audio_reliability: FloatArray | float
    ) -> FloatArray:
        """Fuse the streams, with the audio weight for clean data scaled by a reliability.

        Args:
            condition: The noise condition.
            rule: The weighted product, or the hybrid or smooth rule.
            audio_reliability: From 0 to 1: a scalar, or of shape (test_item_count,).

        Returns:
            Fused scores.
        """
        clean_weights = self.tune_weights(FusionRule.WEIGHTED_PRODUCT).clip(_MIN_CLEAN_WEIGHT)
        reliabilities = np.array([audio_reliability, np.ones_like(audio_reliability)])
        return combine_scores(
            rule,
            self.get_stream_scores(condition),
            scale_weights(clean_weights, reliabilities),
            threshold=_HYBRID_THRESHOLD * self._clean_dispersion,
        )
