"""Copies of the training data with noise in the audio, or with warped mouth crops."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from htkav.engine.runtime import Runtime
from htkav.errors import HtkavError
from htkav.frontend.config import NoiseConfig
from htkav.frontend.extraction import extract_to_directory
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.pipeline import FeaturePipeline
from htkav.utils.choices import Modality
from htkav.utils.output_directory import OutputDirectory
from htkav.visual.augmentation import Augmentation

# Babble is kept out, so that one built-in noise is always new to a model.
_TRAINING_NOISE = NoiseConfig("white,pink,speech", 7.5, snr_range=12.5)
_WARPS = Augmentation(0.6, mirrors=True)


def describe_missing_recording(feature_set: FeatureSet, modality: Modality) -> str | None:
    """Name what is lacking to compute the features of `modality` again, if anything is."""
    recordings = [u.get_recording(modality) for u in feature_set.corpus if modality in u.features]
    missing = (source for source in recordings if isinstance(source, Path) and not source.exists())
    if path := next(missing, None):
        return str(path)
    return None if feature_set.pipeline.front_end and all(recordings) else "the recordings"


def extract_noisy_copies(
    feature_set: FeatureSet, copy_count: int, directory: OutputDirectory, runtime: Runtime
) -> Sequence[FeatureSet]:
    """Return the audio features in noise. External features bring their own noisy copies."""
    if not copy_count:
        return []
    if missing := describe_missing_recording(feature_set, Modality.AUDIO):
        raise HtkavError(f"training in noise needs {missing}; or give --noisy-copies 0")
    front_end = feature_set.pipeline.require_front_end().select([Modality.AUDIO])
    if source := front_end.external.get(Modality.AUDIO):
        if len(sources := source.list_noisy_copies()) < copy_count:
            raise HtkavError(
                f"{source.directory}: has {len(sources)} subdirectories noisy-N, but "
                f"--noisy-copies is {copy_count}"
            )
        variants = [
            (replace(front_end, external={Modality.AUDIO: s}), NoiseConfig()) for s in sources
        ]
    else:
        variants = [(front_end, replace(_TRAINING_NOISE, seed=-1 - i)) for i in range(copy_count)]
    return [
        extract_to_directory(
            feature_set.corpus,
            FeaturePipeline(variant),
            directory.path / f"noisy/{copy_number}",
            directory.guard,
            runtime,
            noise=noise,
        )
        for copy_number, (variant, noise) in enumerate(variants[:copy_count], 1)
    ]


def extract_warped_copies(
    feature_set: FeatureSet,
    copy_count: int,
    directory: OutputDirectory,
    runtime: Runtime,
) -> Sequence[FeatureSet]:
    """Return the features of randomly warped crops, at the frame times of `feature_set`."""
    if copy_count and (missing := describe_missing_recording(feature_set, Modality.VISUAL)):
        raise HtkavError(f"training on warped crops needs {missing}; or give --warped-copies 0")
    front_end = feature_set.pipeline.front_end
    network = front_end and front_end.network
    augmentation = network.augmentation if network else _WARPS
    return [
        extract_to_directory(
            feature_set.corpus,
            feature_set.pipeline,
            directory.path / f"warped/{copy_number}",
            directory.guard,
            runtime,
            noise=NoiseConfig(seed=-copy_number, augmentation=augmentation),
        )
        for copy_number in range(1, copy_count + 1)
    ]
