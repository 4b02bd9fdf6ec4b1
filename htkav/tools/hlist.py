"""HList: printing the contents of speech files."""

from collections.abc import Iterator, Sequence
from itertools import batched

from htkav.errors import HtkavError
from htkav.formats.kinds import Kind, get_standard_streams
from htkav.formats.parameters import Parameters
from htkav.tools.common.data_files import DataReader
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.usage import Usage

USAGE = Usage(
    "HList files...",
    1100,
    """
    -e i        End at frame i
    -h          Print the source header
    -i i        Print i values per line (10)
    -n i        Split the data into i streams
    -o          Print the name of each vector component
    -r          Print only the values, one frame per line
    -s i        Start at frame i
    -t          Print the header after conversion
    -z          Print no values
    """,
    standard_flags="F",
    unsupported="""
    -d          discrete data
    -p          audio playback
    """,
)
_MAX_SINGLE_COLUMN_VALUES = 6  # Up to this value of -i, a header is printed in one column.


def _get_component_names(kind: Kind, dimension: int) -> list[str]:
    coefficient_count = kind.get_block_size(dimension) - kind.energy_count
    energy_names = [name for name in ("C0", "E") if kind.has_qualifier(name[-1])]
    names = []
    for prefix in (kind.base, "Del", "Acc", "Third")[: kind.block_count]:
        names += [f"{prefix}-{index + 1}" for index in range(coefficient_count)]
        if prefix == kind.base:
            names += energy_names[:-1] if kind.has_qualifier("N") else energy_names
        else:
            names += [prefix + name for name in energy_names]
    return names


class _Printer:
    """Formats the listing of one file."""

    def __init__(self, invocation: ToolInvocation, data: Parameters) -> None:
        self._invocation = invocation
        self._data = data
        self._values_per_line = max(invocation.get_integer("i", 10), 1)
        self._is_raw = invocation.has_option("r")
        self.is_waveform = data.kind.base == "WAVEFORM"
        stream_count = invocation.get_integer("n", 1)
        stream_columns = get_standard_streams(data.kind, data.values.shape[1], stream_count)
        if stream_columns is None:
            raise HtkavError(f"{data.kind} cannot be split into {stream_count} streams", 6372)
        self._stream_columns = stream_columns

    def print_separator(self, title: str) -> None:
        if self._is_raw:
            return
        column_width = 7 if self.is_waveform else 8
        dash_count = (self._values_per_line + 1) * column_width - len(title) - 2
        left_count = dash_count // 2
        right_count = dash_count - left_count
        self._invocation.write_stdout(f"{'-' * left_count} {title} {'-' * right_count}")

    def print_header(self, title: str, data: Parameters, file_format: str) -> None:
        frame_count, dimension = data.values.shape
        is_int16 = data.kind.has_qualifier("C") or data.kind.base in ("WAVEFORM", "IREFC")
        frame_bytes = dimension * (2 if is_int16 else 4)
        newline = "" if self._values_per_line > _MAX_SINGLE_COLUMN_VALUES else "\n"
        self.print_separator(title)
        self._invocation.write_stdout(
            f"  Sample Bytes:  {frame_bytes:<7}{newline}  Sample Kind:   {data.kind}\n"
            f"  Num Comps:     {dimension:<7}{newline}  Sample Period: {data.period / 10:.1f} us\n"
            f"  Num Samples:   {frame_count:<7}{newline}  File Format:   {file_format}"
        )

    def format_vector(self, row_label: int | str, cells: Sequence[str]) -> Iterator[str]:
        has_streams = len(self._stream_columns) > 1
        for stream_number, columns in enumerate(self._stream_columns, 1):
            prefix = f"{row_label}.{stream_number}:" if has_streams else f"{row_label}:"
            for line_columns in batched(columns, self._values_per_line, strict=False):
                yield f"{prefix:<6}" + "".join(cells[column] for column in line_columns)
                prefix = ""

    def format_frames(self, first_frame: int, last_frame: int) -> Iterator[str]:
        values = self._data.values[first_frame : last_frame + 1 if last_frame >= 0 else None]
        if self.is_waveform:
            rows = batched(values[:, 0].astype(int).tolist(), self._values_per_line, strict=False)
            for row_index, samples in enumerate(rows):
                sample_index = first_frame + row_index * self._values_per_line
                prefix = "" if self._is_raw else f"{sample_index:5}: "
                yield prefix + ("%d " if self._is_raw else "%7d") * len(samples) % samples
        elif self._is_raw:
            yield from ("%e " * len(frame) % tuple(frame) for frame in values.tolist())
        else:
            for frame_index, frame in enumerate(values.tolist(), first_frame):
                yield from self.format_vector(frame_index, [f"{value:8.3f}" for value in frame])


def run_command(invocation: ToolInvocation) -> None:
    """Print the headers and values of each file."""
    reader = DataReader(invocation)
    first_frame = invocation.get_integer("s")
    last_frame = invocation.get_integer("e", -1)
    has_range = invocation.has_option("s") or invocation.has_option("e")
    for file in reader.parse_names(invocation.arguments):
        source = reader.read_source(file)
        data = reader.convert_source(file, source)
        printer = _Printer(invocation, data)
        if invocation.has_option("h"):
            printer.print_header(f"Source: {file.logical}", source, reader.source_format)
        if invocation.has_option("t"):
            printer.print_header("Target", data, "HTK")
        if invocation.has_option("o") and not printer.is_waveform:
            printer.print_separator("Observation Structure")
            cells = [f"{name:>8}" for name in _get_component_names(data.kind, data.values.shape[1])]
            invocation.write_stdout("\n".join(printer.format_vector("x", cells)))
        if has_range or not invocation.has_option("z"):
            printer.print_separator(f"Samples: {first_frame}->{last_frame}")
            for line in printer.format_frames(first_frame, last_frame):
                invocation.write_stdout(line)
        printer.print_separator("END")
