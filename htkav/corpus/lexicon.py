"""Words, the units that they consist of, and the names that HTK is given for those."""

import re
from collections.abc import Iterable

from htkav.formats.dictionary import Dictionary, Pronunciation

SILENCE = "sil"
SHORT_PAUSE = "sp"
# What corpora and grammars call silence. None of these is trained as a word, or scored.
SHORT_PAUSES = frozenset({SHORT_PAUSE, "SP"})
PAUSES = SHORT_PAUSES | {SILENCE, "SIL", "<sil>", "<SIL>", "!SIL", "h#", "<s>", "</s>"}
PAUSES |= {"SENT-START", "SENT-END", "!ENTER", "!EXIT", "<p:>"}

_SAFE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,30}")


def create_model_names(units: Iterable[str]) -> dict[str, str]:
    """Name each unit's model: after it, where that is safe in file names and edit scripts."""
    names = {}
    reserved = {SILENCE, SHORT_PAUSE, "inf", "nan", "infinity", "vfloors"}
    for index, unit in enumerate(sorted(set(units)), 1):
        is_safe = _SAFE_NAME.fullmatch(unit) and unit.lower() not in reserved
        names[unit] = unit if is_safe else f"_{index}"
        reserved.add(unit.lower())
    return names


def remove_pauses(dictionary: Dictionary) -> Dictionary:
    """Drop the pauses from pronunciations. A word that has nothing else is left with none."""
    stripped: Dictionary = {}
    for word, entries in dictionary.items():
        spoken = (e._replace(phones=tuple(p for p in e.phones if p not in PAUSES)) for e in entries)
        stripped[word] = list({entry.phones: entry for entry in spoken if entry.phones}.values())
    return stripped


def add_pauses(dictionary: Dictionary) -> Dictionary:
    """Return the dictionary for HVite: a short pause after each word, and silence as a word."""
    words = {
        word: [entry._replace(phones=(*entry.phones, SHORT_PAUSE)) for entry in entries]
        for word, entries in dictionary.items()
    }
    return words | {SILENCE: [Pronunciation((SILENCE,), "")]}
