"""A recogniser's data, and its directory: plain HTK files, and `model.json`."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue

from htkav.asr.language import DecodingGraph, build_bigram_network
from htkav.asr.tree_files import GRAPH_NAME, LM_NAME, TreeFiles
from htkav.corpus.vocabulary import Vocabulary
from htkav.engine.runtime import Runtime
from htkav.errors import HtkavError
from htkav.formats.config import create_config, write_config
from htkav.formats.dictionary import Dictionary, read_dictionary, write_dictionary
from htkav.formats.lattice import Lattice, read_lattice, write_lattice
from htkav.formats.model_reader import read_models
from htkav.formats.models import ModelSet
from htkav.formats.ngrams.arpa import ArpaText, read_arpa, read_arpa_text
from htkav.formats.script import read_hmm_list, write_hmm_list
from htkav.frontend.pipeline import PIPELINE_FILE_NAMES, FeaturePipeline, PipelineIndex
from htkav.fusion.weights import WeightPredictor
from htkav.utils.choices import Modality
from htkav.utils.files import PathLike, read_bytes, write_file
from htkav.utils.indexes import StoredSettings, check_result_files, publish_results
from htkav.utils.manifests import get_marker_path, is_output_directory
from htkav.utils.output_directory import OutputDirectory
from htkav.utils.output_guard import OutputGuard
from htkav.utils.text import normalise_text

INDEX_NAME = "model.json"
# A CMLLR transform is in TRANSFORMS_NAME, with the name that the mask finds in SPEAKER_NAME/1.htk.
TRANSFORMS_NAME = "transforms"
SPEAKER_NAME = "speaker"
SPEAKER_MASK = "%%%%%%%/*"
ADAPTIVE_MODELS_NAME = "hmmdefs.sat"
_EXPANSION_NAME = "hvite.conf"  # For a user's own HVite commands.
_FILE_NAMES = (
    INDEX_NAME,
    ADAPTIVE_MODELS_NAME,
    _EXPANSION_NAME,
    "hmmdefs",
    "hmmlist",
    "dict",
    "network.slf",
    LM_NAME,
    GRAPH_NAME,
    *PIPELINE_FILE_NAMES,
)


class ModelIndex(PipelineIndex):
    """`model.json`. `RecognitionModel` describes the fields."""

    usual: dict[Modality, list[list[float]]]
    heard_noise: bool
    made_by: dict[str, JsonValue]
    lm_scale: float
    word_penalty: float
    ngram: bool = False
    expansion: StoredSettings
    transformed: bool
    units: dict[str, str]
    left_out: dict[str, str]
    audio_weight: float | None = None
    untrained_phones: dict[str, list[str]] = {}  # noqa: RUF012 (pydantic copies it)
    weight_predictor: WeightPredictor | None = None
    speaker_adaptive: bool = False


@dataclass(frozen=True, eq=False)
class RecognitionModel:
    """Everything that decoding needs, in memory.

    Attributes:
        hmm_definitions: The content of the HTK model file.
        hmm_list: The physical name of each logical model.
        dictionary: Pronunciations in model names, each with its closing pause.
        graph: The default word network or n-gram model.
        units: The word or phone that each model stands for.
        pipeline: Computes the input.
        dispersions: Each stream's median `compute_dispersion` in training; none for one stream.
        expansion: HNet's settings.
        transforms: The content of each file of a CMLLR transform, by its name.
        summary: The engine and the options of training, for people.
        is_trained_in_noise: Whether the audio stream was trained on noisy copies too.
        audio_weight: A fixed weight of the audio stream. None is automatic.
        untrained_phones: The dictionary words that have no model, under a phone that they lack.
        failures: Why each skipped training utterance was skipped.
        directory: Where it was read from or saved, if anywhere.
        weight_predictor: Gives the automatic weight. If None, the default predictor does.
        adaptive_definitions: The same HMMs for features that are adapted to their speaker, if the
            training was speaker-adaptive.
    """

    hmm_definitions: bytes = field(repr=False)
    hmm_list: dict[str, str] = field(repr=False)
    dictionary: Dictionary = field(repr=False)
    graph: DecodingGraph = field(repr=False)
    units: dict[str, str]
    pipeline: FeaturePipeline
    dispersions: dict[Modality, list[list[float]]] = field(default_factory=dict, repr=False)
    expansion: dict[str, str] = field(default_factory=dict)
    transforms: dict[str, bytes] = field(default_factory=dict, repr=False)
    summary: dict[str, JsonValue] = field(default_factory=dict)
    is_trained_in_noise: bool = False
    audio_weight: float | None = None
    untrained_phones: dict[str, list[str]] = field(default_factory=dict, repr=False)
    failures: dict[str, str] = field(default_factory=dict)
    directory: Path | None = None
    weight_predictor: WeightPredictor | None = field(default=None, repr=False)
    adaptive_definitions: bytes = field(default=b"", repr=False)

    @property
    def origin(self) -> object:
        """Names the model in messages."""
        return self.directory or "the model"

    @property
    def has_two_streams(self) -> bool:
        """Whether it has an audio stream and a visual one, with weights."""
        return len(self.dispersions) > 1

    def get_vocabulary(self) -> Vocabulary:
        """Return the words that can be recognised."""
        return Vocabulary(self.dictionary, "the model's dictionary", self.untrained_phones)

    def list_files(self) -> Iterator[Path]:
        """Yield the files of its directory that `read_model` reads."""
        if self.directory:
            yield from (self.directory / name for name in _FILE_NAMES)
            yield from self.directory.glob(f"{TRANSFORMS_NAME}/*")

    def parse_model_set(self, *, adaptive: bool = False) -> ModelSet:
        """Return a new copy of the HMMs, or of the `adaptive` ones, which the caller may change."""
        name = ADAPTIVE_MODELS_NAME if adaptive else "hmmdefs"
        with tempfile.NamedTemporaryFile() as file:
            file.write(self.adaptive_definitions if adaptive else self.hmm_definitions)
            file.flush()
            try:
                return read_models(file.name)
            except HtkavError as error:
                message = str(error).replace(file.name, f"{self.origin}/{name}")
                raise HtkavError(message, error.code) from None

    def write_transforms(self, directory: Path) -> None:
        """Write any CMLLR transform into the subdirectory `TRANSFORMS_NAME`."""
        for name, content in self.transforms.items():
            (directory / TRANSFORMS_NAME).mkdir(exist_ok=True)
            write_file(directory / TRANSFORMS_NAME / name, content)


def read_transforms(directory: Path) -> dict[str, bytes]:
    """Undo `RecognitionModel.write_transforms`."""
    paths = sorted(filter(Path.is_file, (directory / TRANSFORMS_NAME).iterdir()))
    return {path.name: read_bytes(path) for path in paths}


def is_model_directory(directory: Path) -> bool:
    """Return whether `directory` is a finished model directory of htkav's."""
    return (directory / INDEX_NAME).is_file() and is_output_directory(directory, "model")


