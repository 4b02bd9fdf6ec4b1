"""The MFCCs of python_speech_features, which many lipreading scripts use."""

import numpy as np
lazy from python_speech_features import mfcc

from htkav.acoustic.analysis import AcousticConfig
from htkav.errors import HtkavError
from htkav.formats.parameters import UNITS_PER_SECOND, Features


def compute_psf_mfcc(samples: Features, sample_rate: int, config: AcousticConfig) -> Features:
    """Compute that library's MFCCs, for the same frames as HCopy.

    Args:
        samples: Waveform of shape (sample_count,).
        sample_rate: In Hz.
        config: Supplies the window, shift, pre-emphasis, channel count, NUMCEPS and lifter.

    Returns:
        Log energy and c1 ... cn, of shape (frame_count, NUMCEPS + 1).
    """
    window_seconds = config.windowsize / UNITS_PER_SECOND
    shift_seconds = config.targetrate / UNITS_PER_SECOND
    window_size = round(window_seconds * sample_rate)
    if len(samples) < window_size:
        raise HtkavError(f"its {len(samples)} samples are fewer than one window, {window_size}")
    values = mfcc(
        samples.astype(float),
        sample_rate,
        winlen=window_seconds,
        winstep=shift_seconds,
        numcep=config.numceps + 1,
        nfilt=config.numchans,
        nfft=max(512, 1 << (window_size - 1).bit_length()),
        preemph=config.preemcoef,
        ceplifter=config.ceplifter,
    )
    return values[: (len(samples) - window_size) // round(shift_seconds * sample_rate) + 1].astype(
        np.float32
    )
