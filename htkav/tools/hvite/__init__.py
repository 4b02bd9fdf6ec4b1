"""HVite: recognition and forced alignment."""

import math
from collections.abc import Iterator

from htkav.errors import HtkavError, prefix_errors
from htkav.formats.dictionary import read_dictionary
from htkav.formats.labels import Label, Transcription
from htkav.formats.lattice import Lattice, create_linear_lattice
from htkav.formats.parameters import UNITS_PER_SECOND
from htkav.formats.script import DataFile
from htkav.hmm.decoding.contexts import ContextExpander, ExpansionConfig
from htkav.hmm.decoding.expand import Scales, expand_network
from htkav.hmm.decoding.network import Detail, Network
from htkav.hmm.decoding.pieces import PieceFactory
from htkav.hmm.decoding.search import Pruning, SearchResult, search_network
from htkav.hmm.packed import PackedModels
from htkav.tools.common.data_files import DataReader
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.label_files import LabelReader, LabelWriter
from htkav.tools.common.model_files import ModelFiles
from htkav.tools.common.network_files import LatticeWriter, get_input_lattice_path, read_network
from htkav.tools.common.path_labels import LabelFormat
from htkav.tools.common.recognition import FileResult, decode_in_parallel, format_summary
from htkav.tools.common.training import parse_beams
from htkav.tools.common.transform_files import TRANSFORM_OPTIONS, TransformFiles
from htkav.tools.common.usage import Usage
from htkav.tools.hvite.lattices import format_alignment

USAGE = Usage(
    "HVite dictionary hmmList dataFiles...",
    3200,
    """
    -a          Align each file with its labels
    -b s        In alignment, add the boundary word s at both ends
    -c f        Tied-mixture pruning threshold; ignored
    -d s        Search for model files in the directory s
    -f          Write the state alignment
    -i s        Write the labels to the MLF s
    -k          Apply each speaker's input transform
    -l s        Write the labels to the directory s
    -m          Write the model alignment
    -n i [i]    Number of tokens per state, and of alternatives to write (1)
    -o s        Label format: N(ormalise), C(entre), X (no contexts); omit S(cores) T W M
    -p f        Word insertion log probability
    -q s        Lattice fields, among t v a l r and d m n (tvaldmn); A puts words on arcs
    -r f        Pronunciation probability scale (1)
    -s f        Language model scale (1)
    -t f [f f]  Beam width and, in alignment, its increment and limit for retries
    -u i        Maximum number of active models
    -v f        Word-end beam width
    -w [s]      Recognise with the network s, or with each file's own lattice
    -x s        Extension of the model files
    -y s        Extension of the output label files (rec)
    -z s        Write lattices, with the extension s
    """
    + TRANSFORM_OPTIONS,
    standard_flags="FGHILPX",
    unsupported="""
    -e          live audio
    -g          live audio
    -j i        incremental adaptation
    -E s        transform estimation; use HERest
    -K s        transform estimation; use HERest
    """,
)

_MAX_TOKEN_COUNT = 1000


def _select_detail(invocation: ToolInvocation) -> Detail:
    if invocation.has_option("f"):
        return Detail.STATES
    if invocation.has_option("m"):
        return Detail.MODELS
    if invocation.is_tracing or invocation.has_option("z"):
        return Detail.LANGUAGE
    return Detail.WORDS


