"""A small artificial language, and the acoustic and articulatory targets of its sentences."""

from typing import NamedTuple

import numpy as np

from htkav.formats.models import FloatArray


class Phone(NamedTuple):
    """The targets of a phone: formants in Hz, and source gains and lip parameters from 0 to 1."""

    formants: tuple[float, float, float]
    voicing_gain: float
    noise_gain: float
    opening: float
    width: float
    teeth: float


# b, m and p share a viseme, as do d and n, so video-only recognition confuses some words.
PHONES = {
    "sil": Phone((500, 1500, 2500), 0, 0, 0.1, 0.5, 0),
    "a": Phone((750, 1200, 2600), 1, 0, 1.0, 0.6, 0.3),
    "e": Phone((500, 1900, 2600), 0.9, 0, 0.6, 0.8, 0.6),
    "i": Phone((290, 2300, 3000), 0.7, 0, 0.3, 1.0, 1.0),
    "o": Phone((480, 850, 2500), 0.9, 0, 0.7, 0.2, 0),
    "u": Phone((310, 750, 2300), 0.7, 0, 0.3, 0.0, 0),
    "b": Phone((200, 900, 2100), 0.1, 0, 0, 0.4, 0),
    "m": Phone((260, 1100, 2300), 0.35, 0, 0, 0.4, 0),
    "p": Phone((600, 1000, 2100), 0, 0.08, 0, 0.4, 0),
    "d": Phone((200, 1700, 2700), 0.1, 0.02, 0.3, 0.6, 0.8),
    "n": Phone((260, 1500, 2700), 0.35, 0, 0.3, 0.6, 0.8),
    "f": Phone((1500, 3500, 6000), 0, 0.05, 0.12, 0.6, 1.0),
    "s": Phone((4000, 5200, 6500), 0, 0.15, 0.2, 0.85, 1.0),
}
# A sentence has one word from each slot.
SLOTS = (("bada", "mani", "sufo"), ("fine", "dosu", "nosu"), ("pemo", "bemo", "sabi"))


class Sentence(NamedTuple):
    """The timing and the targets of one utterance.

    Attributes:
        words: Each word with its start and end time, in seconds.
        times: Times of the targets in seconds, of shape (target_count,).
        targets: Shape (target_count, 8): the fields of `Phone`, with one column for each formant.
    """

    words: list[tuple[str, float, float]]
    times: FloatArray
    targets: FloatArray

    def interpolate_targets(self, times: FloatArray) -> FloatArray:
        """Return the linearly interpolated targets at `times` (seconds), as (len(times), 8)."""
        return np.column_stack([np.interp(times, self.times, column) for column in self.targets.T])


def generate_sentence(
    words: list[str], duration_scale: float, rng: np.random.Generator
) -> Sentence:
    """Sample the phone durations and targets of a sentence, with silence at each end.

    Args:
        words: The words. Each letter is a key of `PHONES`.
        duration_scale: Factor applied to every phone's duration.
        rng: Source of the variation in durations and targets.
    """
    timed_words = []
    times = []
    targets = []
    time = 0.0
    for word in ["sil", *words, "sil"]:
        word_start = time
        for phone in ["sil"] if word == "sil" else word:
            base_duration = 0.22 if phone == "sil" else 0.12 if phone in "aeiou" else 0.08
            duration = base_duration * duration_scale * rng.uniform(0.8, 1.25)
            formants, voicing_gain, noise_gain, *lip_parameters = PHONES[phone]
            lip_targets = np.add(lip_parameters, rng.normal(0, 0.07, 3)).clip(0, 1.1)
            formant_targets = formants * rng.normal(1, 0.04, 3)
            targets += 2 * [[*formant_targets, voicing_gain, noise_gain, *lip_targets]]
            times += [time + 0.02, time + duration - 0.02]
            time += duration
        timed_words.append((word, word_start, time))
    return Sentence(timed_words, np.array(times), np.array(targets))
