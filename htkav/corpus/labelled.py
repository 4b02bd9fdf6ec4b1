"""Utterances with their words read, and whether the words' times fit the recordings."""

import logging
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from htkav.corpus.corpus import Corpus
from htkav.corpus.failures import Failures
from htkav.corpus.lexicon import PAUSES
from htkav.corpus.normalisation import TextNormaliser
from htkav.corpus.utterance import Utterance
from htkav.corpus.vocabulary import Vocabulary
from htkav.errors import HtkavError, format_list, raise_all
from htkav.formats.labels import Label

_logger = logging.getLogger(__name__)

# The end of an utterance's labels, as a fraction of its duration. Microseconds give 0.1 at most,
# and samples at half the assumed rate 0.5, so the longer labels of a corpus must exceed that.
_MIN_COVERAGE = 0.11
_MAX_COVERAGE = 1.1
_MIN_CORPUS_COVERAGE = 0.55
_CORPUS_PERCENTILE = 90
_END_TOLERANCE = 1_000_000  # In 100 ns.
_MAX_LISTED_ERRORS = 10


class LabelledUtterance(NamedTuple):
    """An utterance, its words and its pauses with any times, and their origin for messages."""

    utterance: Utterance
    words: list[Label]
    pauses: list[Label]
    origin: str = ""

    def get_words(self) -> list[str]:
        """Return the words without their times."""
        return [label.name for label in self.words]

    def get_end_time(self) -> float | None:
        """Return the end of the last label in 100 ns, or None unless all labels have times."""
        labels = self.words + self.pauses
        if any(label.start is None or label.end is None for label in labels):
            return None
        return max((label.end or 0 for label in labels), default=None)


def collect_labels(
    corpus: Corpus, pauses: Collection[str] = PAUSES, *, phones: bool = False
) -> tuple[list[LabelledUtterance], list[str]]:
    """Return the utterances whose labels can be read, and the errors in the others."""
    if phones and corpus.label_source:
        corpus = corpus.add_labels(corpus.label_source, phones=True)
    labelled = []
    errors = []
    unmatched_errors = []
    unlabelled_ids = []
    for utterance in corpus:
        try:
            if not (transcript := utterance.transcript):
                if utterance.id in corpus.label_errors:
                    unmatched_errors.append(corpus.label_errors[utterance.id])
                else:
                    unlabelled_ids.append(utterance.id)
            elif not (labels := transcript.read_labels(phones=phones)):
                errors.append(f"{transcript.origin}: holds no labels")
            else:
                words = [label for label in labels if label.name not in pauses]
                silences = [label for label in labels if label.name in pauses]
                labelled.append(LabelledUtterance(utterance, words, silences, transcript.origin))
        except HtkavError as error:
            errors.append(str(error))
    errors[:0] = unmatched_errors[:_MAX_LISTED_ERRORS]
    if unlabelled_ids:
        source = corpus.label_source or "the corpus"
        errors.insert(0, f"{source}: has no labels for {format_list(unlabelled_ids)}")
    return labelled, errors


def read_labelled_utterances(corpus: Corpus) -> list[LabelledUtterance]:
    """Return every utterance with its words. Raise `HtkavError` for all that have none."""
    labelled, errors = collect_labels(corpus)
    raise_all(errors)
    return labelled


def normalise_labels(
    item: LabelledUtterance, normaliser: TextNormaliser, pause_words: Collection[str] = PAUSES
) -> tuple[LabelledUtterance, list[str | None]]:
    """Replace the tokens of `item` by their words, which divide the token's time equally.

    Returns:
        The utterance, and for each word its token, or None if it continues the one before.
    """
    words = []
    pauses = list(item.pauses)
    tokens: list[str | None] = []
    for label, parts in zip(item.words, normaliser.normalise_tokens(item.get_words()), strict=True):
        if not (names := [name for name in parts if name not in pause_words]):
            pauses.append(label)
            continue
        tokens += [label.name, *[None] * (len(names) - 1)]
        if names == [label.name]:
            words.append(label)
        elif label.start is None or label.end is None:
            words += map(Label, names)
        else:
            times = np.linspace(label.start, label.end, len(names) + 1).tolist()
            words += map(Label, names, times, times[1:], strict=False)
    return item._replace(words=words, pauses=pauses), tokens


def list_unknown_words(labelled: Iterable[LabelledUtterance], known: Collection[str]) -> list[str]:
    """Return the distinct words of `labelled` that are not `known`."""
    return list(dict.fromkeys(w for item in labelled for w in item.get_words() if w not in known))


def describe_unknown_words(
    labelled: Sequence[LabelledUtterance], vocabulary: Vocabulary
) -> dict[str, str]:
    """Return the reason for each utterance that has an unknown word, by its ID."""
    reasons = ((item, vocabulary.describe_unknown(item.get_words())) for item in labelled)
    return {item.utterance.id: f"{item.origin}: {reason}" for item, reason in reasons if reason}


def skip_unknown_words(
    labelled: Sequence[LabelledUtterance], reasons: dict[str, str], failures: Failures
) -> list[LabelledUtterance]:
    """Add the utterances of `reasons` to `failures`. Raise `HtkavError` if no other is left."""
    remaining = [item for item in labelled if item.utterance.id not in reasons]
    if not remaining:
        raise HtkavError(
            f"every utterance has an unknown word, as in {next(iter(reasons.values()))}"
        )
    for utterance_id, reason in reasons.items():
        failures.add(utterance_id, reason)
    return remaining


def select_timed_utterances(durations: Sequence[tuple[LabelledUtterance, float]]) -> set[str]:
    """Return the IDs of the utterances whose label times fit their durations, given in 100 ns."""
    coverages = []
    timed_ids = set()
    for item, duration in durations:
        if (end := item.get_end_time()) is not None:
            coverages.append(end / duration)
            if _MIN_COVERAGE * duration < end < _MAX_COVERAGE * duration + _END_TOLERANCE:
                timed_ids.add(item.utterance.id)
    if not coverages:
        return set()
    is_short = np.percentile(coverages, _CORPUS_PERCENTILE) < _MIN_CORPUS_COVERAGE
    if is_short or 2 * len(timed_ids) < len(coverages):
        _logger.warning(
            "the labels end at %.3g times the length of their recordings, so their times, which "
            "should be in 100 ns, are not used",
            np.median(coverages),
        )
        return set()
    return timed_ids
