"""HDecode: recognition with a large vocabulary and an n-gram language model."""

import math
from collections.abc import Iterator
from functools import partial

from htkav.errors import HtkavError, prefix_errors
from htkav.formats.dictionary import read_dictionary
from htkav.formats.labels import Transcription
from htkav.formats.parameters import UNITS_PER_SECOND
from htkav.formats.script import DataFile
from htkav.hmm.decoding.contexts import ExpansionConfig
from htkav.hmm.decoding.expand import Scales
from htkav.hmm.decoding.tree.compiling import (
    CompiledGraph,
    GraphSources,
    compile_lattice_graph,
    load_ngram_graph,
)
from htkav.hmm.decoding.tree.phones import PhoneModels
from htkav.hmm.decoding.tree.search import TreeNetwork, TreePruning
from htkav.hmm.packed import PackedModels
from htkav.language.lattices.merging import merge_paths
from htkav.tools.common.data_files import DataReader
from htkav.tools.common.filters import read_filtered
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.label_files import LabelWriter
from htkav.tools.common.model_files import ModelFiles
from htkav.tools.common.network_files import (
    LatticeWriter,
    get_filter,
    get_input_lattice_path,
    get_sentence_boundaries,
    read_network,
)
from htkav.tools.common.path_labels import LabelFormat
from htkav.tools.common.recognition import FileResult, decode_in_parallel, format_summary
from htkav.tools.common.transform_files import TRANSFORM_OPTIONS, TransformFiles
from htkav.tools.common.usage import Usage

USAGE = Usage(
    "HDecode dictionary hmmList dataFiles...",
    4000,
    """
    -a f        Scale of the output log probabilities (1)
    -d s        Search for model files in the directory s
    -i s        Write the labels to the MLF s
    -k i        Number of frames that are scored at once; ignored
    -l s        Write the labels and the lattices to the directory s
    -m          Apply each speaker's input transform
    -n i        Maximum number of language model histories in a model (no limit)
    -o s        Label format: N(ormalise), C(entre), X (no contexts); omit S(cores) T(imes)
    -p f        Word insertion log probability
    -q s        Lattice fields, among t v a l r (all); A puts words on arcs
    -r f        Pronunciation probability scale. Without it, the probabilities are ignored
    -s f        Language model scale (1)
    -t f [f]    Beam width, and that among the histories in one model
    -u i        Maximum number of active models, counted once for each history
    -v f [f]    Beam width where words enter their last phone, and that between words
    -w [s]      Recognise with the ARPA language model s, or with each file's own lattice
    -x s        Extension of the model files
    -y s        Extension of the output label files (rec)
    -z s        Write lattices, with the extension s
    """
    + TRANSFORM_OPTIONS,
    standard_flags="FGHLPX",
    unsupported="""
    -E s        parent transforms by speaker; name the parent in the input transform
    -R s        the lattice path that is closest to a reference
    """,
)


def _parse_beams(invocation: ToolInvocation, flag: str) -> tuple[float, float]:
    """Return the two widths of `flag`. One that is absent or 0 is infinite."""
    widths = [*map(float, invocation.get_values(flag)), 0.0, 0.0]
    if min(widths) < 0:
        raise invocation.usage.create_error(f"-{flag} requires widths of at least 0")
    return widths[0] or math.inf, widths[1] or math.inf


def _parse_pruning(invocation: ToolInvocation) -> TreePruning:
    for flag in "un":
        if not 0 <= invocation.get_integer(flag) < 1 << 24:
            raise invocation.usage.create_error(f"-{flag} requires a count from 0 to {1 << 24}")
    beam, node_beam = _parse_beams(invocation, "t")
    lattice_beam = abs(invocation.config.get_float("LATPRUNEBEAM")) or min(beam, 1e9)
    return TreePruning(
        beam,
        node_beam,
        *_parse_beams(invocation, "v"),
        invocation.get_integer("u"),
        invocation.get_integer("n"),
        lattice_beam if invocation.has_option("z") else 0.0,
    )


