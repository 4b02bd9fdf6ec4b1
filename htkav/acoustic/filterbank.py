"""Mel filters, and the cepstra of their outputs."""

from functools import lru_cache

import numpy as np

from htkav.acoustic.analysis import AcousticConfig
from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.formats.parameters import UNITS_PER_SECOND, Features


def _convert_hertz_to_mel(hertz: FloatArray) -> FloatArray:
    return 1127 * np.log1p(hertz / 700)


def _convert_mel_to_hertz(mel: FloatArray) -> FloatArray:
    return 700 * np.expm1(mel / 1127)


@lru_cache(maxsize=8)
def create_mel_filters(
    config: AcousticConfig, period: int, fft_size: int
) -> tuple[Features, FloatArray]:
    """Create the mel filterbank.

    Args:
        config: The front-end settings.
        period: The sample period in 100 ns, truncated to an integer as in HTK.
        fft_size: The FFT length.

    Returns:
        Weights of shape (fft_size // 2 + 1, channel_count), and the centre frequencies in Hz.
    """
    bin_hertz = UNITS_PER_SECOND / (period * fft_size)
    low_hertz = max(config.lofreq, 0.0)
    high_hertz = config.hifreq if config.hifreq >= 0 else bin_hertz * fft_size / 2
    if low_hertz >= high_hertz:
        raise HtkavError(f"LOFREQ ({low_hertz:g}) must be less than HIFREQ ({high_hertz:g})", 6371)
    first_bin = int(low_hertz / bin_hertz + 1.5)
    last_bin = min(fft_size // 2 - 1, int(high_hertz / bin_hertz - 0.5))
    low_mel, high_mel = _convert_hertz_to_mel(np.array([low_hertz, high_hertz]))
    points: FloatArray = np.linspace(low_mel, high_mel, config.numchans + 2)
    if config.warpfreq != 1:
        scale = 1 / config.warpfreq
        if not 0 < config.warplcutoff <= config.warpucutoff:
            raise HtkavError("WARPFREQ needs 0 < WARPLCUTOFF <= WARPUCUTOFF", 6371)
        cutoffs = 2 * np.array([config.warplcutoff, config.warpucutoff]) / (1 + scale)
        points = _convert_hertz_to_mel(
            np.interp(
                _convert_mel_to_hertz(points),
                [low_hertz, *cutoffs, high_hertz],
                [low_hertz, *scale * cutoffs, high_hertz],
            )
        )
    bins = _convert_hertz_to_mel(np.arange(fft_size // 2 + 1, dtype=float) * bin_hertz)[:, None]
    rising = (bins - points[:-2]) / (points[1:-1] - points[:-2])
    falling = (points[2:] - bins) / (points[2:] - points[1:-1])
    weights = np.minimum(rising, falling).clip(0).astype(np.float32)
    weights[:first_bin] = weights[last_bin + 1 :] = 0
    return weights, _convert_mel_to_hertz(points[1:-1])


def compute_lifter(config: AcousticConfig) -> FloatArray:
    """Return the lifter weights of c1 to cn."""
    length = config.ceplifter
    orders = np.arange(1, config.numceps + 1)
    factors = 1 + length / 2 * np.sin(np.pi * orders / length) if length > 0 else orders**0
    return np.asarray(factors, float)


@lru_cache(maxsize=8)
def create_cepstral_basis(config: AcousticConfig, channel_count: int) -> Features:
    """Return the (channel_count, n + 1) matrix from log filter outputs to c1 ... cn, c0."""
    orders = np.array([*range(1, config.numceps + 1), 0])
    basis = np.cos(np.pi * np.outer(np.arange(channel_count) + 0.5, orders) / channel_count)
    factors = np.sqrt(2 / channel_count) * config.cepscale * np.append(compute_lifter(config), 1)
    return (basis * factors).astype(np.float32)
