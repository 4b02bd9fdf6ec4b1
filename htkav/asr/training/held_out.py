"""Selecting the training utterances on which the weights of streams and words are fitted."""

from collections import defaultdict

import numpy as np

from htkav.asr.training.first_pass import TrainingRun

HELD_OUT_COUNT = 60
_MIN_HELD_OUT_COUNT = 5  # A predictor that is fitted on fewer is no better than the default.
_UTTERANCE_FRACTION = 0.1
_MAX_SPEAKER_FRACTION = 0.125  # Of the utterances: one of eight equal speakers can be held out.


def select_held_out_indices(run: TrainingRun, max_count: int = HELD_OUT_COUNT) -> list[int]:
    """Return the sorted indices of the held-out utterances, which depend only on the corpus.

    They are whole speakers, added until there are `max_count` utterances, if the speakers are
    known and some have at most an eighth of the data. Otherwise they are a random tenth of the
    utterances, up to `max_count`. A corpus of fewer than 50 utterances has none.
    """
    corpus = run.feature_set.corpus
    rng = np.random.default_rng(0)
    indices_by_speaker: dict[str | None, list[int]] = defaultdict(list)
    for index, utterance in enumerate(corpus):
        indices_by_speaker[utterance.speaker or None].append(index)
    target_count = min(int(_UTTERANCE_FRACTION * len(corpus)), max_count)
    if target_count < _MIN_HELD_OUT_COUNT:
        return []
    held_out: list[int] = []
    if None not in indices_by_speaker:
        groups = list(indices_by_speaker.values())
        for group_index in rng.permutation(len(groups)):
            extended = held_out + groups[group_index]
            if len(extended) <= _MAX_SPEAKER_FRACTION * len(corpus):
                held_out = extended
            if len(held_out) >= target_count:
                break
    if 2 * len(held_out) < target_count:
        held_out = rng.permutation(len(corpus))[:target_count].tolist()
    return sorted(held_out)
