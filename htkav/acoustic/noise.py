"""Adding noise at a given signal-to-noise ratio."""

from collections.abc import Sequence

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.parameters import Features

SPEECH_NOISE_KINDS = ("speech", "babble")  # Generated from speech recordings.
NOISE_KINDS = ("white", "pink", *SPEECH_NOISE_KINDS)
_BABBLE_TALKER_COUNT = 6


def _loop_sources(
    sources: Sequence[Features], sample_count: int, rng: np.random.Generator
) -> Features:
    """Concatenate `sources` in random order, and read cyclically from a random offset."""
    concatenated = np.concatenate(
        [sources[index] for index in rng.permutation(len(sources)).tolist()]
    )
    return concatenated.take(rng.integers(len(concatenated)) + np.arange(sample_count), mode="wrap")


def generate_noise(
    kind: str, sample_count: int, rng: np.random.Generator, sources: Sequence[Features] = ()
) -> Features:
    """Generate noise, at an arbitrary level.

    Args:
        kind: "white", "pink", "babble" (a mixture of `sources`) or "speech" (stationary noise
            with the spectrum of that babble). Any other value loops `sources`.
        sample_count: The length of the result.
        rng: The random number generator.
        sources: Mono waveforms. Required unless `kind` is "white" or "pink".

    Returns:
        Waveform of shape (sample_count,).
    """
    if kind == "white":
        return rng.standard_normal(sample_count, np.float32)
    if kind == "pink":
        amplitudes = np.append(0, np.arange(1, sample_count // 2 + 1) ** -0.5)
        return np.fft.irfft(
            np.fft.rfft(rng.standard_normal(sample_count)) * amplitudes, sample_count
        ).astype("f4")
    if not sources:
        raise HtkavError(f"{kind} noise requires other recordings, but there are none")
    if kind not in SPEECH_NOISE_KINDS:
        return _loop_sources(sources, sample_count, rng)
    talkers = (_loop_sources(sources, sample_count, rng) for _ in range(_BABBLE_TALKER_COUNT))
    babble = np.sum([talker / (talker.std() + 1e-9) for talker in talkers], axis=0)
    if kind == "babble":
        return babble
    phases = np.exp(2j * np.pi * rng.random(sample_count // 2 + 1))
    return np.fft.irfft(abs(np.fft.rfft(babble)) * phases, sample_count).astype(np.float32)


def add_noise(samples: Features, noise: Features, *, snr: float) -> Features:
    """Add `noise`, scaled so that the ratio of the mean powers is `snr` decibels."""
    signal_power, noise_power = (np.mean(np.square(x, dtype=float)) for x in (samples, noise))
    if not noise_power:
        raise HtkavError("the noise is silent, so it cannot be scaled to the SNR")
    return samples + noise * np.float32(np.sqrt(signal_power / noise_power / 10 ** (snr / 10)))
