"""A corpus of isolated words, and the word and speaker classifiers that Lucey trains on it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from htkav import (
    DetCurve,
    EnrolmentMethod,
    FeatureSet,
    HtkavError,
    Modality,
    Runtime,
    WordModels,
    train_word_models,
)
from htkav.formats.models import FloatArray
from htkav.formats.parameters import UNITS_PER_SECOND, Features
from htkav.formats.tables import read_table
from htkav.scoring.detection import compute_det_curve
from htkav.utils.text import normalise_text

_DEFAULT_END_SECONDS = 1e9  # After the end of any recording.

type ItemFeatures = dict[int, Features]  # Matrices (frame_count, dimension) by item index.


class Item(NamedTuple):
    """One token of a word, from `start` to `end` of the recording `file`, in seconds."""

    file: Path
    word: str
    speaker: str
    take: str
    start: float
    end: float


class ModelTopology(NamedTuple):
    """The emitting states of a word model, and the Gaussians of each state."""

    state_count: int
    mixture_count: int


class Target(StrEnum):
    """What a task classifies."""

    WORD = "word"
    SPEAKER = "speaker"


def read_items(table_path: Path) -> list[Item]:
    """Read the table of a corpus of isolated words.

    Args:
        table_path: A table with the columns file (relative to the table), word, speaker and take,
            and optionally start and end in seconds.

    Returns:
        One item for each row, with an absolute path.
    """
    return [
        Item(
            file=(table_path.parent / row.cells["file"]).resolve(),
            word=normalise_text(row.cells["word"]),
            speaker=normalise_text(row.cells["speaker"]),
            take=row.cells["take"],
            start=row.get_number("start", 0),
            end=row.get_number("end", _DEFAULT_END_SECONDS),
        )
        for row in read_table(table_path, ("file", "word", "speaker", "take"))
    ]


def read_item_features(
    items: Sequence[Item],
    indices: Iterable[int],
    feature_set: FeatureSet,
    modality: Modality,
    *,
    subtract_mean: bool = False,
) -> ItemFeatures:
    """Slice each item's frames from the features of its recording.

    Args:
        items: The corpus.
        indices: The items to read. One without features raises `HtkavError`.
        feature_set: The features of whole recordings.
        modality: The stream to read.
        subtract_mean: Whether to subtract the mean of the recording or, if the item spans all of
            it, of the speaker's take. Subtracting the item's own mean would leave LDA no
            between-class scatter.

    Returns:
        A matrix of shape (frame_count, dimension) for each of `indices`.
    """
    utterances = {
        path.resolve(): utterance
        for utterance in feature_set.corpus
        for path in utterance.get_paths()
    }
    features: ItemFeatures = {}
    take_indices = defaultdict[tuple[str, str], list[int]](list)
    for index in indices:
        item = items[index]
        if (utterance := utterances.get(item.file)) is None:
            raise HtkavError(f"{feature_set.origin}: has no {modality} features of {item.file}")
        if modality not in utterance.features:
            reason = utterance.describe_missing(modality)
            raise HtkavError(f"{utterance.id}: {reason}; remove it from the list")
        values, period, _ = feature_set.read_parameters(utterance, modality)
        start_frame = round(item.start * UNITS_PER_SECOND / period)
        end_frame = round(item.end * UNITS_PER_SECOND / period)
        frames = values[start_frame:end_frame]
        if not len(frames):
            raise HtkavError(f"{item.file}: has no frames from {item.start} s to {item.end} s")
        if subtract_mean and len(frames) < len(values):
            frames = frames - values.mean(axis=0)
        elif subtract_mean:
            take_indices[item.speaker, item.take].append(index)
        features[index] = frames
    for group in take_indices.values():
        mean = np.concatenate([features[index] for index in group]).mean(axis=0)
        features |= {index: features[index] - mean for index in group}
    return features


class ClassificationTask:
    """Word recognition, or text-dependent speaker recognition, on isolated words.

    Attributes:
        target: What is classified.
        words: The word of each item.
        classes: The sorted words or speakers.
        labels: Each item's index in `classes`, of shape (item_count,).
    """

    def __init__(self, target: Target, items: Sequence[Item], runtime: Runtime) -> None:
        self.target = target
        self.words = [item.word for item in items]
        names = [item.speaker for item in items] if target is Target.SPEAKER else self.words
        classes, self.labels = np.unique(names, return_inverse=True)
        self.classes: list[str] = classes.tolist()
        self._runtime = runtime

    def train_models(
        self, features: ItemFeatures, indices: Sequence[int], topology: ModelTopology
    ) -> list[WordModels]:
        """Train a model of each word.

        Args:
            features: The items' frames.
            indices: The training items. Those with fewer frames than states are skipped.
            topology: The size of each model.

        Returns:
            The speaker-independent models and, for speaker recognition, then those of each speaker.
            A speaker without training items gets the speaker-independent ones.
        """
        indices = [index for index in indices if len(features[index]) >= topology.state_count]
        if not indices:
            raise HtkavError(f"no training item has state_count={topology.state_count} frames")
        is_speaker_task = self.target is Target.SPEAKER
        model_sets = train_word_models(
            [features[index] for index in indices],
            [self.words[index] for index in indices],
            state_count=topology.state_count,
            mixture_count=topology.mixture_count,
            vocabulary=self.words,
            speaker_indices=self.labels[indices].tolist() if is_speaker_task else (),
            method=EnrolmentMethod.REESTIMATE,
            runtime=self._runtime,
        )
        if is_speaker_task:
            model_sets += [model_sets[0]] * (1 + len(self.classes) - len(model_sets))
        return model_sets

    def _score_item(
        self, model_sets: Sequence[WordModels], word: str, frames: Features
    ) -> list[float]:
        """Score `frames` with every model set's `word`, or else with every word's model."""
        if self.target is Target.SPEAKER:
            return [models.score([word], frames) for models in model_sets]
        return [model_sets[0].score([candidate], frames) for candidate in self.classes]

    def compute_scores(
        self, model_sets: Sequence[WordModels], features: ItemFeatures, indices: Sequence[int]
    ) -> FloatArray:
        """Score items against every class.

        Args:
            model_sets: The result of `train_models`.
            features: The items' frames.
            indices: The items to score.

        Returns:
            Log likelihoods per frame, of shape (len(indices), class_count). Those of speakers are
            relative to the universal background model. An item too short for any model scores 0.
        """
        scores = np.array(
            [self._score_item(model_sets, self.words[index], features[index]) for index in indices]
        )
        scores[~np.isfinite(scores).any(axis=1)] = 0
        return scores[:, 1:] - scores[:, :1] if self.target is Target.SPEAKER else scores

    def compute_error_rate(self, scores: FloatArray, indices: Sequence[int]) -> float:
        """Compute the identification error rate. A tie counts as an error.

        Args:
            scores: Shape (len(indices), class_count).
            indices: The item of each row.

        Returns:
            The error rate in per cent.
        """
        target_scores = scores[np.arange(len(indices)), self.labels[indices]]
        return 100 * float(((scores >= target_scores[:, None]).sum(axis=1) > 1).mean())

    def compute_det_curve(self, scores: FloatArray, indices: Sequence[int]) -> DetCurve:
        """Compute the verification errors, with a trial for each pair of an item and a class.

        Args:
            scores: Shape (len(indices), class_count).
            indices: The item of each row.

        Returns:
            The miss and false alarm rates at each threshold.
        """
        is_target = np.arange(len(self.classes)) == self.labels[indices, None]
        return compute_det_curve(scores[is_target], scores[~is_target])
