"""HCopy: converting, trimming and concatenating speech files."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.labels import Label, Transcription, get_level
from htkav.formats.parameters import UNITS_PER_SECOND, Parameters, write_parameters
from htkav.formats.script import DataFile
from htkav.tools.common.data_files import DataReader
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.label_files import LabelReader, LabelWriter
from htkav.tools.common.usage import Usage
from htkav.utils.files import write_file
from htkav.utils.parallel import map_in_processes
lazy from htkav.media.audio import write_wav

USAGE = Usage(
    "HCopy source target...",
    1000,
    """
    -a i        Use level i of the labels for -n and -x (1)
    -e f        End time; a value of 0 or less is relative to the end of the file
    -i s        Write the labels to the MLF s
    -l s        Write the labels to the directory s
    -m f        Add a margin of f around the segment of -n or -x
    -n i [i]    Copy the i-th label, or a range of labels; negative indices count from the end
    -s f        Start time
    -t i        Trace line width; ignored
    -x s [i]    Copy the first, or the i-th, segment labelled s
    """,
    standard_flags="FGILOPX",
)

_JOBS_PER_BATCH = 8
_LABEL_FLAGS = "ilnxGILPX"


class _CopyJob(NamedTuple):
    sources: list[DataFile]
    target: str


def _parse_jobs(invocation: ToolInvocation, reader: DataReader) -> list[_CopyJob]:
    jobs = []
    queue = deque(invocation.arguments)
    while queue:
        sources = [queue.popleft()]
        while len(queue) > 1 and queue[0] == "+":
            queue.popleft()
            sources.append(queue.popleft())
        if not queue or queue[0] == "+":
            raise invocation.usage.create_error(f"the source {sources[-1]} has no target")
        jobs.append(_CopyJob(reader.parse_names(sources), queue.popleft()))
    return jobs


def _shift_labels(labels: list[Label], offset: float) -> list[Label]:
    return [
        label
        if label.start is None or label.end is None
        else label._replace(start=label.start + offset, end=label.end + offset)
        for label in labels
    ]


class _Copier:
    """Runs copy jobs. All times are in units of 100 ns."""

    def __init__(self, invocation: ToolInvocation) -> None:
        self._invocation = invocation
        self.data_reader = DataReader(invocation)
        target_kind = self.data_reader.target_kind
        if target_kind.has_qualifier("N"):
            raise invocation.usage.create_error(
                f"TARGETKIND = {target_kind} cannot be saved: apply _N when reading the files"
            )
        config = self.data_reader.config
        uses_labels = any(map(invocation.has_option, _LABEL_FLAGS))
        self.label_reader = LabelReader(invocation) if uses_labels else None
        default_format = config.get_string("TARGETFORMAT", "HTK")
        self._target_format = invocation.get_string("O", default_format).upper()
        if self._target_format not in ("HTK", "WAV", "NOHEAD"):
            raise HtkavError(f"the target format {self._target_format} is not supported", 6270)
        self._storage_qualifiers = ""
        if config.get_boolean("SAVECOMPRESSED") or target_kind.has_qualifier("C"):
            self._storage_qualifiers += "C"
        if config.get_boolean("SAVEWITHCRC", True) or target_kind.has_qualifier("K"):
            self._storage_qualifiers += "K"
        self._is_little_endian = config.get_boolean("NATURALWRITEORDER")
        self._start_time = invocation.get_float("s")
        self._end_time = invocation.get_float("e")

    def _get_time_range(
        self, file: DataFile, labels: list[Label], duration: float
    ) -> tuple[float, float]:
        invocation = self._invocation
        if not (invocation.has_option("n") or invocation.has_option("x")):
            end_time = self._end_time if self._end_time > 0 else duration + self._end_time
            return self._start_time, end_time
        segments = get_level(labels, invocation.get_integer("a", 1) - 1)
        flag = "x" if invocation.has_option("x") else "n"
        positions = invocation.get_values(flag)
        if flag == "x":
            name, *positions = positions
            segments = [label for label in segments if label.name == name]
        indices = [
            position - 1 if position > 0 else len(segments) + position
            for position in map(int, positions or ["1"])
        ]
        if not all(0 <= i < len(segments) and segments[i].end is not None for i in indices):
            option = " ".join([f"-{flag}", *invocation.get_values(flag)])
            raise HtkavError(f"{file.logical}: no label with times matches {option}", 1030)
        margin = invocation.get_float("m")
        start_time = (segments[indices[0]].start or 0) - margin
        end_time = (segments[indices[-1]].end or 0) + margin
        return max(start_time, 0), end_time

    def _load_segment(self, file: DataFile) -> tuple[Parameters, list[Label]]:
        try:
            data = self.data_reader.load_file(file)
        except HtkavError as error:
            if error.code in (6210, 6310):
                raise HtkavError(str(error), 1011) from None
            raise
        labels = self.label_reader.find_transcription(file.logical)[0] if self.label_reader else []
        start, end = self._get_time_range(file, labels, len(data.values) * data.period)
        start_frame = int(start / data.period + 1e-6)
        end_frame = max(int(end / data.period + 1e-6), 0)
        values = data.values[start_frame:end_frame]
        if not len(values):
            raise HtkavError(
                f"{file.physical}: has no data between the times {start:.0f} and {end:.0f}", 1030
            )
        timed_labels = [
            label for label in labels if label.start is not None and label.end is not None
        ]
        if timed_labels and len(values) < len(data.values):
            contained_labels = [
                label
                for label in timed_labels
                if start <= (label.start or 0) and (label.end or 0) <= end
            ]
            labels = _shift_labels(contained_labels, -start)
        return data._replace(values=values), labels

    def _write_target(self, path: str, data: Parameters) -> None:
        if data.kind.base != "WAVEFORM" or self._target_format == "HTK":
            data = data._replace(kind=data.kind.add_qualifiers(self._storage_qualifiers))
            write_parameters(path, data, byte_order="little" if self._is_little_endian else "big")
        elif self._target_format == "NOHEAD":
            dtype = "<i2" if self._is_little_endian else ">i2"
            write_file(path, data.values.astype(dtype).tobytes(), 6211)
        else:
            write_wav(path, data.values, round(UNITS_PER_SECOND / data.period))

    def _run_job(self, job: _CopyJob) -> list[Label]:
        segments = [self._load_segment(file) for file in job.sources]
        first_data = segments[0][0]
        offset = 0.0
        target_labels = []
        for file, (data, labels) in zip(job.sources, segments, strict=True):
            if data[1:] != first_data[1:] or data.values.shape[1] != first_data.values.shape[1]:
                reason = f"differs in kind, dimension or period from {job.sources[0].physical}"
                raise HtkavError(f"{file.physical}: {reason}", 1032)
            target_labels += _shift_labels(labels, offset)
            offset += len(data.values) * data.period
        values = np.concatenate([data.values for data, _ in segments])
        self._write_target(job.target, first_data._replace(values=values))
        return target_labels

    def run_jobs(self, jobs: Sequence[_CopyJob]) -> list[list[Label]]:
        """Write the target of each job, and return its labels."""
        return [self._run_job(job) for job in jobs]


def run_command(invocation: ToolInvocation) -> None:
    """Copy each source, or each sequence of sources joined by `+`, to its target."""
    copier = _Copier(invocation)
    jobs = _parse_jobs(invocation, copier.data_reader)
    label_writer = LabelWriter(invocation, invocation.get_string("X", "lab"))
    targets = {job.target for job in jobs}
    has_dependencies = len(targets) < len(jobs) or any(
        source.physical in targets for job in jobs for source in job.sources
    )
    batch_size = len(jobs) if has_dependencies or copier.label_reader else _JOBS_PER_BATCH
    batches = list(batched(jobs, batch_size, strict=False))

    def copy_files() -> Iterator[tuple[str, Transcription]]:
        results = chain.from_iterable(map_in_processes(copier.run_jobs, batches))
        for job, labels in zip(jobs, results, strict=True):
            source_names = " + ".join(source.logical for source in job.sources)
            invocation.write_trace(f"{source_names} -> {job.target} ")
            if copier.label_reader:
                yield job.target, [labels]

    label_writer.write_transcriptions(copy_files())
