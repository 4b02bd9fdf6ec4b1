"""Choosing the tiers of a TextGrid that hold the words or the phones."""

import re
from collections.abc import Mapping, Sequence
from itertools import permutations
from pathlib import Path

from htkav.corpus.label_lines import create_word_labels
from htkav.errors import HtkavError
from htkav.formats.labels import Label
from htkav.formats.textgrid import read_textgrid

# The words in a tier's name that tell its kind, among them those of MFA and MAUS. The first kind
# that matches counts: "ORT-MAU" holds words, "KAN-MAU" pronunciations, and "MAU" phones.
_KIND_NAMES = {
    "annotations": "kan kas mas note notes comment comments translation translations gloss glosses "
    "syllable syllables syll tone tones stress pos prosody tobi events noise",
    "words": "word words wrd ort",
    "phones": "phone phones phoneme phonemes phon phonetic phonetics phn pho mau",
    "utterances": "utterance utterances sentence sentences transcript transcription text "
    "trn tr2 tro",
}

Tiers = Mapping[str, Sequence[Label]]


def _classify_tier(name: str) -> tuple[str, str]:
    """Return the kind of a tier ("" if unknown), and the rest of its name, such as a speaker."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", name.strip())
    tokens = re.findall(r"[^\W_]+", spaced.casefold())
    for kind, kind_names in _KIND_NAMES.items():
        if keywords := set(tokens) & set(kind_names.split()):
            return kind, " ".join(token for token in tokens if token not in {*keywords, "mau"})
    return "", " ".join(tokens)


def _is_parallel(coarse: Sequence[Label], fine: Sequence[Label]) -> bool:
    """Return whether every interval of `coarse` starts and ends at boundaries of `fine`."""
    starts = {label.start for label in fine}
    ends = {label.end for label in fine}
    return all(label.start in starts and label.end in ends for label in coarse)


def _has_overlap(label: Label, others: Sequence[Label]) -> bool:
    start, end = label.start or 0, label.end or 0
    return any((other.start or 0) < end and start < (other.end or 0) for other in others)


def _select_tiers(path: Path, tiers: Tiers, *, phones: bool) -> list[str]:
    """Return the names of the tiers that together hold everything that was said."""
    kinds = {name: _classify_tier(name) for name, labels in tiers.items() if labels}
    by_kind = {
        kind: [name for name in kinds if kinds[name][0] == kind] for kind in (*_KIND_NAMES, "")
    }
    expected = "phones" if phones else "words"
    selected = by_kind[expected] or by_kind["words"]
    # Of each speaker's tiers, the finest is taken.
    for name in by_kind["utterances"] + by_kind[""]:
        speakers = {kinds[other][1] for other in selected if kinds[other][0]}
        labels = [label for other in selected for label in tiers[other]]
        is_covered = any(_has_overlap(label, labels) for label in tiers[name])
        if not (is_covered and speakers & {"", kinds[name][1]}):
            selected = [*selected, name]
    if kinds and not selected:
        raise HtkavError(f"{path}: none of its tiers {list(kinds)} holds {expected}")
    for first, second in permutations(selected, 2):
        if _is_parallel(tiers[first], tiers[second]):
            raise HtkavError(
                f'{path}: the tiers "{first}" and "{second}" share boundaries, so they may be two '
                f'speakers or two annotations of one; name the one to read "{expected}"'
            )
    return selected


def read_textgrid_words(path: Path, *, phones: bool = False) -> list[Label]:
    """Return the words, or the `phones`, of all speakers of a TextGrid, in order of time."""
    tiers = read_textgrid(path)
    intervals = [
        label for name in _select_tiers(path, tiers, phones=phones) for label in tiers[name]
    ]
    return [
        word
        for label in sorted(intervals, key=lambda label: label.start or 0)
        for word in create_word_labels([label.name], label.start, label.end, path)
    ]
