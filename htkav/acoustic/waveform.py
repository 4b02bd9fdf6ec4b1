"""Static features from samples, frame by frame."""

from functools import lru_cache

import numpy as np

from htkav.acoustic import prediction
from htkav.acoustic.analysis import AcousticConfig
from htkav.acoustic.filterbank import create_cepstral_basis, create_mel_filters
from htkav.errors import HtkavError
from htkav.formats.kinds import Kind
from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features

LPC_BASES = ("LPC", "LPREFC", "IREFC", "LPCEPSTRA")
FILTERBANK_BASES = ("MELSPEC", "FBANK", "MFCC", "PLP")

_CHUNK_FRAMES = 160  # Small enough to fit in the CPU cache.


@lru_cache(maxsize=8)
def _create_window(window_size: int, use_hamming: bool) -> Features:
    return (np.hamming if use_hamming else np.ones)(window_size).astype(np.float32)


def _compute_log_energy(frames: Features) -> FloatArray:
    energy = np.einsum("tw,tw->t", frames, frames, dtype=float)
    return np.log(np.where(energy > 0, energy, 1))  # Digital silence has a log energy of 0.


def _compute_filterbank_features(
    padded: Features, period: float, kind: Kind, config: AcousticConfig
) -> Features:
    weights, centres = create_mel_filters(config, int(period), padded.shape[1])
    spectrum = np.abs(np.fft.rfft(padded, norm="forward"))  # Other norms promote to float64.
    channels = (spectrum**2 if config.usepower else spectrum) @ weights
    channels *= padded.shape[1] ** (2 if config.usepower else 1)
    if kind.base == "PLP":
        values = prediction.compute_plp_cepstra(channels, centres, config).astype(np.float32)
    elif kind.base == "MELSPEC":
        return channels
    else:
        values = np.log(np.maximum(channels, 1))
        if kind.base == "FBANK":
            return values
        values = values @ create_cepstral_basis(config, config.numchans)
    return values if kind.has_qualifier("0") else values[:, :-1]


def _compute_lpc_features(frames: Features, kind: Kind, config: AcousticConfig) -> FloatArray:
    lags = prediction.compute_autocorrelation(frames, config.lpcorder)
    filters, reflections, _ = prediction.solve_levinson_durbin(lags)
    if kind.base == "LPCEPSTRA":
        return prediction.convert_filters_to_cepstra(filters, config)
    return filters if kind.base == "LPC" else reflections


def _analyse_frames(
    raw: Features, emphasised: Features, period: float, kind: Kind, config: AcousticConfig
) -> Features:
    window_size = raw.shape[1]
    dc_gain = 1 - config.preemcoef
    if config.zmeansource:
        means = raw.mean(axis=1, keepdims=True)
        raw = raw - means
        emphasised = emphasised - dc_gain * means
    fft_size = 1 << (window_size - 1).bit_length()
    if config.doublefft:
        fft_size *= 2
    padded = np.zeros((len(raw), fft_size), np.float32)
    frames = padded[:, :window_size]
    window = _create_window(window_size, config.usehamming)
    np.multiply(emphasised, window, out=frames)
    frames[:, 0] = raw[:, 0] * (dc_gain * window[0])  # Pre-emphasis restarts in each frame.
    if kind.base in FILTERBANK_BASES:
        values = _compute_filterbank_features(padded, period, kind, config)
    else:
        values = _compute_lpc_features(frames, kind, config).astype(np.float32)
    if kind.has_qualifier("E"):
        energy = _compute_log_energy(raw if config.rawenergy else frames)
        values = np.column_stack([values, energy.astype(np.float32)])
    return values


def compute_static_features(
    samples: Features, period: float, kind: Kind, config: AcousticConfig
) -> Features:
    """Compute the static features of a waveform.

    Args:
        samples: Waveform of shape (sample_count,), on the scale of 16-bit integers.
        period: The sample period, in 100 ns.
        kind: The base kind, and whether to append c0 (`_0`) and log energy (`_E`).
        config: The front-end settings.

    Returns:
        Matrix of shape (frame_count, dimension), with the columns c1 ... cn, c0, E.
    """
    if config.targetrate <= 0:
        raise HtkavError("TARGETRATE must be set to analyse a waveform", 6371)
    if kind.has_qualifier("0") and kind.base not in ("MFCC", "PLP"):
        raise HtkavError(f"{kind.base} has no c0, which _0 requires", 6322)
    window_size = int(config.windowsize / period)
    shift = int(config.targetrate / period)
    if not 1 <= shift <= window_size or window_size < 2:
        message = f"a window of {window_size} samples with a shift of {shift} is invalid"
        raise HtkavError(f"{message}: WINDOWSIZE and TARGETRATE are in units of 100 ns", 6371)
    if len(samples) < window_size:
        raise HtkavError(
            f"its {len(samples)} samples are fewer than one window, {window_size}", 6352
        )
    if dither_level := config.adddither:  # As in HTK, a positive level uses a fixed seed.
        noise = np.random.default_rng(1 if dither_level > 0 else None).uniform(-1, 1, len(samples))
        samples = samples + (dither_level * noise).astype(np.float32)
    chunks = []
    for start in range(0, len(samples) - window_size + 1, _CHUNK_FRAMES * shift):
        raw = np.ascontiguousarray(samples[start:][: (_CHUNK_FRAMES - 1) * shift + window_size])
        emphasised = raw.copy()
        emphasised[1:] -= np.float32(config.preemcoef) * raw[:-1]
        shape = ((len(raw) - window_size) // shift + 1, window_size)
        strides = (shift * raw.itemsize, raw.itemsize)
        raw_frames, emphasised_frames = (
            np.ndarray(shape, raw.dtype, x, strides=strides) for x in (raw, emphasised)
        )
        chunks.append(_analyse_frames(raw_frames, emphasised_frames, period, kind, config))
    values = np.concatenate(chunks)
    if kind.has_qualifier("E") and config.enormalise:
        energy_drop = values[:, -1].max() - values[:, -1]
        values[:, -1] = 1 - config.escale * np.minimum(
            energy_drop, config.silfloor * np.log(10) / 10
        )
    return values
