"""HLEd's commands."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from htkav.errors import HtkavError, suggest_name
from htkav.formats.dictionary import Dictionary
from htkav.formats.edit_script import UNLIMITED_ARGUMENTS, Command
from htkav.formats.labels import Label, Transcription, get_level
from htkav.formats.names import get_base_phone
from htkav.language.sequences import (
    add_contexts,
    find_in_context,
    parse_context_rule,
    partition_by_pattern,
)

ARITIES = {
    **{
        "CH": (4, 4),
        "DC": (2, UNLIMITED_ARGUMENTS),
        "DE": (1, UNLIMITED_ARGUMENTS),
        "DL": (0, 1),
        "EX": (0, 0),
        "FG": (1, 1),
    },
    **{
        "FI": (3, 3),
        "IS": (2, 2),
        "IT": (0, 0),
        "LC": (0, 1),
        "ME": (2, UNLIMITED_ARGUMENTS),
        "ML": (1, 1),
    },
    **{
        "NB": (1, 1),
        "RC": (0, 1),
        "RE": (2, UNLIMITED_ARGUMENTS),
        "SB": (1, 1),
        "SO": (0, 0),
        "SP": (0, 0),
    },
    **{"TC": (0, 2), "WB": (1, 1)},
}


def _merge_levels(levels: list[list[Label]], line_indices: list[list[int]]) -> list[Label]:
    """Attach each higher-level label to the first lowest-level label that it spans."""
    labels = list(levels[0])
    for level, starts in zip(levels[1:], line_indices[1:], strict=True):
        index = 0
        for label, start in zip(level, starts, strict=True):
            while index < len(labels) and line_indices[0][index] < start:
                index += 1
            if index < len(labels):
                labels[index] = labels[index]._replace(
                    above=(*labels[index].above, (label.name, label.score))
                )
                index += 1
    return labels


class LabelEditor:
    """Applies an HLEd script to transcriptions. `found` counts the matches of FI commands.

    Args:
        script: The commands.
        dictionary: Pronunciations for EX, which without them splits labels at underscores.
        min_gap: FG fills only gaps longer than this, in units of 100 ns.
    """

    def __init__(
        self,
        script: Sequence[Command],
        dictionary: Dictionary | None = None,
        min_gap: float = 50000,
    ) -> None:
        self._dictionary = dictionary
        self._min_gap = min_gap
        self._command_groups = [
            (name, list(group)) for name, group in groupby(script, lambda c: c.name)
        ]
        self._context_sets = {
            c.arguments[0]: set(c.arguments[1:]) for c in script if c.name == "DC"
        }
        self._boundary_symbols = {
            kind: {c.arguments[0] for c in script if c.name == kind} for kind in ("WB", "NB", "SB")
        }
        self._ignores_contexts = any(command.name == "IT" for command in script)
        self.match_counts: Counter[tuple[str, ...]] = Counter()

    def edit(self, alternatives: Transcription) -> Transcription:
        """Return the edited alternatives of one transcription."""
        return [result for labels in alternatives for result in self._edit_alternative(labels)]

    def _edit_alternative(self, labels: list[Label]) -> Transcription:
        depth = 1 + max((len(label.above) for label in labels), default=0)
        if depth > 1:  # While levels are separate, `above` stores each label's original line index.
            levels = [get_level(labels, level) for level in range(depth)]
            for level, level_labels in enumerate(levels):
                lines = [index for index, label in enumerate(labels) if len(label.above) >= level]
                level_labels[:] = [
                    label._replace(above=(("", line),))
                    for label, line in zip(level_labels, lines, strict=True)
                ]
        else:
            levels = [labels]
        current_level = 0
        split_levels = False
        for name, commands in self._command_groups:
            if name == "CH" and current_level < len(levels):
                levels[current_level] = self._apply_context_changes(levels[current_level], commands)
                continue
            for _, arguments in commands:
                if name in ("ML", "DL") and arguments and not arguments[0].isdecimal():
                    raise HtkavError(f'{name} requires a level number, not "{arguments[0]}"', 1230)
                if name == "ML":
                    current_level = max(int(arguments[0]) - 1, 0)
                elif name == "DL":
                    level = int(arguments[0]) - 1 if arguments else current_level
                    levels = [
                        level_labels for index, level_labels in enumerate(levels) if index != level
                    ] or [[]]
                elif name == "SP":
                    split_levels = True
                elif current_level < len(levels):
                    levels[current_level] = self._apply_command(
                        name, arguments, levels[current_level]
                    )
        if depth == 1:
            return levels
        line_indices = [
            [int(label.above[0][1]) if label.above else -1 for label in level_labels]
            for level_labels in levels
        ]
        levels = [[label._replace(above=()) for label in level_labels] for level_labels in levels]
        return levels if split_levels else [_merge_levels(levels, line_indices)]

    def _find_matches(self, labels: list[Label], pattern: Sequence[str]) -> list[int]:
        names = [
            get_base_phone(label.name) if self._ignores_contexts else label.name for label in labels
        ]
        boundary = next(iter(self._boundary_symbols["SB"]), "")
        indices = find_in_context([boundary, *names, boundary], pattern, self._context_sets)
        return [index - 1 for index in indices if 0 < index <= len(labels)]

    def _apply_context_changes(self, labels: list[Label], commands: list[Command]) -> list[Label]:
        changed = list(labels)
        for _, (new_name, *pattern) in reversed(commands):
            for index in self._find_matches(labels, pattern):
                changed[index] = labels[index]._replace(name=new_name)
        return changed

    def _expand_label(self, label: Label) -> list[Label]:
        if self._dictionary is None:
            parts: Sequence[str] = label.name.split("_")
        elif label.name in self._dictionary:
            parts = self._dictionary[label.name][0].phones
        else:
            hint = suggest_name(label.name, self._dictionary)
            raise HtkavError(f'"{label.name}" is not in the dictionary{hint}', 1232)
        if label.start is None or label.end is None:
            return [Label(part, label.start, None, 0.0, label.above) for part in parts]
        duration = (label.end - label.start) / max(len(parts), 1)
        return [
            Label(
                part,
                label.start + index * duration,
                label.start + (index + 1) * duration,
                0.0,
                label.above,
            )
            for index, part in enumerate(parts)
        ]

    def _add_contexts(self, name: str, arguments: list[str], labels: list[Label]) -> list[Label]:
        symbols = self._boundary_symbols
        old_names = [label.name for label in labels]
        rule = parse_context_rule(name, arguments)._replace(
            boundaries=symbols["WB"], transparent=symbols["NB"]
        )
        names = add_contexts(old_names, rule)
        if not arguments and labels:
            names[0] = old_names[0]
            names[-1] = old_names[-1]
        elif name == "TC" and len(labels) == 1:
            names = add_contexts(old_names, rule._replace(right=False))
        return [Label(new_name, *label[1:]) for new_name, label in zip(names, labels, strict=True)]

    def _fill_gaps(self, filler_name: str, labels: list[Label]) -> list[Label]:
        filled: list[Label] = []
        for label in labels:
            end = filled[-1].end if filled else None
            if end is not None and label.start is not None and label.start - end > self._min_gap:
                filled.append(Label(filler_name, end, label.start))
            filled.append(label)
        return filled

    def _apply_command(self, name: str, arguments: list[str], labels: list[Label]) -> list[Label]:
        match name:
            case "DE":
                return [label for label in labels if label.name not in arguments]
            case "RE":
                new_name, *old_names = arguments
                return [
                    label._replace(name=new_name) if label.name in old_names else label
                    for label in labels
                ]
            case "ME":
                names = [label.name for label in labels]
                return [
                    labels[first_index]._replace(name=arguments[0], end=labels[end_index - 1].end)
                    if is_match
                    else labels[first_index]
                    for first_index, end_index, is_match in partition_by_pattern(
                        names, arguments[1:]
                    )
                ]
            case "EX":
                return [part for label in labels for part in self._expand_label(label)]
            case "IS":
                start = labels[0].start if labels else None
                end = labels[-1].end if labels else None
                return [Label(arguments[0], start, start), *labels, Label(arguments[1], end, end)]
            case "LC" | "RC" | "TC":
                return self._add_contexts(name, arguments, labels)
            case "SO":
                return sorted(labels, key=lambda label: label.start or 0.0)
            case "FG":
                return self._fill_gaps(arguments[0], labels)
            case "FI":
                self.match_counts[tuple(arguments)] += len(self._find_matches(labels, arguments))
        return labels
