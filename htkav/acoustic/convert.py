"""Converting between parameter kinds: analysis, energies, mean removal and deltas."""

from collections.abc import Callable

import numpy as np

from htkav.acoustic import prediction
from htkav.acoustic.analysis import AcousticConfig
from htkav.acoustic.filterbank import create_cepstral_basis
from htkav.acoustic.waveform import FILTERBANK_BASES, LPC_BASES, compute_static_features
from htkav.errors import HtkavError
from htkav.formats.kinds import Kind
from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features, Parameters
from htkav.subspace.neighbours import compute_deltas


def _convert_base_kind(
    values: Features, source: str, target: str, config: AcousticConfig
) -> Features:
    if source == "MELSPEC" and target in ("FBANK", "MFCC"):
        values = np.log(np.maximum(values, 1))
        source = "FBANK"
    if source == target or {source, target} == {"LPREFC", "IREFC"}:
        return values
    if (source, target) == ("FBANK", "MFCC"):
        return values @ create_cepstral_basis(config, values.shape[1])[:, :-1]
    if source in LPC_BASES and source != "LPCEPSTRA" and target in LPC_BASES:
        filters = values.astype(float)
        if source != "LPC":
            filters = prediction.convert_reflections_to_filters(filters)
        if target == "LPCEPSTRA":
            filters = prediction.convert_filters_to_cepstra(filters, config)
        elif target != "LPC":
            filters = prediction.convert_filters_to_reflections(filters)
        return filters.astype(np.float32)
    raise HtkavError(f"{source} cannot be converted to {target}", 6322)


def _compute_blocks(data: Parameters, target: Kind, config: AcousticConfig) -> list[Features]:
    """Return the statics of `target`, and the delta blocks that `data` already has."""
    source = data.kind
    if source.base == "WAVEFORM" and target.base in (*LPC_BASES, *FILTERBANK_BASES):
        return [compute_static_features(data.values[:, 0], data.period, target, config)]
    missing_qualifiers = [
        q for q in "E0" if target.has_qualifier(q) and not source.has_qualifier(q)
    ]
    if (
        missing_qualifiers
        or source.has_qualifier("N")
        or (source.has_qualifier("Z") and not target.has_qualifier("Z"))
    ):
        raise HtkavError(f"{source} cannot be converted to {target}", 6322)
    if data.values.shape[1] % source.block_count:
        raise HtkavError(f"{data.values.shape[1]} values per frame is invalid for {source}", 6322)
    blocks = np.hsplit(data.values, source.block_count)[: target.block_count]
    coefficient_count = blocks[0].shape[1] - source.energy_count
    source_energies = [q for q in "0E" if source.has_qualifier(q)]
    energy_columns = [
        coefficient_count + index
        for index, q in enumerate(source_energies)
        if target.has_qualifier(q)
    ]
    if source.base != target.base:
        statics = _convert_base_kind(
            blocks[0][:, :coefficient_count], source.base, target.base, config
        )
        return [np.hstack([statics, blocks[0][:, energy_columns]])]
    if len(energy_columns) < len(source_energies):
        return [block[:, [*range(coefficient_count), *energy_columns]] for block in blocks]
    return blocks


def convert_parameters(
    data: Parameters,
    target: Kind,
    config: AcousticConfig,
    speaker_mean: Callable[[int], FloatArray] | None = None,
) -> Parameters:
    """Convert a waveform, or parameters of another kind, to the `target` kind.

    Args:
        data: A waveform of shape (sample_count, 1), or frames of shape (frame_count, dimension).
        target: The output kind. `_C` and `_K` are ignored.
        config: The front-end settings.
        speaker_mean: Maps the number of statics to the mean that `_Z` subtracts. By default,
            `_Z` subtracts the mean of the utterance.

    Returns:
        Frames of shape (frame_count, target dimension), with their period and kind.
    """
    if target.base == "ANON":
        target = Kind(data.kind.base, target.qualifiers or data.kind.qualifiers)
    if target.base == "LPDELCEP":
        target = Kind("LPCEPSTRA", target.qualifiers).add_qualifiers("D")
    target = target.remove_qualifiers("CK")
    if data.kind.remove_qualifiers("CK") == target:
        return data._replace(kind=target)
    for qualifier, prerequisite in ("AD", "TA", "ND"):
        if target.has_qualifier(qualifier) and not target.has_qualifier(prerequisite):
            raise HtkavError(f"{target} is invalid: _{qualifier} requires _{prerequisite}", 6322)
    if target.has_qualifier("V") or (target.has_qualifier("N") and not target.energy_count):
        raise HtkavError(f"{target} is not supported", 6322)

    blocks = _compute_blocks(data, target, config)
    windows = (config.deltawindow, config.accwindow, config.thirdwindow)
    for window in windows[len(blocks) - 1 : target.block_count - 1]:
        blocks.append(compute_deltas(blocks[-1], window=window, simple=config.simplediffs))
    if target.has_qualifier("Z") and not data.kind.has_qualifier("Z"):
        mean = blocks[0].mean(axis=0, dtype=float).astype(np.float32)
        if target.has_qualifier("E"):
            mean[-1] = 0
        blocks[0] = blocks[0] - (speaker_mean(len(mean)).astype("f4") if speaker_mean else mean)
    if target.has_qualifier("N"):
        blocks[0] = blocks[0][:, :-1]
    period = config.targetrate if data.kind.base == "WAVEFORM" else data.period
    return Parameters(np.hstack(blocks), period, target)
