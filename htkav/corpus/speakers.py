"""The speaker of each utterance, by a mask, a list, or its directory."""

import logging
import re
from collections import Counter, defaultdict
from pathlib import Path

from htkav.corpus.matching import STREAM_DIRECTORIES, UtterancePaths
from htkav.corpus.utterance_values import read_utterance_values
from htkav.errors import HtkavError, format_list
from htkav.formats.names import match_mask
from htkav.utils.text import normalise_text

_logger = logging.getLogger(__name__)

_DIRECTORY_RULE = re.compile(r"folder(?::([1-9]\d?))?")
_MAX_LOGGED_SPEAKERS = 30


def _extend_field(text: str, start: int, end: int) -> tuple[str, bool]:
    """Extend `text[start:end]` to whole runs of digits or letters.

    Returns:
        The extended text, and whether a separator follows it.
    """

    def is_same_class(first: str, second: str) -> bool:
        return (first + second).isdecimal() or (first + second).isalpha()

    while start > 0 and is_same_class(text[start - 1], text[start]):
        start -= 1
    while end < len(text) and is_same_class(text[end - 1], text[end]):
        end += 1
    return text[start:end], text[end : end + 1] in ("/", "_", "-", " ")


def _apply_mask(mask: str, utterances: UtterancePaths) -> dict[str, str]:
    speakers = {}
    fields: dict[str, set[tuple[str, bool]]] = defaultdict(set)
    for utterance_id, paths in utterances.items():
        name = normalise_text(utterance_id)
        candidates = [name, f"{name}.rec", f"/{name}.rec"]
        candidates += [normalise_text(str(path.absolute())) for path in paths]
        match = next(filter(None, (match_mask(mask, text) for text in candidates)), None)
        if not match:
            raise HtkavError(f'{mask}: gives no speaker for "{utterance_id}"')
        speakers[utterance_id] = speaker = "".join(match.groups())
        fields[speaker].add(_extend_field(match.string, match.start(1), match.end(len(speaker))))
    for speaker, extended in fields.items():
        names = sorted({name for name, _ in extended})
        is_delimited = all(has_separator for _, has_separator in extended)
        has_numbers_of_two_widths = speaker[-1].isdecimal() and len(set(map(len, names))) > 1
        if len(names) > 1 and (is_delimited or has_numbers_of_two_widths):
            raise HtkavError(
                f'{mask}: takes {format_list(names)} for one speaker, "{speaker}"; '
                'give "folder", or a file of lines `ID speaker`'
            )
    return speakers


def _get_directories(utterance_id: str, paths: list[Path]) -> list[str]:
    """Return the directories of an ID or, if it has none, the one that its file lies in."""
    directories = utterance_id.split("/")[:-1]
    if not directories and paths:
        parents = paths[0].absolute().parent.parts[1:]
        directories = [name for name in parents if name.lower() not in STREAM_DIRECTORIES][-1:]
    return list(map(normalise_text, directories))


def _select_directory(rule: str, level: int | None, utterances: UtterancePaths) -> dict[str, str]:
    directories = {name: _get_directories(name, list(paths)) for name, paths in utterances.items()}
    if level is None:
        depth = max(map(len, directories.values()))
        counts = [
            len({parts[index] for parts in directories.values() if index < len(parts)})
            for index in range(depth)
        ]
        varying = [index for index in range(depth) if counts[index] > 1] or list(range(depth))
        if len(varying) > 1:
            example = next(name for name, parts in directories.items() if len(parts) == depth)
            options = [f'folder:{i + 1} for "{directories[example][i]}"' for i in varying]
            raise HtkavError(
                f'{rule}: several directories of "{example}" may be the speaker; give '
                + " or ".join(options)
            )
        level = 1 + sum(varying)
    if missing := [name for name, parts in directories.items() if len(parts) < level]:
        raise HtkavError(f'{rule}: gives no speaker for "{missing[0]}"')
    return {name: parts[level - 1] for name, parts in directories.items()}


def find_speakers(rule: str, utterances: UtterancePaths) -> dict[str, str]:
    """Return the speaker of each utterance by its ID, and log the speakers that were found.

    Args:
        rule: An HTK mask such as `%%%/*`; a file of lines `ID speaker`, or a table with such
            columns; `folder`; or `folder:N` for the N-th directory of the ID.
        utterances: The paths of each utterance's files.

    Raises:
        HtkavError: The rule gives no speaker for an utterance, or is ambiguous.
    """
    directory_match = _DIRECTORY_RULE.fullmatch(rule)
    if Path(rule).is_file() or not (directory_match or "%" in rule):
        speakers = read_utterance_values(Path(rule), "speaker", utterances)
    elif directory_match:
        level = int(directory_match[1]) if directory_match[1] else None
        speakers = _select_directory(rule, level, utterances)
    else:
        speakers = _apply_mask(normalise_text(rule), utterances)
    counts = [f"{name} ({count})" for name, count in sorted(Counter(speakers.values()).items())]
    _logger.info("Speakers (utterances): %s", format_list(counts, _MAX_LOGGED_SPEAKERS))
    return speakers
