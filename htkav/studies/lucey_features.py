"""The features of Lucey's chapter 7, and their comparison in Tables 7.1 and 7.2."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from htkav import (
    DeltaRate,
    FeatureSet,
    HtkavError,
    Modality,
    ReductionMethod,
    compute_deltas,
    fit_projection,
    interpolate_frames,
)
from htkav.formats.parameters import Features
from htkav.report.sections import Section, create_table
from htkav.studies.isolated import (
    ClassificationTask,
    Item,
    ItemFeatures,
    ModelTopology,
    Target,
    read_item_features,
)

CLEAN = "clean"  # The condition without added noise.
AUDIO_PERIOD_MS = 10
VIDEO_PERIOD_MS = 40

_DELTA_WINDOW = 3
_PROJECTION_DIMENSION = 20
_FIRST_AUDIO_FRAME_CENTRE = 1.25  # In frame periods: half of a 25 ms window.


class TakeSplit(NamedTuple):
    """The names of the training and the test takes. The last training take tunes the weights."""

    train: Sequence[str]
    test: Sequence[str]


class _FeatureSystem(NamedTuple):
    """A row of Table 7.1 or 7.2. A `method` of None stands for MFCCs."""

    method: ReductionMethod | None
    period_ms: int
    state_count: int
    mixture_count: int


_FEATURE_SYSTEMS = {
    Target.WORD: [
        _FeatureSystem(ReductionMethod.PCA, VIDEO_PERIOD_MS, 3, 3),
        _FeatureSystem(ReductionMethod.PCA, AUDIO_PERIOD_MS, 3, 3),
        _FeatureSystem(ReductionMethod.PCA, AUDIO_PERIOD_MS, 9, 3),
        _FeatureSystem(ReductionMethod.MRPCA, VIDEO_PERIOD_MS, 3, 3),
        _FeatureSystem(ReductionMethod.MRPCA, AUDIO_PERIOD_MS, 3, 3),
        _FeatureSystem(ReductionMethod.MRPCA, AUDIO_PERIOD_MS, 9, 3),
        _FeatureSystem(ReductionMethod.WLDA, VIDEO_PERIOD_MS, 3, 3),
        _FeatureSystem(ReductionMethod.WLDA, AUDIO_PERIOD_MS, 3, 3),
        _FeatureSystem(ReductionMethod.WLDA, AUDIO_PERIOD_MS, 8, 3),
        _FeatureSystem(None, AUDIO_PERIOD_MS, 3, 3),
    ],
    Target.SPEAKER: [
        _FeatureSystem(ReductionMethod.PCA, VIDEO_PERIOD_MS, 2, 2),
        _FeatureSystem(ReductionMethod.PCA, AUDIO_PERIOD_MS, 2, 2),
        _FeatureSystem(ReductionMethod.SLDA, VIDEO_PERIOD_MS, 2, 2),
        _FeatureSystem(ReductionMethod.SLDA, AUDIO_PERIOD_MS, 2, 2),
        _FeatureSystem(None, AUDIO_PERIOD_MS, 2, 3),
    ],
}


def _append_deltas(frames: Features) -> Features:
    return np.hstack([frames, compute_deltas(frames, window=_DELTA_WINDOW)])


def _upsample_frames(frames: Features, audio_frame_count: int) -> Features:
    """Interpolate video frames at the centres of the audio frames."""
    video_times = np.arange(len(frames), dtype=float) + 0.5
    audio_times = np.arange(audio_frame_count) + _FIRST_AUDIO_FRAME_CENTRE
    return interpolate_frames(frames, video_times, audio_times * AUDIO_PERIOD_MS / VIDEO_PERIOD_MS)


def format_condition(snr: float) -> str:
    """Return the name of the test condition with noise at `snr` dB, such as "20dB"."""
    return f"{snr:g}dB"


def load_noisy_feature_sets(feature_root: Path) -> dict[str, FeatureSet]:
    """Open the feature directories that have added noise.

    Args:
        feature_root: The parent of the feature directories, whose names do not matter.

    Returns:
        The feature sets by condition name, in descending order of their recorded SNR.
    """
    feature_sets: dict[float, FeatureSet] = {}
    for index_path in sorted(feature_root.glob("*/features.json")):
        feature_set = FeatureSet.load(index_path.parent)
        if (snr := feature_set.snr) is None:
            continue
        if snr in feature_sets:
            directories = f"{feature_sets[snr].origin} and {feature_set.origin}"
            raise HtkavError(f"{directories} both have snr={snr:g} dB; remove one of them")
        feature_sets[snr] = feature_set
    return {format_condition(snr): feature_sets[snr] for snr in sorted(feature_sets, reverse=True)}


class Dataset:
    """The features of the items, and their split by take.

    Attributes:
        items: The corpus.
        train_indices: The items of the training takes.
        test_indices: The items of the test takes.
        held_out_indices: The items of the last training take, on which weights are tuned.
        held_in_indices: The other training items.
        audio: MFCCs with mean subtraction and deltas, by condition: `CLEAN`, and then by descending
            SNR. The noisy conditions have only the test items.
        has_video: Whether there are visual features.
    """

    def __init__(self, items: Sequence[Item], feature_root: Path, takes: TakeSplit) -> None:
        """Read `feature_root/clean`, its noisy siblings and, if it exists, `feature_root/video`."""
        self.items = items
        self.train_indices = self._select_takes(takes.train)
        self.test_indices = self._select_takes(takes.test)
        is_valid = len(takes.train) >= 2 and set(takes.train).isdisjoint(takes.test)
        if not (is_valid and self.train_indices and self.test_indices):
            raise HtkavError(
                "the list needs two or more training takes, and different test takes, but "
                f"train={','.join(takes.train)} and test={','.join(takes.test)} select "
                f"{len(self.train_indices)} and {len(self.test_indices)} items"
            )
        self.held_out_indices = self._select_takes(takes.train[-1:])
        self.held_in_indices = sorted(set(self.train_indices) - set(self.held_out_indices))

        indices = sorted(self.train_indices + self.test_indices)
        self.audio = {CLEAN: self._read_audio(FeatureSet.load(feature_root / CLEAN), indices)}
        for condition, feature_set in load_noisy_feature_sets(feature_root).items():
            self.audio[condition] = self._read_audio(feature_set, self.test_indices)

        self.has_video = (feature_root / "video").is_dir()
        self._pixels: ItemFeatures = {}
        self._centred_pixels: ItemFeatures = {}
        if self.has_video:
            video = FeatureSet.load(feature_root / "video")
            self._pixels = read_item_features(items, indices, video, Modality.VISUAL)
            self._centred_pixels = read_item_features(
                items, indices, video, Modality.VISUAL, subtract_mean=True
            )

    def _select_takes(self, takes: Sequence[str]) -> list[int]:
        return [index for index, item in enumerate(self.items) if item.take in takes]

    def _read_audio(self, feature_set: FeatureSet, indices: Sequence[int]) -> ItemFeatures:
        statics = read_item_features(self.items, indices, feature_set, Modality.AUDIO)
        return {
            index: _append_deltas(frames - frames.mean(axis=0)) for index, frames in statics.items()
        }

    def compute_audio_variance(self, condition: str, indices: Sequence[int]) -> float:
        """Return the variance of the items `indices` in `condition`, averaged over dimensions."""
        frames = np.concatenate([self.audio[condition][index] for index in indices])
        return float(frames.var(axis=0).mean())

    def compute_visual_features(
        self,
        method: ReductionMethod,
        task: ClassificationTask,
        fit_indices: Sequence[int],
        *,
        period_ms: int = AUDIO_PERIOD_MS,
        delta_rate: DeltaRate = DeltaRate.AUDIO,
    ) -> ItemFeatures:
        """Project the mouth images of every item, and append deltas.

        Args:
            method: PCA, MRPCA, WLDA or SLDA.
            task: Supplies the classes of LDA.
            fit_indices: The items that the projection is fitted on.
            period_ms: `VIDEO_PERIOD_MS`, or `AUDIO_PERIOD_MS` to upsample to the audio frames.
            delta_rate: Whether deltas are computed after upsampling (audio) or before it (video).

        Returns:
            Matrices of shape (frame_count, 2 * dimension), where the dimension is at most 20.
        """
        is_centred = method in (ReductionMethod.MRPCA, ReductionMethod.WLDA)
        is_supervised = method in (ReductionMethod.WLDA, ReductionMethod.SLDA)
        pixels = self._centred_pixels if is_centred else self._pixels
        projection = fit_projection(
            [pixels[index] for index in fit_indices],
            task.labels[fit_indices].tolist() if is_supervised else None,
            dimension=_PROJECTION_DIMENSION,
        )
        features = {}
        for index, images in pixels.items():
            frames = projection.apply(images)
            if delta_rate is DeltaRate.VIDEO:
                frames = _append_deltas(frames)
            if period_ms == AUDIO_PERIOD_MS:
                frames = _upsample_frames(frames, len(self.audio[CLEAN][index]))
            if delta_rate is DeltaRate.AUDIO:
                frames = _append_deltas(frames)
            features[index] = frames
        return features


def compare_features(task: ClassificationTask, dataset: Dataset) -> Section:
    """Train and test a classifier on each kind of features.

    Args:
        task: Word or speaker recognition.
        dataset: The features. Without video, only the MFCCs are tested.

    Returns:
        Table 7.1 for words, or Table 7.2 for speakers, with error rates in per cent.
    """
    train_indices = dataset.train_indices
    rows = []
    for method, period_ms, state_count, mixture_count in _FEATURE_SYSTEMS[task.target]:
        if method is None:
            features = dataset.audio[CLEAN]
        elif dataset.has_video:
            features = dataset.compute_visual_features(
                method, task, train_indices, period_ms=period_ms
            )
        else:
            continue
        topology = ModelTopology(state_count, mixture_count)
        model_sets = task.train_models(features, train_indices, topology)
        error_rates = [
            task.compute_error_rate(task.compute_scores(model_sets, features, indices), indices)
            for indices in (train_indices, dataset.test_indices)
        ]
        name = method.upper() if method else "MFCC"
        dimension = features[train_indices[0]].shape[1]
        rows.append([name, dimension, period_ms, mixture_count, state_count, *error_rates])
    header = ["features", "size", "frame (ms)", "mixtures", "states"]
    header += ["training error %", "test error %"]
    table_number = "7.2" if task.target is Target.SPEAKER else "7.1"
    return create_table(f"Table {table_number}: {task.target} error by feature", header, rows)
