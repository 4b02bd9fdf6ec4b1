"""Choosing the model for a phone in its context."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from htkav.errors import HtkavError
from htkav.formats.config import Config
from htkav.formats.dictionary import Dictionary
from htkav.formats.models import Hmm
from htkav.formats.names import join_context, split_context

Context = str | None


@dataclass(frozen=True)
class ExpansionConfig:
    """HNet's settings for context expansion."""

    allow: bool = True  # ALLOWCXTEXP
    force: bool = False  # FORCECXTEXP
    cross_word: bool = False  # ALLOWXWRDEXP
    context_free_word_boundary: bool = True  # CFWORDBOUNDARY
    left_only: bool = False  # FORCELEFTBI
    right_only: bool = False  # FORCERIGHTBI

    @classmethod
    def from_config(cls, config: Config) -> ExpansionConfig:
        """Read HNet's settings."""
        config = config.get_view("HNET")
        return cls(
            config.get_boolean("ALLOWCXTEXP", True),
            config.get_boolean("FORCECXTEXP"),
            config.get_boolean("ALLOWXWRDEXP"),
            config.get_boolean("CFWORDBOUNDARY", True),
            config.get_boolean("FORCELEFTBI"),
            config.get_boolean("FORCERIGHTBI"),
        )


class ContextExpander:
    """Selects no expansion, word-internal contexts or cross-word contexts, as HVite does."""

    def __init__(
        self, logical: Mapping[str, Any], dictionary: Dictionary, config: ExpansionConfig
    ) -> None:
        self._logical = logical
        self._config = config
        names = [split_context(name) for name in logical]
        self._uses_left = not config.right_only and any(left for left, _, _ in names)
        self._uses_right = not config.left_only and any(right for _, _, right in names)
        # Other phones, such as sp, are context-free: they neither have nor act as a context.
        self._context_phones = {phone for name in names if name[0] or name[2] for phone in name}
        self._context_phones.discard(None)
        pronunciations = {entry.phones for entries in dictionary.values() for entry in entries}
        is_closed = all(phone in logical for phones in pronunciations for phone in phones)
        is_forced = config.force or config.left_only or config.right_only
        self._is_enabled = config.allow and (is_forced or not is_closed)
        self.cross_word = False
        if self._is_enabled and config.cross_word:
            self.cross_word = is_forced or not all(
                self._get_model_name(phones, index, None, None) in logical
                for phones in pronunciations
                for index in range(len(phones))
            )

    def list_context_phones(self) -> list[Context]:
        """Return the phones that act as contexts across words."""
        return sorted(self._context_phones, key=str) if self.cross_word else []

    def find_context_phones(self, phones: Sequence[str]) -> list[int]:
        """Return the indices of those of `phones` that act as contexts across words."""
        if not self.cross_word:
            return []
        return [index for index, phone in enumerate(phones) if phone in self._context_phones]

    def _find_context(self, phones: Sequence[str], outer_context: Context) -> Context:
        for phone in phones:
            if phone in self._context_phones:
                return phone
            if not self.skips_context_free_phones:
                return None
        return outer_context

    @property
    def skips_context_free_phones(self) -> bool:
        """Whether a context is taken from beyond a context-free phone, and does not end there."""
        return self.cross_word or not self._config.context_free_word_boundary

    def has_contexts(self, phone: Context) -> bool:
        """Return whether `phone` depends on its neighbours and acts as their context."""
        return self._is_enabled and phone in self._context_phones

    def get_model_name(self, left: Context, phone: str, right: Context) -> str:
        """Return the logical name of `phone` between two contexts, which may not be listed."""
        if not self.has_contexts(phone):
            return phone
        name = join_context(
            left if self._uses_left else None, phone, right if self._uses_right else None
        )
        return phone if name not in self._logical and phone in self._logical else name

    def _get_model_name(
        self, phones: Sequence[str], index: int, left: Context, right: Context
    ) -> str:
        if not self._is_enabled:
            return phones[index]
        left = self._find_context(phones[:index][::-1], left)
        return self.get_model_name(
            left, phones[index], self._find_context(phones[index + 1 :], right)
        )

    def check_model_name(self, word: str, name: str) -> str:
        """Return `name`. Raise `HtkavError` if that model of `word` is not listed."""
        if name not in self._logical:
            raise HtkavError(
                f'the word "{word}" needs the model "{name}", which is not in the HMM list', 8231
            )
        return name

    def get_model(
        self, word: str, phones: Sequence[str], index: int, left: Context, right: Context
    ) -> Hmm:
        """Return the model for `phones[index]` of `word`, between contexts `left` and `right`."""
        name = self._get_model_name(phones, index, left, right)
        return self._logical[self.check_model_name(word, name)]