@contextlib.contextmanager
def open_model_directory(
    path: PathLike | None, guard: OutputGuard, runtime: Runtime
) -> Iterator[OutputDirectory]:
    """Lock a model directory, after checking that a new model may replace the files there."""
    with runtime.open_output(path, "model", guard) as directory:
        check_result_files(directory, _FILE_NAMES)
        yield directory


def _write_graph(model: RecognitionModel, directory: Path) -> None:
    """Write the word network. That of an n-gram model is for HVite, beside HDecode's files."""
    network = model.graph.network
    if isinstance(network, ArpaText):
        write_file(directory / LM_NAME, network.content)
        TreeFiles(model, model.parse_model_set()).write_graph(directory / GRAPH_NAME, network)
        network = build_bigram_network(read_arpa(directory / LM_NAME))
    write_lattice(directory / "network.slf", network, decimals=4)


def _read_network(directory: Path, index: ModelIndex) -> Lattice | ArpaText:
    if index.ngram:
        return read_arpa_text(directory / LM_NAME)
    nodes, arcs = read_lattice(directory / "network.slf")
    return Lattice([n._replace(word=n.word and normalise_text(n.word)) for n in nodes], arcs)


def publish_model(
    model: RecognitionModel, directory: OutputDirectory, staging: Path, fingerprint: str = ""
) -> None:
    """Write `model` into `staging`, and replace the model in `directory` by the files there."""
    write_file(staging / "hmmdefs", model.hmm_definitions)
    if model.adaptive_definitions:
        write_file(staging / ADAPTIVE_MODELS_NAME, model.adaptive_definitions)
    if model.expansion:
        write_config(staging / _EXPANSION_NAME, create_config(model.expansion))
    write_hmm_list(staging / "hmmlist", model.hmm_list)
    write_dictionary(staging / "dict", model.dictionary)
    _write_graph(model, staging)
    model.write_transforms(staging)
    index = ModelIndex(
        **model.pipeline.write_files(staging),
        usual=model.dispersions,
        heard_noise=model.is_trained_in_noise,
        made_by=model.summary,
        lm_scale=model.graph.lm_scale,
        word_penalty=model.graph.word_penalty,
        ngram=isinstance(model.graph.network, ArpaText),
        expansion=model.expansion,
        transformed=bool(model.transforms),
        units=model.units,
        left_out=model.failures,
        audio_weight=model.audio_weight,
        untrained_phones=model.untrained_phones,
        weight_predictor=model.weight_predictor,
        speaker_adaptive=bool(model.adaptive_definitions),
    )
    index.write(staging / INDEX_NAME)
    publish_results(directory, staging, INDEX_NAME, fingerprint)


def read_model(directory: Path) -> RecognitionModel:
    """Read a model directory, wherever it has been moved to."""
    if not is_model_directory(directory):
        reason = f"has no {INDEX_NAME} of htkav's; see htkav import"
        if get_marker_path(directory, "model").exists():
            reason = "is unfinished"
        raise HtkavError(f"{directory}: is not a model from htkav train: it {reason}")
    index = ModelIndex.read(directory / INDEX_NAME)
    dictionary = read_dictionary(directory / "dict")
    return RecognitionModel(
        read_bytes(directory / "hmmdefs"),
        read_hmm_list(directory / "hmmlist"),
        {normalise_text(word): entries for word, entries in dictionary.items()},
        DecodingGraph(_read_network(directory, index), index.lm_scale, index.word_penalty),
        {name: normalise_text(unit) for name, unit in index.units.items()},
        FeaturePipeline.from_index(index, directory),
        index.usual,
        index.expansion,
        read_transforms(directory) if index.transformed else {},
        index.made_by,
        index.heard_noise,
        index.audio_weight,
        index.untrained_phones,
        index.left_out,
        directory,
        index.weight_predictor,
        read_bytes(directory / ADAPTIVE_MODELS_NAME) if index.speaker_adaptive else b"",
    )