class _Decoder:
    def __init__(self, invocation: ToolInvocation) -> None:
        self._invocation = invocation
        self.data_reader = DataReader(invocation)
        self._pruning = _parse_pruning(invocation)
        self._scales = Scales(
            invocation.get_float("s", 1), invocation.get_float("r"), invocation.get_float("p")
        )
        if min(self._scales.language, self._scales.pronunciation, invocation.get_float("a")) < 0:
            raise invocation.usage.create_error("-a, -r and -s require scales of at least 0")
        self._label_format = LabelFormat(
            show_models=False, show_states=False, flags=invocation.get_string("o"), word_penalty=0
        )
        self._lattice_writer = LatticeWriter(invocation, "tvaldmr")
        dictionary_path, hmm_list_path, *_ = invocation.arguments
        self._packed = PackedModels(ModelFiles(invocation).load_hmm_list(hmm_list_path))
        self._transform_files = TransformFiles(invocation, self._packed)
        self._boundaries = get_sentence_boundaries(invocation)
        hmm_list = {name: hmm.name for name, hmm in self._packed.models.logical.items()}
        expansion = ExpansionConfig.from_config(invocation.config)
        self._shared_network = None
        if lm_path := invocation.get_string("w"):
            is_raw = invocation.config.get_view("HLM", "HLVLM").get_boolean("RAWMITFORMAT")
            sources = GraphSources(dictionary_path, hmm_list, self._boundaries, expansion, is_raw)
            load_graph = partial(
                load_ngram_graph, sources, cache_path=invocation.config.get_string("GRAPHFILE")
            )
            compiled = read_filtered(get_filter(invocation, "HLANGMODFILTER"), lm_path, load_graph)
            self._shared_network = self._create_network(compiled)
        else:
            self._dictionary = read_dictionary(dictionary_path)
            self._phone_models = PhoneModels(hmm_list, self._dictionary, expansion)

    def _create_network(self, compiled: CompiledGraph) -> TreeNetwork:
        return TreeNetwork(
            *compiled,
            self._packed,
            self._scales,
            acoustic_scale=self._invocation.get_float("a", 1),
            optional_silence=self._invocation.config.get_boolean("OPTIONALSIL"),
        )

    def _build_utterance_network(self, file: DataFile) -> TreeNetwork:
        path = get_input_lattice_path(self._invocation, file.logical)
        with prefix_errors(path):
            lattice = merge_paths(read_network(self._invocation, path))
            return self._create_network(
                compile_lattice_graph(
                    self._dictionary, lattice, self._boundaries, self._phone_models
                )
            )

    def decode_file(self, file: DataFile) -> FileResult:
        """Recognise `file`, and write its lattice if -z is set."""
        invocation = self._invocation
        transform_name = None
        if invocation.has_option("m"):
            transform_name = self._transform_files.get_transform_name(file.logical, "J")
        network = self._shared_network or self._build_utterance_network(file)
        adapted_models = self._transform_files.get_adapted_models(transform_name)
        frames, period, _ = self.data_reader.load_for_models(file, self._packed.models, 4031)
        with prefix_errors(file.logical):
            result = network.search(frames, self._pruning, adapted_models)
        if not result:
            return FileResult(None)
        if extension := invocation.get_string("z"):
            lattice = result.build_lattice(period / UNITS_PER_SECOND)
            lm_path = invocation.get_string("w")
            self._lattice_writer.write_lattice(file.logical, extension, lattice, lm_path)
        path = result.find_best_path()
        penalty = self._scales.word_penalty
        summary = format_summary(path, penalty, len(frames), result.mean_active_models)
        return FileResult([self._label_format.create_labels(path, period)], summary)


def _decode_files(
    invocation: ToolInvocation, decoder: _Decoder
) -> Iterator[tuple[str, Transcription]]:
    files = decoder.data_reader.parse_names(invocation.arguments[2:])
    for file, result in zip(files, decode_in_parallel(decoder.decode_file, files), strict=True):
        invocation.write_trace(f"File: {file.logical}")
        invocation.write_trace(result.summary)
        if result.alternatives is None:
            invocation.write_warning(
                f"{file.logical} has an empty transcription: no path reaches the sentence's end"
            )
        yield file.logical, result.alternatives or [[]]


def run_command(invocation: ToolInvocation) -> None:
    """Recognise each file, and write its labels."""
    if not invocation.has_option("w"):
        raise HtkavError("-w is required, with a language model or with lattices in -L", 4019)
    writer = LabelWriter(invocation, invocation.get_string("y", "rec"))
    writer.write_transcriptions(_decode_files(invocation, _Decoder(invocation)))
