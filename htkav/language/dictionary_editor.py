"""HDMan's commands."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from htkav.errors import HtkavError
from htkav.formats.dictionary import Pronunciation
from htkav.formats.edit_script import UNLIMITED_ARGUMENTS, Command
from htkav.language.sequences import (
    add_contexts,
    find_in_context,
    parse_context_rule,
    partition_by_pattern,
)

ARITIES = {
    **{
        "AS": (1, UNLIMITED_ARGUMENTS),
        "CR": (4, 4),
        "DC": (2, UNLIMITED_ARGUMENTS),
        "DD": (1, UNLIMITED_ARGUMENTS),
        "DP": (1, UNLIMITED_ARGUMENTS),
        "DS": (1, 1),
    },
    **{
        "DW": (1, UNLIMITED_ARGUMENTS),
        "FW": (1, UNLIMITED_ARGUMENTS),
        "IR": (0, 0),
        "LC": (0, 1),
        "LP": (0, 0),
        "LW": (0, 0),
    },
    **{
        "MP": (2, UNLIMITED_ARGUMENTS),
        "RC": (0, 1),
        "RP": (2, UNLIMITED_ARGUMENTS),
        "RS": (1, 1),
        "RW": (2, UNLIMITED_ARGUMENTS),
        "SP": (2, UNLIMITED_ARGUMENTS),
    },
    **{"TC": (0, 2), "UP": (0, 0), "UW": (0, 0)},
}


class SourcedPronunciation(NamedTuple):
    """A pronunciation, and the name of its source dictionary."""

    entry: Pronunciation
    source: str

    def replace_phones(self, phones: Sequence[str]) -> SourcedPronunciation:
        """Return a copy with `phones` as its pronunciation."""
        return SourcedPronunciation(Pronunciation(tuple(phones), *self.entry[1:]), self.source)


class DictionaryEditor:
    """Applies an HDMan script to words. Contexts do not cross the phones in `boundaries`."""

    def __init__(self, script: Sequence[Command], boundaries: Collection[str] = ()) -> None:
        self._script = script
        self._boundaries = boundaries
        self._context_sets = {
            c.arguments[0]: set(c.arguments[1:]) for c in script if c.name == "DC"
        }
        self.raw = any(command.name == "IR" for command in script)
        self.changes_spelling = any(command.name in ("LW", "RW", "UW") for command in script)

    def edit(
        self, word: str, entries: list[SourcedPronunciation]
    ) -> tuple[str, list[SourcedPronunciation]]:
        """Return the edited word and its pronunciations, which are empty if it is deleted."""
        if self.changes_spelling:  # Keep the original spelling as the output symbol.
            entries = [
                e._replace(entry=e.entry._replace(output=word)) if e.entry.output is None else e
                for e in entries
            ]
        for command_name, arguments in self._script:
            if command_name in ("LW", "UW"):
                word = word.lower() if command_name == "LW" else word.upper()
            elif command_name == "RW":
                word = arguments[0] if word in arguments[1:] else word
            elif command_name == "DW":
                entries = [] if word in arguments else entries
            elif command_name == "DD" and word == arguments[0]:
                prefix = tuple(arguments[1:])
                deleted = next(
                    (e for e in entries if e.entry.phones[: len(prefix)] == prefix), None
                )
                entries = [e for e in entries if e is not deleted]
            elif command_name == "DS":
                entries = [e for e in entries if e.source != arguments[0]] or entries[:1]
            elif command_name == "AS":
                variants = [
                    e.replace_phones([*e.entry.phones, phone])
                    for e in entries[::-1]
                    for phone in arguments[1:]
                ]
                entries = [
                    e.replace_phones([*e.entry.phones, arguments[0]]) for e in entries
                ] + variants
            else:
                entries = [
                    e.replace_phones(
                        self._edit_phones(command_name, arguments, word, e.entry.phones)
                    )
                    for e in entries
                ]
        return word, entries

    def _edit_phones(
        self, command_name: str, arguments: list[str], word: str, phones: Sequence[str]
    ) -> Sequence[str]:
        match command_name:
            case "CR":
                changed = list(phones)  # Left contexts are matched after replacement.
                for index in find_in_context(phones, ["*", arguments[2], "*"], self._context_sets):
                    if index in find_in_context(changed, arguments[1:], self._context_sets):
                        changed[index] = arguments[0]
                return changed
            case "DP":
                return [phone for phone in phones if phone not in arguments]
            case "FW" if word in arguments:
                return [f"{word}.{phone}" for phone in phones]
            case "LC" | "RC" | "TC":
                rule = parse_context_rule(command_name, arguments)._replace(
                    boundaries=self._boundaries
                )
                return add_contexts(phones, rule)
            case "LP" | "UP":
                return list(map(str.lower if command_name == "LP" else str.upper, phones))
            case "MP" if arguments[1] in phones:
                return [
                    arguments[0] if is_match else phones[index]
                    for index, _, is_match in partition_by_pattern(phones, arguments[1:])
                ]
            case "RP":
                return [arguments[0] if phone in arguments[1:] else phone for phone in phones]
            case "RS":
                if arguments != ["cmu"]:
                    raise HtkavError(
                        f'RS supports only the stress system "cmu", not "{arguments[0]}"', 1450
                    )
                return [p[:-1] if len(p) > 1 and p[-1].isdigit() else p for p in phones]
            case "SP":
                return [q for p in phones for q in (arguments[1:] if p == arguments[0] else [p])]
        return phones
