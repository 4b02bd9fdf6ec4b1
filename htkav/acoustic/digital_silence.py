"""Replacing digital silence, which is absent from training data, by synthetic room tone."""

import numpy as np
from numpy.typing import NDArray

from htkav.acoustic.analysis import AcousticConfig
from htkav.formats.parameters import Features, Parameters

_BLOCK_SECONDS = 0.005
_MIN_SILENT_BLOCKS = 4
_MAX_SILENT_RANGE = 2.0  # Peak to peak, on the scale of 16 bits: zeros, a constant, or dither.
_FRAME_BLOCKS = 5  # The length of the frames from which the room tone's spectrum is estimated.
_QUIET_FRACTION = 0.2  # Of the frames, from which the spectrum is estimated.
# Powers relative to the loudest frame. A tightly trimmed recording has no room tone, and its
# quietest frames are speech, so the level of the synthetic noise is limited.
_MAX_TONE_POWER = 10 ** (-45 / 10)
_MAX_PAUSE_POWER = 10 ** (-30 / 10)
# The cepstral mean depends on the fraction of pauses. Filled frames count towards it only until
# that fraction is reached, so padding has no effect, and a noise gate little.
_MIN_PAUSE_FRACTION = 0.3


def _find_silent_blocks(blocks: Features) -> NDArray[np.bool_]:
    """Return which of `blocks` (N, size) lie in a long enough run of digital silence."""
    is_silent = np.zeros(len(blocks), bool)
    is_flat = abs(blocks[:, 0] - blocks[:, -1]) <= _MAX_SILENT_RANGE  # A fast necessary condition.
    if np.count_nonzero(is_flat) < _MIN_SILENT_BLOCKS:
        return is_silent
    is_flat[is_flat] = np.ptp(blocks[is_flat], axis=1) <= _MAX_SILENT_RANGE
    edges = np.flatnonzero(np.diff(is_flat, prepend=False, append=False)).reshape(-1, 2)
    for start, end in edges[edges[:, 1] - edges[:, 0] >= _MIN_SILENT_BLOCKS]:
        is_silent[start:end] = True
    return is_silent


def _synthesise_room_tone(frames: Features, sample_count: int) -> Features:
    """Return noise with the mean spectrum of the quietest of `frames` (N, size)."""
    powers = frames.var(axis=1)
    quietest = powers.argsort()[: max(round(_QUIET_FRACTION * len(frames)), 1)]
    max_power = powers.max() * _MAX_TONE_POWER
    gain = min(max_power / max(powers[quietest].mean(), 1e-6), 1) ** 0.5
    frames = frames[quietest]
    window = np.hanning(frames.shape[1])
    spectra = np.fft.rfft((frames - frames.mean()) * window)
    amplitudes = gain * np.sqrt(np.mean(abs(spectra) ** 2, axis=0) / (window @ window))
    response = np.fft.fftshift(np.fft.irfft(amplitudes, len(window))) * window
    noise = np.random.default_rng(0).standard_normal(sample_count + len(window) - 1)
    return (np.convolve(noise, response, "valid") + frames.mean()).astype(np.float32)


def fill_digital_silence(
    samples: Features, sample_rate: int
) -> tuple[Features, NDArray[np.bool_] | None]:
    """Replace runs of constant samples by noise like the quietest part of the rest.

    Args:
        samples: Waveform of shape (sample_count,), on the scale of 16-bit integers.
        sample_rate: In Hz.

    Returns:
        A waveform of the same length, and which of its samples are padding, which should not
        count towards its mean (None if it has no digital silence).
    """
    block_size = round(_BLOCK_SECONDS * sample_rate)
    block_count = len(samples) // block_size
    blocks = samples[: block_count * block_size].reshape(block_count, block_size)
    is_silent = _find_silent_blocks(blocks)
    if not is_silent.any():
        return samples, None
    # A block next to a run is partly silent.
    is_silent = np.convolve(is_silent, [1, 1, 1], "same") > 0
    non_silent_blocks = blocks[~is_silent]
    if not (frame_count := len(non_silent_blocks) // _FRAME_BLOCKS):
        return samples, None
    frames = non_silent_blocks[: frame_count * _FRAME_BLOCKS].reshape(frame_count, -1)
    mask = np.pad(is_silent.repeat(block_size), (0, len(samples) - blocks.size), "edge")
    filled = samples.copy()
    filled[mask] += _synthesise_room_tone(frames, int(mask.sum()))
    powers = frames.var(axis=1)
    pause_fraction = np.mean(powers < _MAX_PAUSE_POWER * powers.max())
    missing_count = frames.size * (_MIN_PAUSE_FRACTION - pause_fraction) / (1 - _MIN_PAUSE_FRACTION)
    mask[np.flatnonzero(mask)[: max(round(missing_count), 0)]] = False
    return filled, mask


def recentre_features(
    data: Parameters, is_padding: NDArray[np.bool_], config: AcousticConfig
) -> Parameters:
    """Recompute the mean subtraction of `_Z` over the frames that are not padding.

    Args:
        data: Features of the filled waveform.
        is_padding: Mask of shape (sample_count,), from `fill_digital_silence`.
        config: The settings that `data` was computed with.
    """
    if not data.kind.has_qualifier("Z"):
        return data
    frame_count = len(data.values)
    margin = config.windowsize / config.targetrate / 2
    centres = (np.arange(frame_count) + margin) / (frame_count - 1 + 2 * margin) * len(is_padding)
    is_recorded = ~is_padding[centres.astype(int)]
    if not is_recorded.any():
        return data
    column_count = data.kind.get_block_size(data.values.shape[1])
    if data.kind.has_qualifier("E") or data.kind.has_qualifier("N"):
        column_count -= 1
    values = data.values.copy()
    values[:, :column_count] -= values[is_recorded, :column_count].mean(axis=0)
    return data._replace(values=values)
