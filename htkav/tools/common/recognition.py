"""What the two decoders, HVite and HDecode, share."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched, chain
from typing import NamedTuple

from htkav.formats.labels import Transcription
from htkav.hmm.decoding.search import SearchPath
from htkav.utils.parallel import map_in_processes

_FILES_PER_BATCH = 4
_MAX_UNBATCHED_FILE_COUNT = 50


class FileResult(NamedTuple):
    """The labels of a file (None if no path reaches the final node), and its line in the trace."""

    alternatives: Transcription | None
    summary: str = "No tokens survived to final node of network"


def format_summary(path: SearchPath, word_penalty: float, frame_count: int, activity: float) -> str:
    """Return the line that -T 1 prints for a file."""
    language_score = sum(span.language + span.word.weight + word_penalty for span in path.words)
    total_score = sum(span.score for span in path.words)
    acoustic_score = total_score - language_score
    return (
        "".join(span.word.word + " " for span in path.words)
        + f" ==  [{frame_count} frames] {total_score / frame_count:.4f} "
        + f"[Ac={acoustic_score:.1f} LM={language_score:.1f}] (Act={activity:.1f})"
    )


def decode_in_parallel[Job](
    decode_file: Callable[[Job], FileResult], jobs: Sequence[Job]
) -> Iterator[FileResult]:
    """Apply `decode_file` to `jobs` on all cores, and yield the results in order."""
    batch_size = _FILES_PER_BATCH if len(jobs) > _MAX_UNBATCHED_FILE_COUNT else 1
    batches = list(batched(jobs, batch_size, strict=False))
    return chain.from_iterable(
        map_in_processes(lambda batch: list(map(decode_file, batch)), batches)
    )
