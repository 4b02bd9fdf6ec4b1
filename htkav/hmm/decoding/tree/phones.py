"""The contexts of all phones of a lexicon, and their models, computed in bulk."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkav.errors import HtkavError
from htkav.formats.dictionary import Dictionary
from htkav.formats.ngrams.model import IndexArray
from htkav.hmm.decoding.contexts import Context, ContextExpander, ExpansionConfig
from htkav.hmm.decoding.tree.lexicon import SHORT_PAUSE, SILENCE

# A context is the index of a phone. These two come first.
SILENCE_CONTEXT = 0
_NO_CONTEXT = 1


class PhoneTable(NamedTuple):
    """Pronunciations, concatenated.

    Attributes:
        names: The name of each phone index.
        words: The word of each row, in the original order.
        phone: The phone at each position.
        row: The original row of each position.
        context: The context that the phone gives to a neighbour in another word.
        left_context: Its left context, unless it is the first of its word.
        right_context: Its right context, unless it is the last.
        first_position: The position of each row's first phone.
        last_position: That of its last phone.
    """

    names: list[Context]
    words: NDArray[np.str_]
    phone: IndexArray
    row: IndexArray
    context: IndexArray
    left_context: IndexArray
    right_context: IndexArray
    first_position: IndexArray
    last_position: IndexArray

    @property
    def first_context(self) -> IndexArray:
        """The context that each row gives to the word before it."""
        return self.context[self.first_position]

    @property
    def last_context(self) -> IndexArray:
        """The context that each row gives to the word after it."""
        return self.context[self.last_position]

    def select_rows(self, rows: IndexArray) -> PhoneTable:
        """Return the table with its rows in another order."""
        return self._replace(
            first_position=self.first_position[rows], last_position=self.last_position[rows]
        )


class PhoneModels:
    """Selects physical models, and numbers them in `names`.

    Contexts cross words if `config` says so, or if silence is a context in the list, as HDecode
    requires. Otherwise they are HVite's.

    Args:
        hmm_list: The physical name of each logical model.
        dictionary: All pronunciations.
        config: HNet's settings.
    """

    def __init__(
        self, hmm_list: Mapping[str, str], dictionary: Dictionary, config: ExpansionConfig
    ) -> None:
        if SILENCE not in hmm_list:
            raise HtkavError(f'the silence model "{SILENCE}" is not in the HMM list', 8231)
        if has_silence_contexts(hmm_list):
            config = replace(config, force=True, cross_word=True)
        self._hmm_list = hmm_list
        self._expander = ContextExpander(hmm_list, dictionary, config)
        self.names = list(dict.fromkeys(hmm_list.values()))
        self._indices = {name: index for index, name in enumerate(self.names)}
        self.has_short_pause = SHORT_PAUSE in hmm_list

    def get_index(self, logical_name: str) -> int:
        """Return the index in `names` of the physical model of `logical_name`."""
        return self._indices[self._hmm_list[logical_name]]

    def tabulate_phones(
        self, spellings: Sequence[tuple[str, ...]], words: NDArray[np.str_]
    ) -> PhoneTable:
        """Find the word-internal contexts of each phone of `spellings`."""
        expander = self._expander
        sequence = list(chain.from_iterable(spellings))
        names: list[Context] = list(dict.fromkeys([SILENCE, None, *sequence]))
        indices = {name: index for index, name in enumerate(names)}
        phone = np.array([indices[name] for name in sequence])
        lengths = np.array(list(map(len, spellings)))
        row = np.repeat(np.arange(len(lengths)), lengths)
        last_position = np.cumsum(lengths) - 1
        is_context = np.array([expander.has_contexts(name) for name in names])[phone]
        outer_context = SILENCE_CONTEXT if expander.cross_word else _NO_CONTEXT
        own_context = np.where(is_context, phone, outer_context)

        def find_neighbours(step: int) -> IndexArray:
            """Return the context from the left if `step` is 1, or from the right if it is -1."""
            is_visible = is_context[::step] | (not expander.skips_context_free_phones)
            nearest = np.maximum.accumulate(np.where(is_visible, np.arange(len(phone)), -1))
            nearest = np.append(-1, nearest[:-1])
            is_inside = (nearest >= 0) & (row[::step][nearest] == row[::step])
            return np.where(is_inside, own_context[::step][nearest], outer_context)[::step]

        return PhoneTable(
            names,
            words,
            phone,
            row,
            own_context if expander.cross_word else np.full(len(phone), _NO_CONTEXT),
            find_neighbours(1),
            find_neighbours(-1),
            last_position - lengths + 1,
            last_position,
        )

    def _find_model(self, left: Context, phone: str, right: Context, word: object) -> int:
        expander = self._expander
        name = expander.get_model_name(left, phone, right)
        if name not in self._hmm_list:  # A list may have biphones where silence is the context.
            left, right = (None if context == SILENCE else context for context in (left, right))
            if (biphone := expander.get_model_name(left, phone, right)) in self._hmm_list:
                name = biphone
        return self.get_index(expander.check_model_name(str(word), name))

    def find_models(
        self, table: PhoneTable, positions: IndexArray, lefts: IndexArray, rights: IndexArray
    ) -> IndexArray:
        """Return the model of the phone at each of `positions`, between the given contexts."""
        names = list(table.names)
        if not self._expander.cross_word:
            names[SILENCE_CONTEXT] = None
        shape = (len(names),) * 3
        keys = np.ravel_multi_index((lefts, table.phone[positions], rights), shape)
        keys, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
        triples = np.column_stack(np.unravel_index(keys, shape)).tolist()
        words = table.words[table.row[positions[first_rows]]].tolist()
        models = [
            self._find_model(names[left], str(table.names[phone]), names[right], word)
            for (left, phone, right), word in zip(triples, words, strict=True)
        ]
        return np.array(models, np.intp)[inverse]


def has_silence_contexts(hmm_list: Mapping[str, str]) -> bool:
    """Return whether `hmm_list` has triphones after silence, as only a cross-word list does."""
    return any(name.startswith(f"{SILENCE}-") for name in hmm_list)
