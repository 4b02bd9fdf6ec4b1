"""Telling speech from noise, hum, tones and still images.

A likelihood ratio between two models of speech is arbitrary on anything else, so such input must
not reach the threshold. The limits lie just beyond the extremes of 2,520 spoken digits.
"""

from collections.abc import Sequence

import numpy as np

from htkav.acoustic.analysis import AcousticConfig
from htkav.acoustic.filterbank import create_cepstral_basis
from htkav.formats.kinds import Kind
from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.hmm.decoding.sentences import WordModels

_LAG_FRAMES = 3  # Frames this far apart share no samples, so noise is uncorrelated between them.
_MIN_FRAME_COUNT = 8
_JITTER_FLOOR = 0.05  # Of the models' variance.
_MIN_MODULATION = 1.4
# Where the level varies by more than this many nepers, that alone modulates the spectrum.
_MIN_LEVEL_RANGE = 2.5
_MIN_RESIDUAL_MODULATION = 1.3
_MIN_LEVEL_FRAME_COUNT = 25  # A shorter word is one transition, which its level explains.
# A tone fills fewer than this many mel channels; the next one is so many nepers below the peak.
_TONE_CHANNEL_COUNT = 4
_MAX_CHANNEL_DROP = 1.9
_MIN_VISUAL_VARIANCE = 0.1  # Of the speaker models' variance.


def compute_mean_variance(models: Sequence[WordModels]) -> FloatArray:
    """Return the mean variance of the Gaussians of some model sets, of shape (dimension,)."""
    states = (state for model in models for hmm in model.hmms.values() for state in hmm.states)
    return np.mean(
        [g.variance.values for s in states for _, g in s.streams[0].get_active_components()], axis=0
    )


def _compute_modulation(values: FloatArray) -> float:
    """Return the amplitude of the strongest slow variation of zero-mean `values` (T, D)."""
    covariance = values[_LAG_FRAMES:].T @ values[:-_LAG_FRAMES] / len(values)
    return float(np.sqrt(max(np.linalg.eigvalsh(covariance + covariance.T)[-1] / 2, 0)))


def _describe_spectra(cepstra: FloatArray, scaled: FloatArray, analysis: AcousticConfig) -> str:
    """Detect tones, and noise whose level alone changes, in `cepstra` (T, D) that end with c0."""
    spectra = cepstra @ np.linalg.pinv(create_cepstral_basis(analysis, analysis.numchans))
    levels = spectra.mean(axis=1)
    ranked = np.sort(spectra[levels >= np.percentile(levels, 75)], axis=1)[:, ::-1]
    if np.median(ranked[:, 0] - ranked[:, _TONE_CHANNEL_COUNT]) > _MAX_CHANNEL_DROP:
        return "its audio is a tone, not speech"
    level_range = np.ptp(np.percentile(levels, [5, 95]))
    if level_range > _MIN_LEVEL_RANGE and len(levels) >= _MIN_LEVEL_FRAME_COUNT:
        levels -= levels.mean()
        residual = scaled - np.outer(levels, levels @ scaled) / (levels @ levels)
        if _compute_modulation(residual) < _MIN_RESIDUAL_MODULATION:
            return "its audio changes only in level, so it is not speech"
    return ""


def describe_non_speech_audio(
    frames: Features, kind: Kind, analysis: AcousticConfig | None, model_variance: FloatArray
) -> str:
    """Return why audio features are not speech, or "" if they may be.

    Args:
        frames: Features of shape (frame_count, dimension).
        kind: Their parameter kind.
        analysis: The settings that they were computed with, if those are known.
        model_variance: The variance of speech within a Gaussian, of shape (dimension,).
    """
    if len(frames) < _MIN_FRAME_COUNT:
        return f"its {len(frames)} frames are too few to hold speech"
    column_count = max(kind.get_block_size(frames.shape[1]) - kind.energy_count, 1)
    statics = frames[:, :column_count].astype(float)
    jitter = np.mean(np.diff(statics, 2, axis=0) ** 2, axis=0) / 6  # The variance of white noise.
    jitter = np.maximum(jitter, _JITTER_FLOOR * model_variance[:column_count])
    scaled = (statics - statics.mean(axis=0)) / np.sqrt(jitter)
    if _compute_modulation(scaled) < _MIN_MODULATION:
        return "its audio has a steady spectrum, so it is not speech"
    has_spectra = (
        kind.base == "MFCC" and kind.has_qualifier("0") and not kind.qualifiers & {"Z", "N"}
    )
    # The limits hold for about 26 channels and 12 cepstra.
    if analysis and has_spectra and analysis.numchans >= 2 * column_count >= 20:
        return _describe_spectra(frames[:, : column_count + 1].astype(float), scaled, analysis)
    return ""


def describe_non_speech_video(frames: Features, model_variance: FloatArray) -> str:
    """Return why visual features (frame_count, dimension) are not speech, or "" if they may be."""
    is_still = (frames.var(axis=0) < _MIN_VISUAL_VARIANCE * model_variance).all()
    return "the mouth does not move in its video" if is_still else ""
