"""The fitted linear projection from the features of a stream to a model's observations."""

import hashlib
from typing import NamedTuple

import numpy as np

from htkav.formats.arrays import open_arrays, write_arrays
from htkav.formats.parameters import Features
from htkav.subspace.neighbours import compute_deltas, splice_frames
from htkav.utils.files import PathLike

_CHUNK_FRAMES = 4096  # Frames that are spliced at once.
_MIN_POWER = 1e-8
_PRIOR_FRAME_COUNT = 1000  # The mean of a few words says more about them than about their speaker.
_STANDARDISING_PRIOR_FRAME_COUNT = 50


class SpeakerMoments(NamedTuple):
    """The number of a speaker's frames, and the mean and the mean square of each column."""

    frame_count: int
    mean: Features
    power: Features

    @classmethod
    def measure(cls, frames: Features) -> SpeakerMoments:
        """Return the moments of `frames` (frame_count, dimension)."""
        return cls(len(frames), frames.mean(axis=0), np.square(frames).mean(axis=0))

    @property
    def variance(self) -> Features:
        """The variance of each column."""
        return np.maximum(self.power - self.mean**2, 0)


class Projection(NamedTuple):
    """Splice, subtract `mean`, multiply by `matrix` (spliced width, output width), add deltas.

    If `centred` is true, the utterance mean is subtracted first. If `normalised` is, each
    column is first divided by its root mean square over the speaker, or else over the utterance.
    If there is a `speaker_prior`, the mean of the training speakers, the offset of a known
    speaker's mean from it is subtracted first.

    If there is a `prior_variance` too, only the first `len(prior_variance)` columns are used. They
    get zero mean and unit variance over the speaker, or else over the utterance, by moments that
    are smoothed with those two priors.
    """

    mean: Features
    matrix: Features
    context: int = 0
    step: int = 1
    centred: bool = False
    deltas: int = 0  # The number of delta orders to append.
    delta_window: int = 2
    delta_step: int = 1
    normalised: bool = False
    speaker_prior: Features = np.zeros(0, np.float32)
    prior_variance: Features = np.zeros(0, np.float32)

    @property
    def fingerprint(self) -> str:
        """A hash of the fields. Released feature directories store one without the last three."""
        fields = self if self.uses_speakers else self[:-3]
        return hashlib.sha256(b"".join(np.asarray(f).tobytes() for f in fields)).hexdigest()[:16]

    @property
    def input_width(self) -> int:
        """The dimension of the input frames."""
        return len(self.mean) // (2 * self.context + 1)

    @property
    def width(self) -> int:
        """The dimension of the output frames."""
        return self.matrix.shape[1] * (1 + self.deltas)

    @property
    def uses_speakers(self) -> bool:
        """Whether the result depends on the moments of the speaker."""
        return self.normalised or bool(self.speaker_prior.size)

    def _standardise_frames(self, frames: Features, moments: SpeakerMoments) -> Features:
        columns = slice(len(self.prior_variance))
        weight = moments.frame_count / (moments.frame_count + _STANDARDISING_PRIOR_FRAME_COUNT)
        mean = weight * moments.mean[columns] + (1 - weight) * self.speaker_prior
        variance = weight * moments.variance[columns] + (1 - weight) * self.prior_variance
        return (frames[:, columns] - mean) / np.sqrt(variance + _MIN_POWER)

    def _normalise_frames(self, frames: Features, speaker: SpeakerMoments | None) -> Features:
        if self.prior_variance.size:
            return self._standardise_frames(frames, speaker or SpeakerMoments.measure(frames))
        if speaker and self.speaker_prior.size:
            weight = speaker.frame_count / (speaker.frame_count + _PRIOR_FRAME_COUNT)
            frames = frames - weight * (speaker.mean - self.speaker_prior)
        frames = frames - frames.mean(axis=0) if self.centred else frames
        if not self.normalised:
            return frames
        power = speaker.power if speaker else np.square(frames).mean(axis=0)
        return frames / np.sqrt(power + _MIN_POWER)

    def splice_frames(self, frames: Features, speaker: SpeakerMoments | None = None) -> Features:
        """Return the normalised, spliced `frames`, before `mean` and `matrix` are applied."""
        frames = self._normalise_frames(frames, speaker)
        return splice_frames(frames, context=self.context, step=self.step)

    def apply(self, frames: Features, speaker: SpeakerMoments | None = None) -> Features:
        """Project one utterance: (frame_count, input_width) -> (frame_count, width)."""
        frames = self._normalise_frames(frames, speaker)
        margin = self.context * self.step
        chunks = []
        for start in range(0, len(frames), _CHUNK_FRAMES):
            padded_start = max(start - margin, 0)
            spliced = splice_frames(
                frames[padded_start : start + _CHUNK_FRAMES + margin],
                context=self.context,
                step=self.step,
            )
            chunks.append(
                (spliced[start - padded_start :][:_CHUNK_FRAMES] - self.mean) @ self.matrix
            )
        blocks = [np.concatenate(chunks)]
        for _ in range(self.deltas):
            blocks.append(
                compute_deltas(blocks[-1], window=self.delta_window, step=self.delta_step)
            )
        return np.hstack(blocks)

    def write(self, path: PathLike) -> None:
        """Save as NumPy arrays under the names of the fields."""
        write_arrays(path, self._asdict())


def read_projection(path: PathLike) -> Projection:
    """Read a projection that `Projection.write` saved."""
    with open_arrays(path, "a projection") as arrays:
        fields = {name: value if value.ndim else value.item() for name, value in arrays.items()}
        return Projection(**fields)
