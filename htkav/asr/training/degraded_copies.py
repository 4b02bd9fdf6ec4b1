"""Degraded copies of each stream of the held-out utterances."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from htkav.asr.training.first_pass import TrainingRun
from htkav.engine.runtime import Runtime
from htkav.errors import FatalError, HtkavError
from htkav.formats.parameters import Features
from htkav.frontend.config import NoiseConfig
from htkav.frontend.extraction import extract_to_directory
from htkav.frontend.front_end import FrontEnd
from htkav.frontend.pipeline import FeaturePipeline, StreamFrames
from htkav.fusion.distortions import (
    blend_utterances,
    distort_linearly,
    generate_fluctuating_noise,
    mask_with_noise,
    match_moments,
)
from htkav.media.audio import write_wav
from htkav.utils.choices import Modality, VideoDegradation
from htkav.utils.output_guard import OutputGuard

_logger = logging.getLogger(__name__)

# The versions of each stream of an utterance. The first is the clean one.
StreamCopies = dict[Modality, list[Features]]

# Babble is kept out, so that one built-in noise is always new to a model.
_STATIONARY_NOISE = NoiseConfig("white,pink,speech", 2.5, snr_range=17.5)
_STATIONARY_COPY_COUNT = 2
_LEVEL_DEVIATIONS = 0.4, 0.7, 1.0  # Of each fluctuating noise.
_AUDIO_BLEND_PROBABILITY = 0.3
_MASKED_COPY_COUNT = 4
_FIRST_SEED = -1000  # Apart from the seeds of training noise, and from those that users give.
_NOISE_SECONDS = 4
_NOISE_PEAK = 30_000
_VIDEO_FAULTS = VideoDegradation.DARK, VideoDegradation.FROZEN, VideoDegradation.COVERED


def _list_degradations(
    front_end: FrontEnd, indices: Sequence[int], scratch: Path, rng: np.random.Generator
) -> Iterator[tuple[Modality, NoiseConfig, Sequence[int]]]:
    """Yield a stream, a degradation of its recordings, and the utterances that get it."""
    if front_end.uses_waveform:
        for _ in range(_STATIONARY_COPY_COUNT):
            yield Modality.AUDIO, _STATIONARY_NOISE, indices
        rate = front_end.rate
        for deviation in _LEVEL_DEVIATIONS:
            noise = generate_fluctuating_noise(_NOISE_SECONDS * rate, rate, deviation, rng)
            write_wav(path := scratch / f"{deviation}.wav", _NOISE_PEAK * noise, rate)
            yield Modality.AUDIO, replace(_STATIONARY_NOISE, kind=path), indices
    if front_end.uses_only_crops:
        yield Modality.VISUAL, NoiseConfig(video=VideoDegradation.WARPED), indices
        for offset, fault in enumerate(_VIDEO_FAULTS[: len(indices)]):
            yield Modality.VISUAL, NoiseConfig(video=fault), indices[offset :: len(_VIDEO_FAULTS)]


def _extract_copies(
    run: TrainingRun,
    pipeline: FeaturePipeline,
    copies: Mapping[int, StreamCopies],
    rng: np.random.Generator,
) -> None:
    """Append the features of degraded recordings to `copies`, where the recordings can be read."""
    runtime = Runtime(run.workspace.engine, run.templates)
    corpus = run.feature_set.corpus
    with runtime.open_scratch() as scratch:
        degradations = _list_degradations(pipeline.require_front_end(), list(copies), scratch, rng)
        cache_roots: list[Path] = []
        for number, (modality, noise, indices) in enumerate(degradations):
            # The visual stream takes its frame times from the audio.
            target = pipeline.select([modality]) if modality is Modality.AUDIO else pipeline
            try:
                extracted = extract_to_directory(
                    corpus.replace_utterances(corpus[index] for index in indices),
                    FeaturePipeline(target.front_end),
                    scratch / str(number),
                    OutputGuard(overwrite=True),
                    runtime,
                    noise=replace(noise, seed=_FIRST_SEED - number),
                    cache_roots=cache_roots,
                )
            except FatalError:
                raise
            except HtkavError as error:
                _logger.debug("No degraded %s copy is extracted: %s", modality, error)
                continue
            cache_roots.append(scratch / str(number))
            for position, frames in extracted.iterate_streams(target, _log_unreadable):
                versions = copies[indices[position]][modality]
                if frames[modality].shape != versions[0].shape:  # The recording has changed.
                    continue
                versions.append(frames[modality])
                if noise.video is VideoDegradation.WARPED:  # A front end may normalise a new face.
                    versions.append(match_moments(frames[modality], versions[0]))


def _log_unreadable(utterance_id: str, reason: str) -> None:
    _logger.debug("%s: a degraded copy is skipped: %s", utterance_id, reason)


def _distort_features(copies: StreamCopies, other: StreamFrames, rng: np.random.Generator) -> None:
    """Append distortions of the clean features to `copies`. `other` is another utterance."""
    for versions in copies.values():
        if len(versions) == 1:  # No recording of this stream was degraded.
            versions += [mask_with_noise(versions[0], rng) for _ in range(_MASKED_COPY_COUNT)]
    audio = copies[Modality.AUDIO][0]
    copies[Modality.AUDIO].append(distort_linearly(audio, rng))
    if rng.random() < _AUDIO_BLEND_PROBABILITY:
        copies[Modality.AUDIO].append(blend_utterances(audio, other[Modality.AUDIO], rng))
    video = copies[Modality.VISUAL][0]
    blended = blend_utterances(video, other[Modality.VISUAL], rng)
    copies[Modality.VISUAL] += [
        distort_linearly(video, rng),
        match_moments(distort_linearly(blended, rng), video),
    ]


def create_degraded_copies(
    run: TrainingRun, pipeline: FeaturePipeline, utterances: Mapping[int, StreamFrames]
) -> dict[int, StreamCopies]:
    """Return the clean and the degraded versions of `utterances`, by their indices.

    Features are always distorted. Recordings are degraded too, where the features come from them.
    External audio features have only the noisy copies that they were given with.
    """
    rng = np.random.default_rng(0)
    indices = list(utterances)
    copies = {
        index: {modality: [values] for modality, values in frames.items()}
        for index, frames in utterances.items()
    }
    if pipeline.front_end:
        _extract_copies(run, pipeline, copies, rng)
    if pipeline.front_end and not pipeline.front_end.uses_waveform:
        audio_pipeline = pipeline.select([Modality.AUDIO])
        for source in run.copies.get(Modality.AUDIO, ()):
            for index, frames in source.iterate_streams(audio_pipeline, _log_unreadable, indices):
                copies[index][Modality.AUDIO].append(frames[Modality.AUDIO])
    for index, other_index in zip(indices, np.roll(indices, len(indices) // 2), strict=True):
        _distort_features(copies[index], utterances[other_index], rng)
    return copies
