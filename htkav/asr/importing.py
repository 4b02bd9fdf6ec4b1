"""Making a recognition model from a lab's own HTK files."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from htkav.asr.language import build_loop_graph
from htkav.asr.model import RecognitionModel
from htkav.asr.pronunciations import select_trained
from htkav.corpus.dictionaries import read_pronunciations
from htkav.corpus.lexicon import PAUSES, SHORT_PAUSE, SHORT_PAUSES, SILENCE
from htkav.errors import HtkavError, format_list, refuse_options
from htkav.formats.config import read_config
from htkav.formats.dictionary import Dictionary, Pronunciation
from htkav.formats.model_reader import read_models
from htkav.formats.model_writer import write_models
from htkav.formats.models import ModelSet
from htkav.formats.names import get_base_phone
from htkav.formats.parameters import UNITS_PER_SECOND
from htkav.formats.script import read_hmm_list
from htkav.frontend.config import NONE
from htkav.frontend.front_end import FrontEnd, read_acoustic_settings
from htkav.frontend.pipeline import FeaturePipeline, StreamInfo
from htkav.utils.choices import WIDEBAND_RATE, Modality
from htkav.utils.text import normalise_text

_MODEL_PATTERNS = ("macros", "hmmdefs", "*.mmf", "MMF", "models", "newMacros")
_LIST_NAMES = ("tiedlist", "hmmlist")
_EXPANSION_SETTINGS = (
    "ALLOWXWRDEXP",
    "FORCECXTEXP",
    "CFWORDBOUNDARY",
    "FORCELEFTBI",
    "FORCERIGHTBI",
)


@dataclass(frozen=True)
class HtkFiles:
    """A lab's model files or directories, dictionary, model list, and settings of HCopy."""

    sources: Sequence[Path]
    dictionary: Path
    hmm_list: Path | None = None
    config_files: Sequence[Path] = ()
    sample_rate: int | None = None

    def list_files(self) -> Iterator[Path]:
        """Yield the files that are read."""
        yield from filter(None, (self.dictionary, self.hmm_list, *self.config_files, *self.sources))
        for source in self.sources:
            yield from (
                path for name in _MODEL_PATTERNS + _LIST_NAMES for path in source.glob(name)
            )


def _find_model_files(sources: Sequence[Path]) -> list[Path]:
    paths = []
    for source in sources:
        children = [path for pattern in _MODEL_PATTERNS for path in sorted(source.glob(pattern))]
        if source.is_dir() and not children:
            raise HtkavError(f"{source}: holds none of {', '.join(_MODEL_PATTERNS)}")
        paths += children or [source]
    return paths


def _read_dictionary(
    path: Path, models: ModelSet, units: dict[str, str], logical_names: Iterable[str]
) -> tuple[Dictionary, dict[str, list[str]]]:
    """Return the words that have models, each with an optional pause, and the untrained phones."""
    pause_models = {unit: name for name, unit in units.items() if unit in (SILENCE, SHORT_PAUSE)}
    if SILENCE not in pause_models:
        raise HtkavError("the models have none for silence, such as sil")
    endings: list[tuple[str, ...]] = [(), (pause_models[SILENCE],)]
    if (name := pause_models.get(SHORT_PAUSE)) and models.logical[name].transitions.values[0, -1]:
        endings = [(name,)]
    names = {
        normalise_text(name): name
        for name in (*map(get_base_phone, [*units, *logical_names]), *units)
    }
    selected, untrained_phones = select_trained(read_pronunciations(path), names)
    if not selected:
        missing = format_list(list(untrained_phones))
        raise HtkavError(f"{path}: each of its words has a phone without a model: {missing}")
    dictionary = {
        word: [
            Pronunciation((*map(names.__getitem__, entry.phones), *ending), None, entry.probability)
            for entry in entries
            for ending in endings
        ]
        for word, entries in selected.items()
    }
    return dictionary | {SILENCE: [Pronunciation((pause_models[SILENCE],), "")]}, untrained_phones


def _create_pipeline(files: HtkFiles, models: ModelSet) -> FeaturePipeline:
    assert models.kind
    settings = read_acoustic_settings(files.config_files)
    config = read_config(*files.config_files).get_view("HPARM")
    front_end = None
    if "TARGETRATE" in settings and models.kind.base != "USER":
        source_period = config.get_float("SOURCERATE") or UNITS_PER_SECOND / WIDEBAND_RATE
        sample_rate = files.sample_rate or round(UNITS_PER_SECOND / source_period)
        coding_settings = settings | {"TARGETKIND": str(models.kind.remove_qualifiers("N"))}
        front_end = FrontEnd("hcopy", sample_rate, coding_settings, NONE, fills_silence=True)
    else:
        reason = "no -C gives the TARGETRATE with which recordings are coded"
        refuse_options(reason, rate=files.sample_rate)
    info = StreamInfo(str(models.kind), sum(models.widths), config.get_float("TARGETRATE", 100_000))
    return FeaturePipeline(front_end, None, {Modality.AUDIO: info}, settings)


def import_model(files: HtkFiles) -> RecognitionModel:
    """Gather a lab's files into a model whose network is a word loop."""
    models = read_models(*_find_model_files(files.sources))
    if not (models.kind and models.logical):
        raise HtkavError(f"{files.sources[0]}: holds no models with a parameter kind")
    list_paths = (source / name for source in files.sources for name in _LIST_NAMES)
    list_path = files.hmm_list or next(filter(Path.is_file, list_paths), None)
    hmm_list = read_hmm_list(list_path) if list_path else {name: name for name in models.logical}
    if missing := set(hmm_list.values()) - models.logical.keys():
        raise HtkavError(f'{list_path}: "{min(missing)}" is not among the models')
    units = {name: get_base_phone(name) for name in hmm_list.values()}
    units |= {n: SHORT_PAUSE if n in SHORT_PAUSES else SILENCE for n in units if n in PAUSES}
    dictionary, untrained_phones = _read_dictionary(files.dictionary, models, units, hmm_list)
    config = read_config(*files.config_files).get_view("HPARM", "HNET")
    with tempfile.TemporaryDirectory() as directory:
        write_models(path := Path(directory, "hmmdefs"), models)
        hmm_definitions = path.read_bytes()
    return RecognitionModel(
        hmm_definitions,
        hmm_list,
        dictionary,
        build_loop_graph([word for word in dictionary if word != SILENCE]),
        units,
        _create_pipeline(files, models),
        expansion={
            name: config.get_string(name) for name in _EXPANSION_SETTINGS if config.find(name)
        },
        untrained_phones=untrained_phones,
    )
