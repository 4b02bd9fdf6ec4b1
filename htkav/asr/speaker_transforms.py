"""The CMLLR transform of one stream of a speaker, as both training and decoding estimate it."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from htkav.formats.models import Mixture
from htkav.formats.parameters import Features
from htkav.formats.transforms import AffineMap
from htkav.hmm.adaptation.cmllr import CmllrEstimator
from htkav.steps.alignment import StateIndex, StateSegment
from htkav.utils.choices import Modality

# Video is upsampled to the frame rate of the audio, so its frames are less independent.
_PRIOR_FRAME_COUNTS = {Modality.AUDIO: 300, Modality.VISUAL: 1200}
_MAX_FRAME_COUNT = 60_000  # More of a speaker's frames do not improve one matrix.
_ITERATION_COUNT = 2


class StreamAdapter:
    """Estimates speakers' transforms of one stream from their aligned speech, without the pauses.

    Args:
        states: The states of the models that align.
        mixtures: The density, by the index of the state, that transformed frames are to have.
        modalities: Those of the stream.
    """

    def __init__(
        self, states: StateIndex, mixtures: Sequence[Mixture], modalities: Collection[Modality]
    ) -> None:
        self._states = states
        speech_states = np.flatnonzero(~states.is_pause).tolist()
        self._speech_indices = np.cumsum(~states.is_pause) - 1
        self._estimator = CmllrEstimator(
            [mixtures[index] for index in speech_states],
            max(_PRIOR_FRAME_COUNTS[modality] for modality in modalities),
        )
        has_components = any(len(mixture.components) > 1 for mixture in mixtures)
        self._iteration_count = _ITERATION_COUNT if has_components else 1

    def estimate_transform(
        self, utterances: Iterable[tuple[Sequence[StateSegment], Features]]
    ) -> AffineMap | None:
        """Return the transform for the alignments and frames of a speaker, if any are speech."""
        states = []
        frames = []
        frame_count = 0
        for segments, values in utterances:
            frame_states = self._states.get_frame_states(segments)
            is_speech = ~self._states.is_pause[frame_states]
            states.append(self._speech_indices[frame_states[is_speech]])
            frames.append(values[is_speech])
            frame_count += len(frames[-1])
            if frame_count > _MAX_FRAME_COUNT:
                break
        if not frame_count:
            return None
        return self._estimator.estimate_transform(
            np.concatenate(frames), np.concatenate(states), self._iteration_count
        )
