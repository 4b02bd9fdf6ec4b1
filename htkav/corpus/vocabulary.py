"""Words that have no pronunciation or no model. Each fails only what needs it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from htkav.errors import suggest_name

_MAX_HINT_COUNT = 10  # A hint searches the whole dictionary.


@dataclass
class Vocabulary:
    """The known `words`, their `description`, and the words that need each untrained phone."""

    words: Collection[str]
    description: str
    untrained_phones: Mapping[str, Sequence[str]] = field(default_factory=dict)
    _reasons: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._phones = {w: phone for phone, words in self.untrained_phones.items() for w in words}

    def _get_reason(self, word: str) -> str:
        if phone := self._phones.get(word):
            return f'"{word}" has the phone "{phone}", for which there is no trained model'
        if word not in self._reasons:
            hint = suggest_name(word, self.words) if len(self._reasons) < _MAX_HINT_COUNT else ""
            self._reasons[word] = f'"{word}" is not in {self.description}{hint}'
        return self._reasons[word]

    def describe_unknown(self, words: Iterable[str]) -> str:
        """Return why each unknown one of `words` cannot be used, or "" if all are known."""
        return "; ".join(self._get_reason(w) for w in dict.fromkeys(words) if w not in self.words)
