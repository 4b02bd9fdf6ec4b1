"""Running the decoder that a graph needs: HVite for a word network, HDecode for an n-gram."""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence

from htkav.asr import tree_files
from htkav.asr.decoding.workspace import DecodingWorkspace, WeightGroup
from htkav.asr.language import DecodingGraph
from htkav.corpus.lexicon import PAUSES
from htkav.formats.labels import Label, Transcription
from htkav.formats.lattice import Lattice, read_lattice, write_lattice
from htkav.formats.ngrams.arpa import ArpaText
from htkav.language.lattices.scoring import find_best_sentences
from htkav.steps.alignment import run_decoder, run_hvite
from htkav.utils.choices import DEFAULT_BEAM, DEFAULT_LM_SCALE

_logger = logging.getLogger(__name__)

_MAX_UNPRUNED_NODES = 500  # A network of up to so many words is searched without a beam.
_TOKEN_COUNT = 8  # In each of HVite's states, for N-best lists.
_LATTICE_DIRECTORY = "lattices"

_MAX_HTK_ORDER = 3
_RETRY_FACTOR = 1.5
_NO_BEAM = 1e9  # HTK's HDecode requires a width.
_MIN_MODEL_COUNT = 1000  # The limit on active models starts here, and grows with the vocabulary.
_MODELS_PER_WORD = 0.06
_BASE_BEAM = 110.0
_BEAM_PER_LM_SCALE = 5.0
_MAX_SMALL_VOCABULARY = 500  # With up to so many words, a beam twice as wide costs little.
# As fractions of the main beam.
_NODE_BEAM = 0.45
_WORD_BEAM = 0.55
_LATTICE_BEAM = 0.4
_ROUGH_BEAM = 0.87


class Search:
    """Recognises the files of a `DecodingWorkspace` with one graph.

    Attributes:
        words: The words of the graph, without pauses.
        network_words: Those of HVite's dictionary. None for HDecode, which has its own.
    """

    words: list[str]
    network_words: Sequence[str] | None = None

    def __init__(self, decoding: DecodingWorkspace, graph: DecodingGraph) -> None:
        self._workspace = decoding.workspace
        self._scales = graph.lm_scale, graph.word_penalty
        # HTK's HDecode requires a decimal point. Pronunciations are scaled as words are.
        lm_scale, word_penalty = (f"{value:f}".rstrip("0") + "0" for value in self._scales)
        self._scale_options = ["-s", lm_scale, "-r", lm_scale, "-p", word_penalty]

    def _list_pruning_options(self, *, rough: bool) -> list[list[object]]:
        """Return the tool's options for the first attempt and for any second one."""
        raise NotImplementedError

    def _run(
        self, name: str, group: WeightGroup, files: Mapping[int, str], options: Sequence[object]
    ) -> Iterator[tuple[int, Transcription]]:
        """Run the tool on `files`, and yield the labels of each that has words."""
        raise NotImplementedError

    def _run_passes(
        self, name: str, group: WeightGroup, options: Sequence[object] = (), *, rough: bool = False
    ) -> dict[int, Transcription]:
        """Decode all files, and then with a wider beam those that have no words."""
        results: dict[int, Transcription] = {}
        schedule = self._list_pruning_options(rough=rough)
        for suffix, pruning in zip(("", "-wide"), schedule, strict=False):
            if pending := {i: file for i, file in group.files.items() if i not in results}:
                all_options = [*self._scale_options, *pruning, *options]
                results.update(self._run(name + suffix, group, pending, all_options))
        return results

    def decode(self, group: WeightGroup, *, rough: bool = False) -> dict[int, list[Label]]:
        """Return the best words of each file in which any were recognised, by its index.

        A `rough` search may prune more, for a first pass whose words only serve to adapt.
        """
        results = self._run_passes(group.name, group, rough=rough)
        return {index: labels for index, (labels, *_) in results.items()}

    def decode_nbest(self, group: WeightGroup, count: int) -> dict[int, list[str]]:
        """Return up to `count` distinct sentences for each file, best first."""
        raise NotImplementedError


class _NetworkSearch(Search):
    def __init__(
        self, decoding: DecodingWorkspace, graph: DecodingGraph, beam: float | None
    ) -> None:
        super().__init__(decoding, graph)
        assert isinstance(graph.network, Lattice)
        write_lattice(self._workspace / "network.slf", graph.network, decimals=4)
        self.words = [word for word in graph.network.get_words() if word not in PAUSES]
        self.network_words = self.words
        if beam is None:
            # Cross-word triphones multiply the models at the ends of each word.
            is_large = len(graph.network.nodes) > _MAX_UNPRUNED_NODES or decoding.model.expansion
            beam = DEFAULT_BEAM if is_large else 0.0
        self._beam = beam

    def _list_pruning_options(self, *, rough: bool) -> list[list[object]]:
        return [["-t", self._beam], []] if self._beam else [[]]

    def _run(
        self, name: str, group: WeightGroup, files: Mapping[int, str], options: Sequence[object]
    ) -> Iterator[tuple[int, Transcription]]:
        all_options = [*group.model_options, "-w", "network.slf", *options]
        return run_hvite(self._workspace, name, files, all_options)

    def decode_nbest(self, group: WeightGroup, count: int) -> dict[int, list[str]]:
        results = self._run_passes(f"{group.name}-best", group, ["-n", _TOKEN_COUNT, count])
        return {
            index: [" ".join(label.name for label in labels) for labels in alternatives]
            for index, alternatives in results.items()
        }


