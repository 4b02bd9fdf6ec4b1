"""From text as people write it to the words that are spoken."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

lazy from num2words import CONVERTER_CLASSES, num2words

_ENGLISH = "en"
_BRACKETS = {"[": "]", "<": ">", "{": "}"}  # Parentheses enclose spoken words too often.
_APOSTROPHES = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc\u00b4`", "'"))
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
_MINUS = "\u2212"
_SYMBOL_WORDS = {"&": "and", "%": "percent", "@": "at", _MINUS: "minus"}
_NUMBER = re.compile(
    r"(?P<currency>[$£€])?(?P<integer>\d{1,3}(?:,\d{3})+(?!\d)|\d+)"
    r"(?:\.(?P<fraction>\d+)|(?P<ordinal>(?i:st|nd|rd|th)\b))?"
)
_YEARS = range(1100, 2100)
_MAX_DIGIT_COUNT = 12  # A longer number is read digit by digit.


def _is_punctuation(character: str) -> bool:
    category = unicodedata.category(character)
    return (category[0] in "PZ" or category == "Cf") and character not in _SYMBOL_WORDS


def _strip_punctuation(text: str, kept: str = "") -> str:
    return text.strip("".join(c for c in text if _is_punctuation(c) and c not in kept))


def _split_at_punctuation(text: str) -> list[str]:
    """Split at hyphens, slashes and the like, but not at apostrophes."""
    replacements = {ord(c): " " for c in text if _is_punctuation(c) and c != "'"}
    return text.translate(replacements | {ord(c): f" {c} " for c in _SYMBOL_WORDS}).split()


def _read_number(match: re.Match[str], language: str) -> str:
    """Return the words of a number. Only English has more than plain integers."""
    currency, digits, fraction, ordinal = match.groups()
    digits = digits.replace(",", "")
    if len(digits) > _MAX_DIGIT_COUNT or (digits[0] == "0" and not ordinal):
        words = [" ".join(num2words(int(digit), lang=language) for digit in digits)]
    elif ordinal:
        words = [num2words(int(digits), to="ordinal")]
    elif language == _ENGLISH and match[0].isdecimal() and int(digits) in _YEARS:
        words = [num2words(int(digits), to="year")]
    else:
        words = [num2words(int(digits), lang=language)]
    if currency:
        words.append(_CURRENCIES[currency] + ("" if digits == "1" else "s"))
    if currency and fraction and len(fraction) == 2:
        words += [num2words(int(fraction))] if int(fraction) else []
    elif fraction:
        words[1:1] = ["point", *(num2words(int(digit)) for digit in fraction)]
    return f" {' '.join(words)} "


class TextNormaliser:
    """Turns the tokens of a transcript into words. One that is in `vocabulary` is not changed.

    Other words get the spelling of `vocabulary` or, if it lacks them, its usual case.
    """

    def __init__(self, vocabulary: Collection[str] = ()) -> None:
        self._vocabulary = vocabulary

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """The words by their folded form. Of several, the one in lower case counts."""
        return {word.translate(_APOSTROPHES).casefold(): word for word in sorted(self._vocabulary)}

    @cached_property
    def _is_upper_case(self) -> bool:
        return sum(word.isupper() - word.islower() for word in self._vocabulary) > 0

    @cached_property
    def _language(self) -> str:
        """The language that has the most words for digits in the vocabulary; by default English."""

        def count_known_digits(language: str) -> int:
            return sum(num2words(n, lang=language).casefold() in self._spellings for n in range(10))

        best = max([_ENGLISH, *sorted(CONVERTER_CLASSES)], key=count_known_digits)
        return best if count_known_digits(best) > 5 else _ENGLISH

    def _find_word(self, text: str) -> str | None:
        """Look `text` up with as much of its punctuation as possible, as in "'em" and "Mr."."""
        for form in (text, *(_strip_punctuation(text, kept) for kept in ("'.", "'", ""))):
            if form in self._vocabulary:
                return form
            if word := self._spellings.get(form.casefold()):
                return word
        return None

    def _iterate_words(self, token: str) -> Iterator[str]:
        text = unicodedata.normalize("NFKC", token.translate(_APOSTROPHES))
        text = re.sub(r"^(\W?)-(?=\d)", rf"\1{_MINUS}", text)
        if (word := self._find_word(text)) and _strip_punctuation(text):
            yield word
            return
        if re.search(r"\d[.,]\d|[$£€]", text) and self._language != _ENGLISH:
            yield _strip_punctuation(text)  # It stays unknown.
            return
        text = _NUMBER.sub(lambda match: _read_number(match, self._language), text)
        for piece in _split_at_punctuation(text):
            is_symbol = piece in _SYMBOL_WORDS and self._language == _ENGLISH
            part = _SYMBOL_WORDS[piece] if is_symbol else piece
            if stripped := _strip_punctuation(part):
                yield self._find_word(part) or (
                    stripped.upper() if self._is_upper_case else stripped.lower()
                )

    def normalise_tokens(self, tokens: Sequence[str]) -> list[list[str]]:
        """Return the words of each token: none for punctuation and for bracketed noises."""
        results: list[list[str]] = []
        noise_end = 0
        for index, token in enumerate(tokens):
            is_known = token in self._vocabulary and index >= noise_end
            if not is_known and index >= noise_end and (closing := _BRACKETS.get(token[:1])):
                ends = (i + 1 for i in range(index, len(tokens)) if closing in tokens[i])
                noise_end = next(ends, 0)
            if index < noise_end:
                results.append([])
            else:
                results.append([token] if is_known else list(self._iterate_words(token)))
        return results
