"""Spelling the words of a user's dictionary in the units that have models."""

import logging
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from itertools import takewhile

from htkav.asr.cross_word import add_positions, create_hmm_list, find_nearest_models, list_triphones
from htkav.asr.model import RecognitionModel
from htkav.corpus.lexicon import SHORT_PAUSE, SILENCE, remove_pauses
from htkav.errors import format_list
from htkav.formats.dictionary import Dictionary, Pronunciation
from htkav.formats.names import get_base_phone, split_context
from htkav.language.sequences import ContextRule, add_contexts

_logger = logging.getLogger(__name__)

WORD_INTERNAL_CONTEXTS = ContextRule(left=True, right=True, boundaries=(SILENCE, SHORT_PAUSE))


def select_trained(
    dictionary: Dictionary, phones: Collection[str]
) -> tuple[Dictionary, dict[str, list[str]]]:
    """Keep the pronunciations that consist of `phones`.

    Returns:
        The words that have such a pronunciation, and the others under a phone that they lack.
    """
    selected: Dictionary = {}
    untrained_phones = defaultdict(list)
    for word, entries in dictionary.items():
        if usable := [entry for entry in entries if all(p in phones for p in entry.phones)]:
            selected[word] = usable
        elif entries:
            untrained_phones[next(p for p in entries[0].phones if p not in phones)].append(word)
    return selected, dict(untrained_phones)


def warn_of_untrained_phones(dictionary: object, untrained_phones: dict[str, list[str]]) -> None:
    """List the phones that keep words of `dictionary` from being recognised, if there are any."""
    if untrained_phones:
        examples = [
            f'"{phone}" (in {format_list(words, 2)})' for phone, words in untrained_phones.items()
        ]
        _logger.warning(
            "%s: %d of its words cannot be recognised, as these phones have no trained model: %s",
            dictionary,
            sum(map(len, untrained_phones.values())),
            format_list(examples, 50),
        )


def _find_nearest_triphone(name: str, trained_names: Collection[str]) -> str:
    """Return the model of the same phone that shares most contexts with the triphone `name`."""
    if name in trained_names:
        return name
    left, phone, right = split_context(name)
    candidates = {n: split_context(n) for n in trained_names if get_base_phone(n) == phone}
    return max(candidates, key=lambda n: (candidates[n][0] == left) + (candidates[n][2] == right))


def get_unit_spellings(model: RecognitionModel) -> Dictionary:
    """Return the model's dictionary in the user's phones, without contexts and pauses."""

    @cache
    def get_unit(name: str) -> str:
        return model.units.get(name) or model.units.get(get_base_phone(name), name)

    return remove_pauses(
        {
            word: [Pronunciation(tuple(map(get_unit, entry.phones))) for entry in entries]
            for word, entries in model.dictionary.items()
        }
    )


def add_pronunciations(model: RecognitionModel, spellings: Dictionary) -> RecognitionModel:
    """Return `model` with the pronunciations `spellings`, which are in the user's phones."""
    pauses = {name for name, unit in model.units.items() if unit in (SILENCE, SHORT_PAUSE)}
    pauses |= {SILENCE, SHORT_PAUSE}
    names = {unit: get_base_phone(name) for name, unit in model.units.items() if name not in pauses}
    has_positions = bool(model.expansion) and any(
        f"{name}_S" in model.units for name in model.units
    )
    if has_positions:
        names = {unit: name for name, unit in model.units.items() if f"{name}_S" in model.units}
    existing = [entries for word, entries in model.dictionary.items() if word != SILENCE]
    endings = dict.fromkeys(
        tuple(takewhile(pauses.__contains__, reversed(e.phones))) for e in existing[0]
    )
    has_triphones = any(get_base_phone(n) != n for entries in existing for n in entries[0].phones)
    selected, untrained_phones = select_trained(spellings, names)
    find_triphone = cache(lambda name: _find_nearest_triphone(name, model.hmm_list))

    def get_model_names(entry: Pronunciation) -> tuple[str, ...]:
        monophones = [names[phone] for phone in entry.phones]
        if has_positions:
            return add_positions(monophones)
        if not has_triphones:
            return tuple(monophones)
        return tuple(map(find_triphone, add_contexts(monophones, WORD_INTERNAL_CONTEXTS)))

    added = {
        word: [
            Pronunciation(get_model_names(e) + ending, None, e.probability)
            for e in entries
            for ending in endings
        ]
        for word, entries in selected.items()
    }
    for phone, words in model.untrained_phones.items():
        untrained_phones.setdefault(phone, []).extend(words)
    dictionary = model.dictionary | added
    hmm_list = model.hmm_list
    if has_positions:
        unseen = [name for name in list_triphones(dictionary) if name not in hmm_list]
        hmm_list = create_hmm_list(find_nearest_models(unseen, hmm_list)) | hmm_list
    return replace(
        model, dictionary=dictionary, hmm_list=hmm_list, untrained_phones=untrained_phones
    )
