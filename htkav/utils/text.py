"""The one Unicode form in which words, IDs and speaker names are compared."""

import sys
import unicodedata

from htkav.errors import HtkavError


def normalise_text(text: str) -> str:
    """Return `text` in Unicode normal form C."""
    return unicodedata.normalize("NFC", text)


def remove_accents(text: str) -> str:
    """Return `text` without its combining marks."""
    return "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))


def normalise_word(word: str, origin: object) -> str:
    """Normalise a word that was read at `origin`. Octal escapes that are not UTF-8 are an error."""
    if not word.isascii():
        if any("\udc80" <= character <= "\udcff" for character in word):
            escaped = word.encode("utf-8", "surrogateescape").decode("ascii", "backslashreplace")
            raise HtkavError(f'{origin}: the escapes in "{escaped}" are not UTF-8')
        word = normalise_text(word)
    return sys.intern(str(word))
