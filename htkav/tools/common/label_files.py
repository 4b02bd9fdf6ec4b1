"""Reading and writing a tool's label files, according to -G, -I, -L, -P and -X."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from htkav.errors import HtkavError
from htkav.formats.labels import (
    Entry,
    Label,
    LabelStore,
    Transcription,
    get_level,
    is_mlf,
    parse_labels,
    parse_mlf,
    write_labels,
    write_mlf,
)
from htkav.formats.names import get_base_phone
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.paths import derive_path
from htkav.utils.files import read_lines, resolve_path

_TIMIT_PERIOD = 625  # TIMIT's label times are sample indices at 16 kHz.


def _convert_timit_times(label: Label) -> Label:
    return label._replace(
        start=(label.start or 0) * _TIMIT_PERIOD, end=(label.end or 0) * _TIMIT_PERIOD
    )


class LabelReader:
    """Reads transcriptions, and applies HLabel's settings to them."""

    def __init__(self, invocation: ToolInvocation, *, strip_contexts: bool = False) -> None:
        config = invocation.config.get_view("HLABEL")
        self._store = LabelStore(invocation.get_strings("I"))
        self._directory = invocation.get_string("L")
        self._extension = invocation.get_string("X", "lab")
        self._format = invocation.get_string("G", config.get_string("SOURCELABEL", "HTK")).upper()
        if self._format not in ("HTK", "TIMIT"):
            raise HtkavError(f"the source label format {self._format} is not supported", 6550)
        self._alternative_number = config.get_integer("TRANSALT")
        self._level_number = config.get_integer("TRANSLEV")
        self._strip_contexts = strip_contexts or config.get_boolean("STRIPTRIPHONES")

    def _apply_settings(self, transcription: Transcription) -> Transcription:
        if number := self._alternative_number:
            transcription = transcription[number - 1 : number] or [[]]
        if self._level_number:
            transcription = [get_level(labels, self._level_number - 1) for labels in transcription]
        if self._strip_contexts:
            transcription = [
                [label._replace(name=get_base_phone(label.name)) for label in labels]
                for labels in transcription
            ]
        if self._format == "TIMIT":
            transcription = [list(map(_convert_timit_times, labels)) for labels in transcription]
        return transcription

    def get_label_path(self, data_path: str) -> str:
        """Return the path of the label file that corresponds to `data_path`."""
        return derive_path(data_path, self._directory, self._extension)

    def find_transcription(self, data_path: str) -> Transcription:
        """Return the transcription of `data_path`, from an MLF or a label file."""
        return self._apply_settings(self._store.find(self.get_label_path(data_path)))

    def read_transcriptions(self, paths: Iterable[str]) -> Iterator[tuple[str, Transcription]]:
        """Yield (name, transcription) for each label file and each MLF entry in `paths`."""
        for path in paths:
            if not Path(resolve_path(path)).exists():
                yield path, self._apply_settings(self._store.find(path))
            elif not is_mlf(lines := read_lines(path, 6510)):
                yield path, self._apply_settings(parse_labels(lines))
            else:
                for entry in parse_mlf(path, lines):
                    if not entry.arrow:
                        yield entry.pattern, self._apply_settings(entry.alternatives)


class LabelWriter:
    """Writes label files to the directory of -l, or entries to the MLF of -i."""

    def __init__(self, invocation: ToolInvocation, extension: str) -> None:
        default_format = invocation.config.get_view("HLABEL").get_string("TARGETLABEL", "HTK")
        target_format = invocation.get_string("P", default_format)
        if target_format.upper() != "HTK":
            raise HtkavError(f"the target label format {target_format} is not supported", 6554)
        self._mlf_path = invocation.get_string("i")
        self._directory = invocation.get_string("l")
        self._extension = extension
        if self._mlf_path and not Path(resolve_path(self._mlf_path)).parent.is_dir():
            message = f"{self._mlf_path}: cannot be written: its directory does not exist"
            raise HtkavError(message, 6511)
        self._octal = uses_octal_escapes(invocation)

    def _get_output_path(self, source_path: str) -> str:
        return derive_path(source_path, self._directory, self._extension)

    def write_transcriptions(self, results: Iterable[tuple[str, Transcription]]) -> None:
        """Write each (source path, transcription) pair as `results` yields it."""
        if self._mlf_path:
            entries = (
                Entry(self._get_output_path(source_path), transcription)
                for source_path, transcription in results
            )
            write_mlf(self._mlf_path, entries, octal=self._octal)
            return
        sources_by_output: dict[str, str] = {}
        for source_path, transcription in results:
            output_path = self._get_output_path(source_path)
            first_source = sources_by_output.setdefault(output_path, source_path)
            if first_source != source_path:
                reason = f"the labels of {source_path} would overwrite those of {first_source}"
                raise HtkavError(f"{output_path}: {reason}", 6511)
            write_labels(output_path, transcription, octal=self._octal)


def uses_octal_escapes(invocation: ToolInvocation) -> bool:
    """Return whether non-ASCII bytes are written as octal escapes, which is HTK's default."""
    return not invocation.config.get_view("HSHELL").get_boolean("NONUMESCAPES")
