"""Reading a tool's waveform and parameter files, with the configured conversions."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from htkav.acoustic.analysis import AcousticConfig
from htkav.acoustic.convert import convert_parameters
from htkav.errors import HtkavError, prefix_errors
from htkav.formats.kinds import Kind
from htkav.formats.models import FloatArray, ModelSet
from htkav.formats.normalisers import read_normaliser
from htkav.formats.parameters import (
    UNITS_PER_SECOND,
    Features,
    Parameters,
    read_parameters,
    require_finite,
)
from htkav.formats.script import DataFile, parse_data_file
from htkav.tools.common.filters import read_filtered
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.label_files import LabelReader
from htkav.tools.common.paths import extract_speaker
from htkav.utils.files import read_bytes
lazy from htkav.media.audio import mix_down, read_audio

_WAVEFORM_KIND = Kind("WAVEFORM")
_AUDIO_FORMATS = ("WAV", "WAVE", "NIST", "AIFF", "SUNAU8", "TIMIT")
# A header stores the sample period as an integer in units of 100 ns, which is inexact at these
# sample rates. HTK truncates it and sox rounds it.
_EXACT_PERIODS = {
    to_integer(UNITS_PER_SECOND / sample_rate): UNITS_PER_SECOND / sample_rate
    for sample_rate in (11025, 12000, 22050, 24000, 32000, 44100, 48000, 88200, 96000)
    for to_integer in (int, round)
}


class DataReader:
    """Reads data files according to -F and HParm's settings.

    Args:
        invocation: The tool's command line and configuration.
        modules: Further configuration prefixes to apply, such as HPARM1.
    """

    def __init__(self, invocation: ToolInvocation, *modules: str) -> None:
        self.config = config = invocation.config.get_view(*modules, "HPARM", "HWAVE", "HSHELL")
        default_format = config.get_string("SOURCEFORMAT", "HTK")
        self.source_format = invocation.get_string("F", default_format).upper()
        if self.source_format not in ("HTK", "NOHEAD", "ALIEN", *_AUDIO_FORMATS):
            raise HtkavError(f"the source format {self.source_format} is not supported", 6270)
        self._acoustic_config = AcousticConfig.from_config(config)
        self.target_kind = Kind.parse(config.get_string("TARGETKIND", "ANON"))
        self._source_period = config.get_float("SOURCERATE")
        self._uses_extended_names = config.get_boolean("EXTENDFILENAMES", True)
        self._uses_speaker_means = bool(config.find("CMEANDIR"))
        self._variance_scale_path = config.get_string("VARSCALEFN")
        is_waveform = self.source_format != "HTK" or config.get_string("SOURCEKIND") == "WAVEFORM"
        self._filter_command = config.get_string("HWAVEFILTER" if is_waveform else "HPARMFILTER")

    def parse_names(self, names: Sequence[str]) -> list[DataFile]:
        """Parse file names of the form `logical=physical[start,end]`, if EXTENDFILENAMES is set."""
        if self._uses_extended_names:
            return [parse_data_file(name) for name in names]
        return [DataFile(name, name) for name in names]

    def _read_headerless(self, path: str) -> Parameters:
        if self._source_period <= 0:
            raise HtkavError(f"{path}: the format {self.source_format} requires SOURCERATE", 6270)
        content = read_bytes(path, 6210)
        header_size = self.config.get_integer("HEADERSIZE")
        if self.source_format == "ALIEN":
            content = content[header_size:]
        dtype = "<i2" if self.config.get_string("BYTEORDER", "VAX") == "VAX" else ">i2"
        samples = np.frombuffer(content, dtype, len(content) // 2).astype(np.float32)
        return Parameters(samples[:, None], self._source_period, _WAVEFORM_KIND)

    def _read_audio(self, path: str) -> Parameters:
        samples, sample_rate, _ = read_audio(path)
        if samples.shape[1] > 1:
            channel = {"LEFT": 0, "RIGHT": 1}.get(self.config.get_string("STEREOMODE"))
            samples = (
                np.trunc(mix_down(samples))[:, None] if channel is None else samples[:, [channel]]
            )
        return Parameters(samples, UNITS_PER_SECOND / sample_rate, _WAVEFORM_KIND)

    def _read_file(self, path: str) -> Parameters:
        if self.source_format == "HTK":
            return read_parameters(path)
        if self.source_format in _AUDIO_FORMATS:
            return self._read_audio(path)
        return self._read_headerless(path)

    def _read_speaker_vector(
        self, file: DataFile, setting_prefix: str, keyword: str, dimension: int
    ) -> FloatArray:
        """Read a vector from the speaker's statistics file, which CMEANDIR or VARSCALEDIR holds."""
        masks = (self.config.get_string(setting_prefix + name) for name in ("PATHMASK", "MASK"))
        path_parts = [extract_speaker(mask, file.logical) for mask in masks if mask]
        directory = self.config.get_string(setting_prefix + "DIR")
        return read_normaliser("/".join([directory, *path_parts]), keyword, dimension)

    def read_source(self, file: DataFile) -> Parameters:
        """Read the selected frames of `file`, without conversion."""
        path = file.physical
        data = read_filtered(self._filter_command, path, self._read_file)
        if data.kind.base == "WAVEFORM":
            period = _EXACT_PERIODS.get(int(data.period), data.period)
            if self._source_period > 0 and abs(self._source_period / period - 1) > 0.01:
                expected_rate = UNITS_PER_SECOND / self._source_period
                raise HtkavError(
                    f"{path}: is sampled at {UNITS_PER_SECOND / period:.0f} Hz, but SOURCERATE = "
                    f"{self._source_period:g} means {expected_rate:.0f} Hz",
                    6270,
                )
            data = data._replace(period=self._source_period or period)
        if file.frames.stop is None:
            return data
        if not file.frames.start < file.frames.stop <= len(data.values):
            frame_range = f"[{file.frames.start},{file.frames.stop - 1}]"
            raise HtkavError(
                f"{path}: the range {frame_range} is invalid for {len(data.values)} frames", 6313
            )
        return data._replace(values=data.values[file.frames])

    def convert_source(self, file: DataFile, source: Parameters) -> Parameters:
        """Convert `source`, which was read from `file`, to TARGETKIND."""
        read_mean = partial(self._read_speaker_vector, file, "CMEAN", "MEAN")
        with prefix_errors(file.physical):
            data = convert_parameters(
                source,
                self.target_kind,
                self._acoustic_config,
                read_mean if self._uses_speaker_means else None,
            )
            # A file that has the target kind was scaled when it was written.
            if not self._variance_scale_path or data.kind == source.kind.remove_qualifiers("CK"):
                return data
            dimension = data.values.shape[1]
            target_variance = read_normaliser(self._variance_scale_path, "VARSCALE", dimension)
            speaker_variance = self._read_speaker_vector(file, "VARSCALE", "VARIANCE", dimension)
            scale = np.sqrt(target_variance / speaker_variance)
        return data._replace(values=data.values * scale.astype(np.float32))

    def load_file(self, file: DataFile) -> Parameters:
        """Read and convert `file`. Raise `HtkavError` if it contains NaN or infinity."""
        source = self.read_source(file)
        if source.kind.base != "WAVEFORM":
            require_finite(file.physical, source.values)
        return self.convert_source(file, source)

    def load_for_models(self, file: DataFile, models: ModelSet, error_code: int) -> Parameters:
        """Load `file`, and raise `error_code` unless its kind and dimension match `models`."""
        data = self.load_file(file)
        expected_dimension = sum(models.widths)
        if data.values.shape[1] != expected_dimension or (models.kind or data.kind) != data.kind:
            raise HtkavError(
                f"{file.physical}: has dimension {data.values.shape[1]} and kind {data.kind}, but "
                f"the models require {expected_dimension} and {models.kind} (is TARGETKIND set?)",
                error_code,
            )
        return data


def read_segments(
    invocation: ToolInvocation, file_names: Sequence[str], models: ModelSet
) -> Iterator[Features]:
    """Yield training segments of shape (frame_count, dimension).

    A segment is a whole file or, with -l, the frames of that label, including its end frame.
    """
    data_reader = DataReader(invocation)
    label_reader = LabelReader(invocation)
    label_name = invocation.get_string("l")
    error_base = invocation.usage.error_base
    for file in data_reader.parse_names(file_names):
        if not label_name:
            yield data_reader.load_for_models(file, models, error_base + 50).values
            continue
        transcription = label_reader.find_transcription(file.logical)
        labels = [label for label in transcription[0] if label.name == label_name]
        if not labels:
            continue
        values, period, _ = data_reader.load_for_models(file, models, error_base + 50)
        for _, start, end, *_ in labels:
            if start is None or end is None:
                label_path = label_reader.get_label_path(file.logical)
                message = f'{label_path}: the label "{label_name}" has no start and end times'
                raise HtkavError(message, error_base + 21)
            if len(frames := values[int(start / period) : int(end / period) + 1]):
                yield frames.copy()  # A view would keep the whole file in memory.
