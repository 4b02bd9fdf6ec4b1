"""Linear prediction (LPC and PLP). Filters are the a_i of 1 + Σ a_i z^-i."""

import numpy as np

from htkav.acoustic.analysis import AcousticConfig
from htkav.acoustic.filterbank import compute_lifter
from htkav.errors import HtkavError
from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features


def compute_autocorrelation(frames: Features, order: int) -> FloatArray:
    """Return lags 0 to `order` of each frame: (T, W) -> (T, order + 1)."""
    x = frames.astype(float)
    width = frames.shape[1]
    lags = [np.einsum("tw,tw->t", x[:, k:], x[:, : max(width - k, 0)]) for k in range(order + 1)]
    return np.stack(lags, axis=1)


def _extend_filters(filters: FloatArray, reflection: FloatArray) -> FloatArray:
    return np.column_stack([filters - reflection[:, None] * filters[:, ::-1], -reflection])


def solve_levinson_durbin(lags: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Solve for the predictor of each frame by the Levinson-Durbin recursion.

    Args:
        lags: Autocorrelations of shape (frame_count, order + 1).

    Returns:
        The filters and the reflection coefficients, both of shape (frame_count, order), and the
        prediction error of shape (frame_count,). All are 0 for a silent frame.
    """
    error = lags[:, 0].copy()
    filters = np.zeros((len(lags), 0))
    reflections = []
    for order in range(1, lags.shape[1]):
        gain = lags[:, order] + np.einsum("tk,tk->t", filters, lags[:, order - 1 : 0 : -1])
        reflections.append(np.divide(gain, error, out=np.zeros_like(gain), where=error > 0))
        filters = _extend_filters(filters, reflections[-1])
        error *= 1 - reflections[-1] ** 2
    return filters, np.column_stack(reflections), error


def convert_reflections_to_filters(reflections: FloatArray) -> FloatArray:
    """Convert reflection coefficients (frame_count, order) to filters of that shape."""
    filters = np.zeros((len(reflections), 0))
    for column in reflections.T:
        filters = _extend_filters(filters, column)
    return filters


def convert_filters_to_reflections(filters: FloatArray) -> FloatArray:
    """Convert filters (frame_count, order) to reflection coefficients of that shape."""
    reflections = []
    while filters.shape[1]:
        k = -filters[:, -1:]
        lower_order = filters[:, :-1]
        filters = (lower_order + k * lower_order[:, ::-1]) / (1 - k**2)
        reflections.append(k)
    return np.hstack(reflections[::-1])


def convert_filters_to_cepstra(filters: FloatArray, config: AcousticConfig) -> FloatArray:
    """Convert filters (frame_count, order) to liftered cepstra (frame_count, NUMCEPS)."""
    if config.numceps > filters.shape[1]:
        raise HtkavError(f"NUMCEPS exceeds the prediction order, {filters.shape[1]}", 6371)
    cepstra = np.zeros((len(filters), config.numceps))
    for n in range(1, config.numceps + 1):
        weighted_cepstra = (cepstra[:, : n - 1] * np.arange(1, n))[:, ::-1]
        cepstra[:, n - 1] = (
            -filters[:, n - 1] - (filters[:, : n - 1] * weighted_cepstra).sum(axis=1) / n
        )
    return cepstra * compute_lifter(config)


def compute_plp_cepstra(
    channels: Features, centres: FloatArray, config: AcousticConfig
) -> FloatArray:
    """Compute PLP cepstra.

    Args:
        channels: Mel filter outputs of shape (frame_count, channel_count).
        centres: The centre frequency of each channel, in Hz.
        config: The front-end settings.

    Returns:
        c1 ... cn, c0, of shape (frame_count, NUMCEPS + 1).
    """
    squared_hertz = centres**2
    loudness = (
        (squared_hertz / (squared_hertz + 1.6e5)) ** 2
        * (squared_hertz + 1.44e6)
        / (squared_hertz + 9.61e6)
    )
    spectrum = (np.maximum(channels, 1) * loudness) ** config.compressfact
    lags = np.fft.irfft(np.pad(spectrum, ((0, 0), (1, 1)), mode="edge"))
    filters, _, error = solve_levinson_durbin(lags[:, : config.lpcorder + 1])
    return config.cepscale * np.column_stack(
        [convert_filters_to_cepstra(filters, config), np.log(error)]
    )
