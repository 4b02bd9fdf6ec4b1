"""HCompV: the global mean and variance, for a flat start and for variance floors."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.kinds import Kind, get_stream_columns
from htkav.formats.models import FloatArray
from htkav.formats.normalisers import write_normaliser
from htkav.formats.parameters import Features
from htkav.tools.common.data_files import DataReader, read_segments
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.model_files import ModelFiles
from htkav.tools.common.paths import derive_path, extract_speaker
from htkav.tools.common.usage import Usage
from htkav.utils.files import write_lines

USAGE = Usage(
    "HCompV [hmm] trainFiles...",
    2000,
    """
    -c s        Load no model, and write each speaker's statistics to the directory s
    -f f        Write vFloors, with f times the global variance
    -k s        With -c, the mask that extracts the speaker from a file name
    -l s        Use only the segments labelled s
    -m          Also update the means
    -o s        Name the new model s
    -p s        With -c, the mask that extracts the speaker's subdirectory
    -q s        With -c, write the n(umber of frames), m(eans), v(ariances) (m)
    -v f        Minimum variance
    """,
    standard_flags="BFGHILMX",
)


class _MomentAccumulator:
    """First- and second-order sums, centred on the first frame for numerical stability."""

    def __init__(self) -> None:
        self.frame_count = 0
        self._origin = np.zeros(1)
        self._sums = np.zeros((2, 1))

    def add_frames(self, frames: Features) -> None:
        if not self.frame_count:
            self._origin = frames[0].astype(float)
        centred = frames - self._origin
        self.frame_count += len(centred)
        self._sums = np.add(
            self._sums, [np.ones(len(centred)) @ centred, np.einsum("td,td->d", centred, centred)]
        )

    def compute_mean_and_variance(self) -> tuple[FloatArray, FloatArray]:
        if self.frame_count < 2:
            raise HtkavError(f"a variance requires 2 frames, but got {self.frame_count}", 2021)
        mean_offset, mean_square = self._sums / self.frame_count
        return self._origin + mean_offset, mean_square - mean_offset**2


def _write_speaker_statistics(invocation: ToolInvocation) -> None:
    reader = DataReader(invocation)
    fields = invocation.get_string("q", "m")
    if not invocation.has_option("k"):
        raise invocation.usage.create_error("-c requires the speaker mask -k")
    if set(fields) - set("nmv"):
        raise invocation.usage.create_error(f"-q {fields}: expected only the letters n, m and v")
    directory = invocation.get_string("c")
    masks = [*invocation.get_values("p"), *invocation.get_values("k")]
    accumulators = defaultdict[tuple[Path, Kind, int], _MomentAccumulator](_MomentAccumulator)
    for file in reader.parse_names(invocation.arguments):
        path = Path(directory, *(extract_speaker(mask, file.logical, 2039) for mask in masks))
        frames, _, kind = reader.load_file(file)
        accumulators[path, kind, frames.shape[1]].add_frames(frames)
    if len({path for path, _, _ in accumulators}) < len(accumulators):
        raise HtkavError("the files of a speaker differ in parameter kind or dimension", 2050)
    for (path, kind, _), accumulator in accumulators.items():
        mean, variance = accumulator.compute_mean_and_variance()
        vectors = {}
        if "m" in fields:
            vectors["MEAN"] = mean
        if "v" in fields:
            vectors["VARIANCE"] = variance
        write_normaliser(path, kind, accumulator.frame_count if "n" in fields else None, vectors)


def run_command(invocation: ToolInvocation) -> None:
    """Set every Gaussian of a model to the global variance and, with -m, the global mean."""
    if invocation.has_option("c"):
        _write_speaker_statistics(invocation)
        return
    hmm_path, *data_paths = invocation.arguments
    config = invocation.config
    model_files = ModelFiles(invocation)
    models = model_files.load_single_hmm(hmm_path)
    invocation.write_trace(f"Calculating Fixed Variance\n  HMM Prototype: {hmm_path}")
    accumulator = _MomentAccumulator()
    for frames in read_segments(invocation, data_paths, models):
        accumulator.add_frames(frames)
    mean, variance = accumulator.compute_mean_and_variance()
    invocation.write_trace(f"{accumulator.frame_count} speech frames accumulated")
    variance = np.maximum(variance, invocation.get_float("v", config.get_float("MINVARFLOOR")))
    if not (variance > 0).all():
        reason = f"component {variance.argmin() + 1} has zero variance; remove it, or set -v"
        raise HtkavError(f"{data_paths[0]} and the other files: {reason}", 2021)

    stream_columns = get_stream_columns(models.kind or Kind("USER"), models.widths)
    for stream_index, gaussian in models.gaussians():
        gaussian.variance.values = variance[stream_columns[stream_index]]
        if invocation.has_option("m") or config.get_boolean("UPDATEMEANS"):
            gaussian.mean.values = mean[stream_columns[stream_index]]
    if invocation.has_option("o"):
        model_files.rename_hmm(invocation.get_string("o"))
    model_files.save_files()
    if invocation.has_option("f"):
        floor_scale = invocation.get_float("f")
        lines = []
        for stream_number, columns in enumerate(stream_columns, 1):
            floor = "".join(f" {value:e}" for value in variance[columns] * floor_scale)
            lines += [f"~v varFloor{stream_number}", f"<Variance> {len(columns)}", floor]
        write_lines(derive_path("vFloors", invocation.get_string("M")), lines, 2011)
