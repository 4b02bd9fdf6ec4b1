"""Simulated mismatches for fitting stream weights: feature distortions and a fluctuating noise."""

import numpy as np

from htkav.formats.parameters import Features

_MIN_DEVIATION = 1e-9
_LINEAR_STRENGTHS = (0.3, 3.0)  # The range of the distortion's deviation, relative to the signal's.
_GAIN_DEVIATION = 0.3  # Of its natural logarithm.
_BAND_EDGES = np.geomspace(100, 8000, 17)  # In Hz.
_SPECTRUM_CORNER = 500  # In Hz. Above it the noise falls by 6 dB per octave.
_ENVELOPE_RATE = 25  # Independent levels per second.
_BAND_DEVIATION = 0.75  # Over time, of a band's log amplitude relative to the whole.


def distort_linearly(frames: Features, rng: np.random.Generator) -> Features:
    """Apply a random linear map about the mean of `frames`, as another speaker or device would."""
    dimension = frames.shape[1]
    mean = frames.mean(axis=0)
    deviation = frames.std(axis=0) + _MIN_DEVIATION
    strength = np.exp(rng.uniform(*np.log(_LINEAR_STRENGTHS)))
    mixing = strength * rng.standard_normal((dimension, dimension)) / np.sqrt(dimension)
    return (frames + (frames - mean) / deviation @ mixing * deviation).astype(np.float32)


def match_moments(frames: Features, reference: Features) -> Features:
    """Give each column of `frames` the mean and the deviation that it has in `reference`."""
    scale = reference.std(axis=0) / (frames.std(axis=0) + _MIN_DEVIATION)
    return reference.mean(axis=0) + scale * (frames - frames.mean(axis=0))


def mask_with_noise(frames: Features, rng: np.random.Generator) -> Features:
    """Replace much or all of each column's variance by noise, and apply a random gain.

    The noise is white or, by equal chance, has the spectrum of the column and random phases.
    """
    mean = frames.mean(axis=0)
    noise = rng.standard_normal(frames.shape)
    if rng.random() < 0.5:
        spectrum = abs(np.fft.rfft(frames - mean, axis=0)) * np.fft.rfft(noise, axis=0)
        noise = np.fft.irfft(spectrum, len(frames), axis=0)
    matched = match_moments(noise.astype(np.float32), frames) - mean
    signal_gain = max(rng.uniform(-0.3, 0.7), 0)
    masked = signal_gain * (frames - mean) + np.sqrt(1 - signal_gain**2) * matched
    return (mean + np.exp(rng.normal(0, _GAIN_DEVIATION)) * masked).astype(np.float32)


def blend_utterances(frames: Features, other: Features, rng: np.random.Generator) -> Features:
    """Replace a random fraction of `frames` by `other`, which is stretched to the same length."""
    fraction = min(rng.uniform(0.3, 1.2), 1)
    stretched = other[np.arange(len(frames)) * len(other) // len(frames)]
    return ((1 - fraction) * frames + fraction * stretched).astype(np.float32)


def generate_fluctuating_noise(
    sample_count: int, sample_rate: int, level_deviation: float, rng: np.random.Generator
) -> Features:
    """Return Gaussian noise whose level and spectrum vary at random, with a peak of 1.

    Args:
        sample_count: The length of the result.
        sample_rate: In Hz.
        level_deviation: The standard deviation over time of the log amplitude.
        rng: The random number generator.
    """
    frequencies = np.fft.rfftfreq(sample_count, 1 / sample_rate)
    spectrum = np.fft.rfft(rng.standard_normal(sample_count))
    spectrum /= np.hypot(1, frequencies / _SPECTRUM_CORNER)
    _, band_indices = np.unique(np.searchsorted(_BAND_EDGES, frequencies), return_inverse=True)
    band_powers = np.bincount(band_indices, abs(spectrum) ** 2)
    positions = np.arange(sample_count) * _ENVELOPE_RATE / sample_rate
    levels = np.exp(rng.normal(0, _BAND_DEVIATION, (int(positions[-1]) + 2, len(band_powers))))
    levels /= np.sqrt(levels**2 @ band_powers)[:, None]
    levels *= np.exp(rng.normal(0, level_deviation, (len(levels), 1)))
    noise = np.zeros(sample_count)
    for band_index, band_levels in enumerate(levels.T):
        band = np.fft.irfft(np.where(band_indices == band_index, spectrum, 0), sample_count)
        noise += band * np.interp(positions, np.arange(len(levels)), band_levels)
    return (noise / abs(noise).max()).astype(np.float32)
