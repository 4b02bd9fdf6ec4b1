"""Middle fusion: one two-stream model from two separately trained ones (Lucey 9.7 to 9.15)."""

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.models import Array, FloatArray, Hmm, State


def _exponentiate_transitions(hmm: Hmm, exponent: float) -> FloatArray:
    matrix = hmm.transitions.values
    return np.where(matrix > 0, matrix**exponent, 0)


def join_synchronous(audio: Hmm, visual: Hmm, audio_weight: float) -> Hmm:
    """Pair the states by index. The weighted transition rows can sum to less than 1."""
    if len(audio.states) != len(visual.states):
        counts = f"{len(audio.states)} audio states and {len(visual.states)} visual ones"
        raise HtkavError(f'"{audio.name}" has {counts}; train one with the other as --guide')
    weights = Array(np.array([audio_weight, 1 - audio_weight]))
    pairs = zip(audio.states, visual.states, strict=True)
    states = [
        State(audio_state.streams + visual_state.streams, weights)
        for audio_state, visual_state in pairs
    ]
    return Hmm(
        states,
        Array(
            _exponentiate_transitions(audio, audio_weight)
            * _exponentiate_transitions(visual, 1 - audio_weight)
        ),
        audio.name,
    )


def join_asynchronous(audio: Hmm, visual: Hmm, audio_weight: float) -> Hmm:
    """Build the product HMM: audio state i and visual state j have index i * visual_count + j."""
    audio_transitions = _exponentiate_transitions(audio, audio_weight)
    visual_transitions = _exponentiate_transitions(visual, 1 - audio_weight)
    weights = Array(np.array([audio_weight, 1 - audio_weight]))
    states = [State(a.streams + v.streams, weights) for a in audio.states for v in visual.states]
    emitting_indices = [
        i * len(visual_transitions) + j
        for i in range(1, len(audio_transitions) - 1)
        for j in range(1, len(visual_transitions) - 1)
    ]
    indices = [0, *emitting_indices, len(audio_transitions) * len(visual_transitions) - 1]
    return Hmm(
        states,
        Array(
            np.kron(audio_transitions, visual_transitions).astype(float)[np.ix_(indices, indices)]
        ),
        audio.name,
    )


JOIN_FUNCTIONS = {"sync": join_synchronous, "async": join_asynchronous}
