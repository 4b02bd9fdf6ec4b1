"""NumPy files of one array, or of named arrays. Nothing is pickled."""

import contextlib
import io
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.utils.files import PathLike, open_atomic, read_bytes


def write_arrays(path: PathLike, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file."""
    with open_atomic(path) as file:
        np.savez(file, **arrays)


@contextlib.contextmanager
def open_arrays(path: PathLike, description: str) -> Iterator[Mapping[str, Any]]:
    """Open an .npz file, converting parse errors in the `with` block to `HtkavError`.

    Args:
        path: The file to open.
        description: The expected content, for the error message, such as "a projection".
    """
    try:
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except OSError as error:
        raise HtkavError(f"{path}: cannot be read: {error.strerror}") from None
    except ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile:
        raise HtkavError(f"{path}: is damaged, or does not hold {description}") from None


def read_matrix(path: PathLike) -> NDArray[np.float32]:
    """Read a .npy file of shape (row_count, column_count), perhaps with a batch axis of size 1."""
    try:
        values = np.lib.format.read_array(io.BytesIO(read_bytes(path)), allow_pickle=False)
    except ValueError, EOFError:
        raise HtkavError(f"{path}: is damaged, or is not a .npy file of numbers") from None
    matrix = values[0] if values.ndim == 3 and len(values) == 1 else values
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu":
        description = f"has type {values.dtype} and shape {values.shape}"
        raise HtkavError(f"{path}: {description}, not numbers of shape (frame_count, dimension)")
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(matrix, np.float32)
