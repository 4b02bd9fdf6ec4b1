"""Statistics in the layout of HERest's `.acc` files, which HTK's HERest and ours can both merge."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.models import Array, FloatArray, Hmm
from htkav.formats.names import quote_name
from htkav.hmm.packed import PackedModels
from htkav.hmm.training.accumulate import Statistics
from htkav.hmm.training.update import UpdateConfig
from htkav.utils.files import PathLike, encode_text, read_bytes, write_file

_MODEL_TERMINATOR = struct.pack(">i", 123456)
_FLOAT64_MAGIC = b"htkav double accumulators\n"
_MISMATCH_MESSAGE = "is truncated, or was written for different models"


class _Block(NamedTuple):
    """`size` values of a `Statistics` field for the components `rows`, then their occupancy."""

    field: str
    size: int
    rows: list[int]
    slots: list[int]


def _iterate_layout(
    packed: PackedModels, update: UpdateConfig
) -> Iterator[tuple[Hmm, list[_Block], bool]]:
    """Yield each model, its blocks, and whether it is the first to use its transition matrix."""
    rows_by_vector: dict[Array, list[int]] = defaultdict(list)
    for row, component in enumerate(packed.gaussians):
        rows_by_vector[component.mean].append(row)
        rows_by_vector[component.variance].append(row)
    visited: set[object] = set()
    first_component = packed.first_component.tolist()

    def is_first_visit(part: object) -> bool:
        was_visited = part in visited
        visited.add(part)
        return not was_visited

    for hmm in packed.hmms:
        blocks = []
        for state in filter(is_first_visit, hmm.states):
            for stream, mixture in enumerate(state.streams):
                index = packed.state_index[state] * len(state.streams) + stream
                rows = list(range(first_component[index], first_component[index + 1]))
                slots = [slot for slot, _ in mixture.get_active_components()]
                blocks.append(_Block("occupancy", len(mixture.components), rows, slots))
                for gaussian in mixture.components:
                    for field, is_updated, vector in (
                        ("sums", update.means, gaussian and gaussian.mean),
                        ("squares", update.variances, gaussian and gaussian.variance),
                    ):
                        if is_updated and (vector is None or is_first_visit(vector)):
                            rows = rows_by_vector[vector] if vector else []
                            blocks.append(_Block(field, packed.models.widths[stream], rows, []))
        yield hmm, blocks, is_first_visit(hmm.transitions)


def _encode_header(hmm: Hmm) -> bytes:
    return encode_text(quote_name(hmm.name, quote='"', octal=True) + "\n")


def write_accumulators(
    path: PathLike, packed: PackedModels, statistics: Statistics, update: UpdateConfig
) -> None:
    """Write the statistics that `update` requires, in HTK's float32 layout."""
    chunks = []
    topology = packed.topology
    for hmm, blocks, has_transitions in _iterate_layout(packed, update):
        index = packed.hmm_index[hmm]
        arrays = [np.zeros(0)]
        for field, size, rows, slots in blocks:
            values = np.zeros(size + 1)
            occupancy = statistics.occupancy[rows]
            if field == "occupancy":
                values[slots] = occupancy
            else:
                values[:size] = getattr(statistics, field)[rows, :size].sum(axis=0)
            values[size] = occupancy.sum()
            arrays.append(values)
        if has_transitions:
            matrix_index = topology.matrix_index[index]
            counts = topology.build_count_matrix(matrix_index, statistics.arc_counts)
            arrays += [counts.ravel(), counts.sum(axis=1)]
        chunks += [
            _encode_header(hmm),
            struct.pack(">i", int(statistics.example_counts[index])),
            np.concatenate(arrays).astype(">f4").tobytes(),
            _MODEL_TERMINATOR,
        ]
    chunks.append(struct.pack(">fi", statistics.log_likelihood, statistics.frame_count))
    write_file(path, b"".join(chunks), 7111)


def write_doubles(path: PathLike, statistics: Statistics) -> None:
    """Write `statistics` as float64, so that merging is lossless. HTK cannot read this layout."""
    values = np.concatenate([np.ravel(value) for value in vars(statistics).values()])
    write_file(path, _FLOAT64_MAGIC + values.astype("<f8").tobytes(), 7111)


def _read_doubles(path: PathLike, data: bytes, statistics: Statistics) -> Statistics:
    *arrays, _, _ = vars(statistics).values()
    if len(data) != len(_FLOAT64_MAGIC) + 8 * (sum(array.size for array in arrays) + 2):
        raise HtkavError(f"{path}: {_MISMATCH_MESSAGE}", 7150)
    values = np.frombuffer(data, "<f8", offset=len(_FLOAT64_MAGIC))
    for array in arrays:
        array.flat = values[: array.size]
        values = values[array.size :]
    statistics.log_likelihood = float(values[0])
    statistics.frame_count = int(values[1])
    return statistics


def _store_blocks(statistics: Statistics, blocks: list[tuple[_Block, FloatArray]]) -> None:
    """Store `blocks`, dividing a tied vector's sums among its components by occupancy."""
    for (field, size, rows, slots), values in sorted(blocks, key=lambda pair: pair[0].field):
        if field == "occupancy":
            statistics.occupancy[rows] = values[slots]
            continue
        if rows and not statistics.occupancy[rows].any():  # HTK counts them only for -u w.
            statistics.occupancy[rows] = values[size] / len(rows)
        if total := statistics.occupancy[rows].sum():
            fractions = statistics.occupancy[rows, None] / total
            getattr(statistics, field)[rows, :size] = fractions * values[:size]


def read_accumulators(path: PathLike, packed: PackedModels, update: UpdateConfig) -> Statistics:
    """Read a file in either layout. It must have been written for the same models and `update`."""
    data = read_bytes(path, 7110)
    statistics = Statistics.create_empty(packed)
    if data.startswith(_FLOAT64_MAGIC):
        return _read_doubles(path, data, statistics)
    topology = packed.topology
    block_values = []
    offset = 0
    for hmm, blocks, has_transitions in _iterate_layout(packed, update):
        index = packed.hmm_index[hmm]
        state_count = len(hmm.transitions.values)
        value_count = sum(block.size + 1 for block in blocks)
        if has_transitions:
            value_count += state_count * (state_count + 1)
        header = _encode_header(hmm)
        start = offset + len(header) + 4
        end = start + 4 * value_count
        if not (data.startswith(header, offset) and data.startswith(_MODEL_TERMINATOR, end)):
            raise HtkavError(
                f'{path}: {_MISMATCH_MESSAGE} or -u flags (at the model "{hmm.name}")', 7150
            )
        statistics.example_counts[index] = int.from_bytes(data[start - 4 : start])
        values = np.frombuffer(data, ">f4", value_count, start).astype(float)
        offset = end + len(_MODEL_TERMINATOR)
        for block in blocks:
            block_values.append((block, values[: block.size + 1]))
            values = values[block.size + 1 :]
        if has_transitions:
            arcs, sources, targets = topology.get_arcs(topology.matrix_index[index])
            statistics.arc_counts[arcs] = values[sources * state_count + targets]
    if len(data) != offset + 8:
        raise HtkavError(f"{path}: {_MISMATCH_MESSAGE}", 7150)
    statistics.log_likelihood, statistics.frame_count = struct.unpack_from(">fi", data, offset)
    _store_blocks(statistics, block_values)
    return statistics