def _compute_default_beam(graph: DecodingGraph, word_count: int) -> float:
    """Return a width that leaves room for the scaled cost of a rare word, and for its penalty."""
    beam = _BASE_BEAM + _BEAM_PER_LM_SCALE * max(graph.lm_scale, DEFAULT_LM_SCALE)
    beam += max(abs(graph.word_penalty) - beam / 4, 0)
    return beam if word_count > _MAX_SMALL_VOCABULARY else 2 * beam


class _NgramSearch(Search):
    def __init__(
        self, decoding: DecodingWorkspace, graph: DecodingGraph, beam: float | None
    ) -> None:
        super().__init__(decoding, graph)
        assert isinstance(graph.network, ArpaText)
        model = decoding.model
        workspace = self._workspace
        self.words = [word for word in graph.network.get_words() if word not in PAUSES]
        model_set = decoding.get_model_set(adaptive=False)
        files = tree_files.TreeFiles(model, model_set)
        files.write_files(workspace.directory, graph.network, self.words)
        self._pause_options = ["-H", tree_files.PAUSE_MODEL_NAME] if files.is_standard else []
        self._is_builtin = not self._check_htk_support(files, graph.network.order)
        if model.directory and (stored := model.directory / tree_files.GRAPH_NAME).is_file():
            shutil.copyfile(stored, workspace / tree_files.GRAPH_NAME)

        default_beam = _compute_default_beam(graph, len(self.words))
        beam = default_beam if beam is None else beam
        model_count = round(_MIN_MODEL_COUNT + _MODELS_PER_WORD * len(self.words))
        model_count *= round(min(max(beam / default_beam, 1), 4) ** 3)  # A wider beam needs more.
        self._beam = beam
        self._max_model_count = model_count
        settings = {
            "GRAPHFILE": tree_files.GRAPH_NAME,
            "OPTIONALSIL": "T",
            "LATPRUNEBEAM": f"{_LATTICE_BEAM * (beam or default_beam):.1f}",
            # Without it, HTK's HDecode scores only the first stream. Transforms need it too.
            "USEHMODEL": "T" if len(model_set.widths) > 1 or model.transforms else "F",
        }
        workspace.write("hdecode.conf", "".join(f"{k} = {v}\n" for k, v in settings.items()))

    def _list_pruning_options(self, *, rough: bool) -> list[list[object]]:
        if not self._beam:
            return [["-t", _NO_BEAM]]
        schedule: list[list[object]] = []
        for factor in (_ROUGH_BEAM if rough else 1, _RETRY_FACTOR):
            beams = [f"{part * factor * self._beam:.2f}" for part in (1, _NODE_BEAM, _WORD_BEAM)]
            model_count = round(factor**4 * self._max_model_count)
            schedule.append(["-t", *beams[:2], "-v", beams[2], "-u", model_count])
        return schedule

    def _check_htk_support(self, files: tree_files.TreeFiles, order: int) -> bool:
        """Return whether the engine is HTK, and has an HDecode that can run this search."""
        if not (directory := self._workspace.engine.htk_directory):
            return False
        if not files.is_standard:
            reason = "HTK's requires cross-word triphones"
        elif order > _MAX_HTK_ORDER:
            reason = f"HTK's cannot use {order}-grams"
        elif not os.access(directory / "HDecode", os.X_OK):
            reason = f"{directory} has none"
        else:
            return True
        _logger.warning("the built-in HDecode is used, as %s", reason)
        return False

    def _run(
        self, name: str, group: WeightGroup, files: Mapping[int, str], options: Sequence[object]
    ) -> Iterator[tuple[int, Transcription]]:
        model_options = ["-m" if option == "-k" else option for option in group.model_options]
        command = ["HDecode", *model_options, *self._pause_options, "-C", "hdecode.conf"]
        command += ["-w", tree_files.LM_NAME]
        operands = tree_files.DICTIONARY_NAME, tree_files.HMM_LIST_NAME
        return run_decoder(
            self._workspace, name, files, [*command, *options], operands, builtin=self._is_builtin
        )

    def _iterate_lattices(self, group: WeightGroup) -> Iterator[tuple[int, Lattice]]:
        directory = self._workspace.create_directory(_LATTICE_DIRECTORY)
        options = "-z", "lat", "-q", "tvalr", "-l", directory
        for index in self._run_passes(f"{group.name}-lattices", group, options):
            yield index, read_lattice(self._workspace / f"{directory}/{index}.lat")

    def decode_nbest(self, group: WeightGroup, count: int) -> dict[int, list[str]]:
        return {
            index: [
                " ".join(word for word in words if word not in PAUSES)
                for words in find_best_sentences(lattice, self._scales, count)
            ]
            for index, lattice in self._iterate_lattices(group)
        }


def create_search(decoding: DecodingWorkspace, graph: DecodingGraph, beam: float | None) -> Search:
    """Write the files of `graph`, and return its search. `beam` is as in `DecodingConfig`."""
    search_class = _NgramSearch if isinstance(graph.network, ArpaText) else _NetworkSearch
    return search_class(decoding, graph, beam)


def decode_words(
    decoding: DecodingWorkspace, search: Search, indices: Iterable[int] | None = None
) -> dict[int, list[str]]:
    """Return the words, without pauses, that a rough search finds in `indices` or in all files."""
    return {
        index: [label.name for label in labels if label.name not in PAUSES]
        for group in decoding.iterate_groups(search.network_words, indices)
        for index, labels in search.decode(group, rough=True).items()
    }
