"""DCT and wavelet transforms of images of shape (frame_count, height, width)."""

from functools import lru_cache

import numpy as np
lazy import pywt

from htkav.formats.parameters import Features


@lru_cache(maxsize=16)
def _create_dct_basis(size: int) -> Features:
    basis = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)


def compute_dct(
    images: Features, rows: slice = slice(None), columns: slice = slice(None)
) -> Features:
    """Return the orthonormal 2-D DCT-II, or some of its rows and columns."""
    height, width = images.shape[1:]
    row_transforms = images.reshape(-1, width) @ _create_dct_basis(width)[columns].T
    return _create_dct_basis(height)[rows] @ row_transforms.reshape(len(images), height, -1)


def compute_inverse_dct(coefficients: Features) -> Features:
    """Return the images whose `compute_dct` is `coefficients`."""
    return (
        _create_dct_basis(coefficients.shape[1]).T
        @ coefficients
        @ _create_dct_basis(coefficients.shape[2])
    )


@lru_cache(maxsize=16)
def get_zigzag_indices(height: int, width: int, count: int) -> tuple[list[int], list[int]]:
    """Return the row and column indices of the `count` lowest frequencies, by diagonal."""
    order = sorted(np.ndindex(height, width), key=lambda index: (sum(index), index[1]))[:count]
    return [row for row, _ in order], [column for _, column in order]


def compute_zigzag_dct(images: Features, count: int) -> Features:
    """Return the `count` lowest-frequency DCT coefficients: (frame_count, count)."""
    rows, columns = get_zigzag_indices(*images.shape[1:], count)
    return compute_dct(images, slice(max(rows) + 1), slice(max(columns) + 1))[:, rows, columns]


def get_band_slices(shape: tuple[int, ...], band: int, band_count: int) -> tuple[slice, slice]:
    """Return the row and column slices of the 1-based diagonal block `band`."""
    height, width = (max(size // band_count, 1) for size in shape)
    return slice((band - 1) * height, band * height), slice((band - 1) * width, band * width)


def compute_dct_band(images: Features, band: int, band_count: int) -> Features:
    """Return the region R`band` of Ahmad's Figures 4.11 and 4.15."""
    return compute_dct(images, *get_band_slices(images.shape[1:], band, band_count))


def compute_dwt_band(images: Features, band: int, band_count: int) -> Features:
    """Return a diagonal band of Haar wavelets: at each level, the approximation or the diagonal."""
    for level in reversed(range(band_count.bit_length() - 1)):
        subband = "d" if (band - 1) >> level & 1 else "a"
        images = pywt.dwtn(images, "haar", axes=(1, 2))[2 * subband]
    return images


def compute_haar(images: Features) -> Features:
    """Return the four subbands of a one-level Haar transform, stacked vertically."""
    return np.hstack(list(pywt.dwtn(images, "haar", axes=(1, 2)).values()))


def select_highest_energy(coefficients: Features, count: int) -> Features:
    """Return each frame's `count` highest-energy coefficients, descending (Ahmad 4.4.1)."""
    flat = coefficients.reshape(len(coefficients), -1)
    return np.take_along_axis(flat, np.argsort(-abs(flat), axis=1)[:, :count], axis=1)
