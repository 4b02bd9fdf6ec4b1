"""Cepstral mean and variance files, which HCompV -c writes and CMEANDIR and VARSCALE name."""

import re

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.kinds import Kind
from htkav.formats.models import FloatArray
from htkav.utils.files import PathLike, read_lines, write_lines


def write_normaliser(
    path: PathLike, kind: Kind, frame_count: int | None, vectors: dict[str, FloatArray]
) -> None:
    """Write `vectors`, keyed by MEAN or VARIANCE, and `frame_count` unless it is None."""
    lines = [f"<CEPSNORM> <{kind}>"]
    if frame_count is not None:
        lines.append(f"<NFRAMES> {frame_count}")
    for keyword, values in vectors.items():
        lines += [f"<{keyword}> {len(values)}", "".join(f" {value:e}" for value in values)]
    write_lines(path, lines, 2011)


def read_normaliser(path: PathLike, keyword: str, size: int) -> FloatArray:
    """Return the first `size` values after a keyword: MEAN, VARIANCE or VARSCALE."""
    match = re.search(rf"<{keyword}>\s*\d+\s([^<]*)", " ".join(read_lines(path, 6310)), re.I)
    try:
        values = np.array(match[1].split() if match else [], float)
    except ValueError:
        values = np.zeros(0)
    lower_bound = -np.inf if keyword == "MEAN" else 0
    if len(values) < size or not (np.isfinite(values) & (values > lower_bound)).all():
        requirement = "finite" if keyword == "MEAN" else "finite, positive"
        raise HtkavError(f"{path}: needs <{keyword}> with {size} {requirement} values", 6376)
    return values[:size]
