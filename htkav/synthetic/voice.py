"""A formant synthesiser, which filters an impulse train and white noise by overlap-add."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from htkav.formats.parameters import Features
from htkav.synthetic.speech import Sentence

SAMPLE_RATE = 16_000
_WINDOW_LENGTH = 320
_HOP_LENGTH = _WINDOW_LENGTH // 2


def synthesise_waveform(
    sentence: Sentence, pitch: float, formant_scale: float, rng: np.random.Generator
) -> Features:
    """Synthesise the audio of a sentence.

    Args:
        sentence: Timing and targets.
        pitch: Mean fundamental frequency, in Hz.
        formant_scale: Factor applied to the formant frequencies.
        rng: Source of the noise.

    Returns:
        Samples at `SAMPLE_RATE`, of shape (sample_count,), on the scale of 16-bit samples.
    """
    frame_count = int(sentence.words[-1][2] * SAMPLE_RATE / _HOP_LENGTH)
    sample_count = (frame_count + 1) * _HOP_LENGTH
    cycles = np.cumsum(pitch * np.linspace(1.1, 0.9, sample_count) / SAMPLE_RATE).astype(int)
    impulses = np.diff(cycles, prepend=0) * np.sqrt(SAMPLE_RATE / pitch)
    noise = rng.standard_normal(sample_count)
    impulse_frames = sliding_window_view(impulses, _WINDOW_LENGTH)[::_HOP_LENGTH]
    noise_frames = sliding_window_view(noise, _WINDOW_LENGTH)[::_HOP_LENGTH]
    targets = sentence.interpolate_targets((np.arange(frame_count) + 1) * _HOP_LENGTH / SAMPLE_RATE)
    excitation = impulse_frames * targets[:, [3]] + noise_frames * targets[:, [4]]
    spectra = np.fft.rfft(excitation * np.hanning(_WINDOW_LENGTH))

    formants = formant_scale * targets[:, :3, None]
    frequencies = np.fft.rfftfreq(_WINDOW_LENGTH, 1 / SAMPLE_RATE)
    resonances = 1 / (1 + ((frequencies - formants) / (50 + 0.04 * formants)) ** 2)
    filtered_frames = np.fft.irfft(spectra * (np.array([1, 0.6, 0.3]) @ resonances))
    samples = np.zeros((frame_count + 1, _HOP_LENGTH))
    samples[:-1] += filtered_frames[:, :_HOP_LENGTH]
    samples[1:] += filtered_frames[:, _HOP_LENGTH:]
    return (12_000 * samples.ravel() + rng.normal(0, 10, sample_count)).astype(np.float32)
