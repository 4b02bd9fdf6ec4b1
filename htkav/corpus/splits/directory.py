"""A directory of lists that divide a corpus. Its index keeps the IDs of the listed files."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from htkav.corpus.failures import Failures
from htkav.corpus.utterance import Utterance
from htkav.formats.script import write_script
from htkav.utils.files import normalise_path
from htkav.utils.indexes import Index
from htkav.utils.manifests import is_output_directory
from htkav.utils.output_directory import open_output_directory
from htkav.utils.output_guard import OutputGuard

_PURPOSE = "split"
_INDEX_NAME = f"{_PURPOSE}.json"


class _SplitIndex(Index):
    ids: dict[str, str]  # By the absolute path.


def _list_paths(utterance: Utterance) -> list[str]:
    """Return the files to list. Those of a failed extraction would mix recordings with features."""
    sources = utterance.features if utterance.features or utterance.errors else utterance.recordings
    return [str(normalise_path(path)) for path in sources.values() if isinstance(path, Path)]


def write_split_directory(
    path: Path, lists: Mapping[str, Sequence[Utterance]], guard: OutputGuard
) -> Failures:
    """Write `NAME.scp` for each of `lists`. Return the utterances that have no file to list."""
    ids: dict[str, str] = {}
    rows: dict[str, list[str]] = {f"{name}.scp": [] for name in lists}
    failures = Failures()
    for listed, utterances in zip(rows.values(), lists.values(), strict=True):
        for utterance in utterances:
            if utterance.is_segment or not (paths := _list_paths(utterance)):
                reason = "is not a whole file, so no list can name it"
                failures.add(utterance.id, next(iter(utterance.errors.values()), reason))
            else:
                listed += paths
                ids |= dict.fromkeys(paths, utterance.id)
    with open_output_directory(path, _PURPOSE, guard) as directory:
        directory.check([*rows, _INDEX_NAME])
        directory.remove_stale(set(directory.get_names()) - {*rows, _INDEX_NAME})
        directory.write(_INDEX_NAME, _SplitIndex(ids=ids).write)
        for name, listed in rows.items():
            directory.write(name, partial(write_script, rows=listed))
    return failures


def read_split_ids(directory: Path) -> dict[str, str]:
    """Return the ID of each absolute path that the lists in `directory` name, if it is a split."""
    if not (is_output_directory(directory, _PURPOSE) and (directory / _INDEX_NAME).is_file()):
        return {}
    return _SplitIndex.read(directory / _INDEX_NAME).ids
