"""A model's dictionary, model list and language model, in the form that HDecode reads."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from htkav.corpus.lexicon import PAUSES, SHORT_PAUSE, SILENCE
from htkav.formats.config import create_config
from htkav.formats.dictionary import Dictionary, Pronunciation, format_entry, format_phones
from htkav.formats.model_writer import write_models
from htkav.formats.models import Array, Hmm, ModelSet
from htkav.formats.names import join_context, quote_name, split_context
from htkav.formats.ngrams.arpa import ArpaText
from htkav.formats.script import write_hmm_list
from htkav.hmm.decoding.contexts import ExpansionConfig
from htkav.hmm.decoding.tree.compiling import GraphSources, load_ngram_graph
from htkav.hmm.decoding.tree.phones import has_silence_contexts
from htkav.language.kneser_ney import END_WORD, START_WORD
from htkav.utils.files import write_file, write_lines

if TYPE_CHECKING:
    from htkav.asr.model import RecognitionModel

DICTIONARY_NAME = "hdecode.dict"
HMM_LIST_NAME = "hdecode.list"
PAUSE_MODEL_NAME = "hdecode.sp"
LM_NAME = "lm.arpa"
GRAPH_NAME = "graph.npz"

_MIN_PROBABILITY = 1e-6  # The least that a dictionary file can hold.
_UNSKIPPABLE_PAUSE = "sp_unskippable"


def _rename_pauses(model: RecognitionModel) -> tuple[Dictionary, dict[str, str]]:
    """Return the dictionary and the model list, with the names sil and sp for a lab's pauses."""
    pauses = (SILENCE, SHORT_PAUSE)
    names = {name: unit for name, unit in model.units.items() if unit in pauses and name != unit}
    dictionary = dict(model.dictionary)
    if not names:
        return dictionary, dict(model.hmm_list)
    hmm_list = {}
    for name, physical_name in model.hmm_list.items():
        left, phone, right = split_context(name)
        left, right = (context and names.get(context, context) for context in (left, right))
        hmm_list[join_context(left, names.get(phone, phone), right)] = physical_name
    for word, entries in dictionary.items():
        dictionary[word] = [
            entry._replace(phones=tuple(names.get(phone, phone) for phone in entry.phones))
            for entry in entries
        ]
    return dictionary, hmm_list


def _format_entries(word: str, entries: list[Pronunciation], skip: float | None) -> list[str]:
    """Return the dictionary's lines for `word`.

    Unless `skip` is None, each pronunciation is listed without a pause, with sp and with sil, as
    HTK's HDecode requires. The first two share the probability of the entry with sp, whose model is
    skipped with the probability `skip`.
    """
    if skip is None:
        return [format_entry(word, entry, output=False, probability=True) for entry in entries]
    probabilities: dict[tuple[str, ...], dict[str, float]] = {}
    for phones, _, probability in entries:
        has_pause = len(phones) > 1 and phones[-1] in (SHORT_PAUSE, SILENCE)
        endings = probabilities.setdefault(phones[:-1] if has_pause else phones, {})
        endings[phones[-1] if has_pause else SHORT_PAUSE] = probability
    lines = []
    name = quote_name(word)
    for phones, endings in probabilities.items():
        short = endings.get(SHORT_PAUSE, 0.0)
        silence = endings.get(SILENCE, short)
        spelling = format_phones(phones)
        lines += [
            f"{name} {max(short * skip, _MIN_PROBABILITY):f} {spelling}",
            f"{name} {max(short * (1 - skip), _MIN_PROBABILITY):f} {spelling} {SHORT_PAUSE}",
            f"{name} {max(silence, _MIN_PROBABILITY):f} {spelling} {SILENCE}",
        ]
    return lines


class TreeFiles:
    """HDecode's input for `model`, whose parsed HMMs are `model_set`.

    Attributes:
        is_standard: Whether the HMMs are the cross-word triphones that HTK's own HDecode requires.
            Their tee model sp is then replaced by one without a skip, in `PAUSE_MODEL_NAME`.
    """

    def __init__(self, model: RecognitionModel, model_set: ModelSet) -> None:
        self._model_set = model_set
        self._expansion = ExpansionConfig.from_config(create_config(model.expansion))
        self._dictionary, self._hmm_list = _rename_pauses(model)
        self._pause = model_set.logical.get(self._hmm_list.get(SHORT_PAUSE, ""))
        self.is_standard = bool(
            self._pause
            and all(state.name for state in self._pause.states)
            and has_silence_contexts(self._hmm_list)
        )
        self._skip_probability = None
        if self._pause and self.is_standard:
            self._skip_probability = float(self._pause.transitions.values[0, -1])
            self._hmm_list[SHORT_PAUSE] = _UNSKIPPABLE_PAUSE

    def _write_pause_model(self, path: Path) -> None:
        assert self._pause
        transitions = self._pause.transitions.values.copy()
        transitions[0, -1] = 0
        if not transitions[0].any():  # Training always skipped it.
            transitions[0, 1] = 1
        transitions[0] /= transitions[0].sum()
        key = "h", _UNSKIPPABLE_PAUSE
        hmm = Hmm(self._pause.states, Array(transitions), _UNSKIPPABLE_PAUSE)
        model_set = ModelSet(self._model_set.kind, self._model_set.widths, self._model_set.set_id)
        model_set.macros = self._model_set.macros | {key: hmm}
        write_models(path, model_set, only=[key])

    def write_files(self, directory: Path, language_model: ArpaText, words: Iterable[str]) -> None:
        """Write the files, with `words`, those of `language_model`, in the dictionary."""
        lines = [f"{word} [] {SILENCE}" for word in (END_WORD, START_WORD)]
        for word in words:
            if word not in PAUSES:
                entries = self._dictionary.get(word, [])
                lines += _format_entries(word, entries, self._skip_probability)
        write_lines(directory / DICTIONARY_NAME, lines)
        write_hmm_list(directory / HMM_LIST_NAME, self._hmm_list)
        write_file(directory / LM_NAME, language_model.content)
        if self.is_standard:
            self._write_pause_model(directory / PAUSE_MODEL_NAME)

    def write_graph(self, path: Path, language_model: ArpaText) -> None:
        """Write the graph that HDecode would compile from the files of `write_files`."""
        with tempfile.TemporaryDirectory(dir=path.parent) as name:
            self.write_files(directory := Path(name), language_model, language_model.get_words())
            sources = GraphSources(
                directory / DICTIONARY_NAME, self._hmm_list, (START_WORD, END_WORD), self._expansion
            )
            load_ngram_graph(sources, directory / LM_NAME, cache_path=path)