class _Decoder:
    def __init__(self, invocation: ToolInvocation) -> None:
        self._invocation = invocation
        self.data_reader = DataReader(invocation)
        self.label_reader = LabelReader(invocation)
        self._dictionary = read_dictionary(invocation.arguments[0])
        self._packed = PackedModels(ModelFiles(invocation).load_hmm_list(invocation.arguments[1]))
        contexts = ContextExpander(
            self._packed.models.logical,
            self._dictionary,
            ExpansionConfig.from_config(invocation.config),
        )
        self._pieces = PieceFactory(contexts)
        self._transform_files = TransformFiles(invocation, self._packed)
        self._scales = Scales(
            invocation.get_float("s", 1), invocation.get_float("r", 1), invocation.get_float("p")
        )
        self._label_format = LabelFormat(
            show_models=invocation.has_option("m"),
            show_states=invocation.has_option("f"),
            flags=invocation.get_string("o"),
            word_penalty=self._scales.word_penalty,
        )
        self._token_count, self._nbest = [*map(int, invocation.get_values("n")), 1, 1][:2]
        if not 1 <= self._token_count <= _MAX_TOKEN_COUNT or self._nbest < 1:
            raise invocation.usage.create_error(
                f"-n requires from 1 to {_MAX_TOKEN_COUNT} tokens and at least 1 alternative, "
                f"but got {self._token_count} and {self._nbest}"
            )
        beams = parse_beams(invocation)
        self._pruning_schedule = [
            Pruning(beam, invocation.get_float("v") or math.inf, invocation.get_integer("u"))
            for beam in (beams if invocation.has_option("a") else beams[:1])
        ]
        self._allow_partial = invocation.config.get_view("HREC").get_boolean("FORCEOUT")
        self._detail = _select_detail(invocation)
        self._lattice_writer = LatticeWriter(invocation, "tvaldmn")
        path = invocation.get_string("w")
        self._shared_network = self._read_network(path) if path else None

    def _compile_network(self, source_path: str, lattice: Lattice) -> Network:
        with prefix_errors(source_path):
            graph = expand_network(lattice, self._dictionary, self._pieces, self._scales)
            return Network(self._packed, graph, self._detail)

    def _read_network(self, path: str) -> Network:
        return self._compile_network(path, read_network(self._invocation, path))

    def _write_lattice(self, data_path: str, result: SearchResult, period: float) -> None:
        writer = self._lattice_writer
        seconds = period / UNITS_PER_SECOND
        lattice = result.build_lattice(
            self._scales,
            seconds,
            lambda span: format_alignment(span, self._label_format, writer.fields, seconds),
        )
        extension, network_path = map(self._invocation.get_string, "zw")
        writer.write_lattice(data_path, extension, lattice, network_path)

    def _build_utterance_network(self, file: DataFile, reference: list[Label]) -> Network:
        invocation = self._invocation
        if invocation.has_option("w"):
            return self._read_network(get_input_lattice_path(invocation, file.logical))
        boundary_words = invocation.get_values("b")
        words = [*boundary_words, *(label.name for label in reference), *boundary_words]
        label_path = self.label_reader.get_label_path(file.logical)
        return self._compile_network(label_path, create_linear_lattice(words))

    def decode_file(self, file: DataFile, reference: list[Label]) -> FileResult:
        """Recognise `file` or, with -a, align it with the labels `reference`."""
        invocation = self._invocation
        transform_name = None
        if invocation.has_option("k"):
            transform_name = self._transform_files.get_transform_name(file.logical, "J")
        network = self._shared_network or self._build_utterance_network(file, reference)
        adapted_models = self._transform_files.get_adapted_models(transform_name)
        frames, period, _ = self.data_reader.load_for_models(file, self._packed.models, 3231)
        for pruning in self._pruning_schedule:
            if result := search_network(
                network,
                frames,
                pruning=pruning,
                tokens=self._token_count,
                partial=self._allow_partial and pruning is self._pruning_schedule[-1],
                adapted=adapted_models,
            ):
                break
        else:
            return FileResult(None)
        if invocation.has_option("z"):
            self._write_lattice(file.logical, result, period)
        paths = result.find_best_paths(1 if invocation.has_option("z") else self._nbest)
        summary = ""
        if invocation.is_tracing:
            summary = format_summary(
                paths[0], self._scales.word_penalty, len(frames), result.mean_active_states
            )
        alternatives = [self._label_format.create_labels(path, period) for path in paths]
        return FileResult(alternatives, summary)


def _decode_files(
    invocation: ToolInvocation, decoder: _Decoder
) -> Iterator[tuple[str, Transcription]]:
    is_aligning = invocation.has_option("a")
    files = decoder.data_reader.parse_names(invocation.arguments[2:])
    jobs = [
        (file, decoder.label_reader.find_transcription(file.logical)[0] if is_aligning else [])
        for file in files
    ]
    results = decode_in_parallel(lambda job: decoder.decode_file(*job), jobs)
    trace_prefix = "" if invocation.get_string("w") else "Aligning "
    for file, result in zip(files, results, strict=True):
        invocation.write_trace(f"{trace_prefix}File: {file.logical}")
        invocation.write_trace(result.summary)
        if result.alternatives is None:
            consequence = "is skipped" if is_aligning else "has an empty transcription"
            invocation.write_warning(
                f"{file.logical} {consequence}: no path reaches the final node of the network"
            )
        if result.alternatives or not is_aligning:
            yield file.logical, result.alternatives or [[]]


def run_command(invocation: ToolInvocation) -> None:
    """Recognise or align each file, and write its labels."""
    if invocation.has_option("a") == invocation.has_option("w"):
        raise HtkavError("exactly one of -a (alignment) and -w (recognition) is required", 3230)
    writer = LabelWriter(invocation, invocation.get_string("y", "rec"))
    writer.write_transcriptions(_decode_files(invocation, _Decoder(invocation)))
