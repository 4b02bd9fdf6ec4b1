"""Pronunciations for the words that a dictionary lacks."""

import logging
from collections.abc import Collection, Iterable
from pathlib import Path

from htkav.corpus.dictionaries import read_pronunciations
from htkav.errors import format_list
from htkav.formats.dictionary import Dictionary, Pronunciation, format_entry
from htkav.language.g2p import G2pModel
from htkav.language.letter_alignment import MAX_PHONES_PER_LETTER
from htkav.utils.files import read_utf8_lines, write_lines
from htkav.utils.output_guard import OutputGuard
from htkav.utils.text import remove_accents

_logger = logging.getLogger(__name__)

NEW_WORDS_NAME = "new_words.dict"
_MIN_ENTRY_COUNT = 200  # Fewer do not show how letters are pronounced.


def spell_with_letters(words: Iterable[str]) -> Dictionary:
    """Return the dictionary whose units are the letters of `words`."""
    return {word: [Pronunciation(tuple(word.lower().replace("'", "")))] for word in words}


def predict_pronunciations(words: Collection[str], dictionary: Dictionary) -> Dictionary:
    """Return a pronunciation for those of `words` that a model of `dictionary` can spell.

    A dictionary of whole words, or a small one, spells none.
    """
    if not words:
        return {}
    entries = [(word.lower(), e.phones) for word, variants in dictionary.items() for e in variants]
    entries = [
        (w, phones) for w, phones in entries if len(phones) <= MAX_PHONES_PER_LETTER * len(w)
    ]
    letters = {letter for word, _ in entries for letter in word}
    if len(entries) < _MIN_ENTRY_COUNT or all(len(phones) == 1 for _, phones in entries):
        return {}
    _logger.info("Training a grapheme-to-phoneme model on %d pronunciations", len(entries))
    spellings = {
        word: "".join(c if c in letters else remove_accents(c).strip("'") for c in word.lower())
        for word in words
    }
    predictions = G2pModel(entries).predict_phones(set(spellings.values()))
    return {w: [Pronunciation(predictions[s])] for w, s in spellings.items() if s in predictions}


def save_new_words(path: Path | None, new_words: Dictionary, guard: OutputGuard) -> None:
    """Name `new_words` in a warning, and append those that it lacks to any dictionary `path`."""
    if not new_words:
        return
    message = (
        f"the dictionary lacks {format_list(list(new_words))}, so pronunciations are predicted"
    )
    exists = path is not None and path.exists()
    if not path or (exists and guard.get_protection(path)):
        _logger.warning("%s", message)
        return
    listed = read_pronunciations(path) if exists else {}
    lines = [
        format_entry(word, entry, output=False, probability=False)
        for word in sorted(new_words.keys() - listed.keys())
        for entry in new_words[word]
    ]
    write_lines(path, [*filter(None, read_utf8_lines(path) if exists else ()), *lines])
    _logger.warning("%s; check them in %s, and append that to the dictionary", message, path)
