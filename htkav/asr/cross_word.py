"""The names of cross-word triphones whose phones carry their position in the word.

A dictionary spells "cat" as `k_B ae_I t_E`, and a word of one phone as `ah_S`. HVite forms names
such as `t_E-ah_S+sil` from those, and the HMM list maps each to a physical model.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from htkav.corpus.lexicon import SHORT_PAUSE, SILENCE
from htkav.formats.dictionary import Dictionary
from htkav.formats.names import join_context, split_context

CROSS_WORD_EXPANSION = {"FORCECXTEXP": "T", "ALLOWXWRDEXP": "T"}
POSITION_SUFFIXES = "_B", "_I", "_E", "_S"  # Begin, internal, end, singleton.


def add_positions(phones: Sequence[str]) -> tuple[str, ...]:
    """Return the phones of one word with their position suffixes."""
    if len(phones) == 1:
        return (f"{phones[0]}_S",)
    return f"{phones[0]}_B", *(f"{phone}_I" for phone in phones[1:-1]), f"{phones[-1]}_E"


def remove_position(phone: str) -> str:
    """Undo `add_positions` for one phone. Silence has no position."""
    return phone if phone == SILENCE else phone[:-2]


def list_triphones(dictionary: Dictionary) -> list[str]:
    """Return every triphone that a sequence of the words of `dictionary` and silence can have."""
    spellings = {
        tuple(phone for phone in entry.phones if phone not in (SILENCE, SHORT_PAUSE))
        for entries in dictionary.values()
        for entry in entries
    } - {()}
    lefts = sorted({SILENCE, *(phones[-1] for phones in spellings)})
    rights = sorted({SILENCE, *(phones[0] for phones in spellings)})
    windows = {
        ("", *phones, "")[index : index + 3] for phones in spellings for index in range(len(phones))
    }
    return [
        f"{left}-{phone}+{right}"
        for before, phone, after in sorted(windows)
        for left, right in product([before] if before else lefts, [after] if after else rights)
    ]


def create_hmm_list(triphones: Mapping[str, str]) -> dict[str, str]:
    """Return the physical name of `triphones`, of the pauses, and of names that lack a context.

    HVite needs those where an utterance starts or ends without silence.
    """
    hmm_list = {SILENCE: SILENCE, SHORT_PAUSE: SHORT_PAUSE, **triphones}
    for name in (name for name in triphones if SILENCE in name):
        left, phone, right = split_context(name)
        for contexts in product(*([None, c] if c == SILENCE else [c] for c in (left, right))):
            hmm_list[join_context(contexts[0], phone, contexts[1])] = triphones[name]
    return hmm_list


def find_nearest_models(names: Iterable[str], hmm_list: Mapping[str, str]) -> dict[str, str]:
    """Return, for each triphone of `names`, the physical model of the nearest one in `hmm_list`."""

    def list_keys(name: str) -> list[tuple[object, ...]]:
        """Return ever less specific descriptions of a triphone."""
        left, phone, right = split_context(name)
        before, base, after = map(remove_position, (left or SILENCE, phone, right or SILENCE))
        contexts = (before, after), (None, after), (before, None), (None, None)
        centres = (base, phone), (base,)
        return [(name,), *((centre, *pair) for pair in contexts for centre in centres)]

    models: dict[tuple[object, ...], str] = {}
    for name, physical_name in hmm_list.items():
        if name not in (SILENCE, SHORT_PAUSE):
            for key in list_keys(name):
                models.setdefault(key, physical_name)
    return {name: next(models[key] for key in list_keys(name) if key in models) for name in names}
