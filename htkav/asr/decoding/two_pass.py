"""Adapting the features of a decoding workspace to their speakers, on the words of a first pass."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise

import numpy as np

from htkav.asr.decoding.search import Search, decode_words
from htkav.asr.decoding.workspace import DecodingWorkspace
from htkav.asr.speaker_transforms import StreamAdapter
from htkav.formats.parameters import UNITS_PER_SECOND
from htkav.hmm.adaptation.cmllr import transform_frames
from htkav.hmm.topology import compute_offsets
from htkav.steps.alignment import Alignments, StateIndex, align_states, write_networks

_logger = logging.getLogger(__name__)

_MIN_SPEECH_SECONDS = 3.0  # With less, the speaker-independent models do as well.


def align_sentences(
    decoding: DecodingWorkspace, sentences: Mapping[int, Sequence[str]]
) -> Alignments:
    """Align the utterances of `decoding`, by their indices, with `sentences`."""
    workspace = decoding.workspace
    write_networks(workspace, sentences)
    alignments = Alignments()
    words = (word for sentence in sentences.values() for word in sentence)
    period = decoding.model.pipeline.period
    for name, model_options, files in decoding.iterate_groups(words, sentences):
        align_states(workspace, name, model_options, files, period, alignments)
    return alignments


def _count_min_frames(decoding: DecodingWorkspace) -> float:
    return _MIN_SPEECH_SECONDS * UNITS_PER_SECOND / decoding.model.pipeline.period


def _list_adaptable_speakers(decoding: DecodingWorkspace) -> list[list[int]]:
    """Return the utterance indices of each speaker who may have enough speech to adapt to.

    An utterance of no known speaker is a speaker of its own. There are none unless the model is
    speaker-adaptive.
    """
    if not decoding.model.adaptive_definitions:
        return []
    speakers = defaultdict(list)
    for index in decoding.frame_counts:
        speakers[decoding.corpus[index].speaker or index].append(index)
    return [
        indices
        for indices in speakers.values()
        if sum(decoding.frame_counts[index] for index in indices) >= _count_min_frames(decoding)
    ]


def _adapt_to_speakers(
    decoding: DecodingWorkspace, speakers: Sequence[Sequence[int]], alignments: Alignments
) -> None:
    """Transform each stream of the speakers who have enough aligned speech.

    Args:
        decoding: Its data files are replaced, and it then runs the speaker-adaptive HMMs on them.
        speakers: The result of `_list_adaptable_speakers`.
        alignments: Those of the first pass. An utterance without one is transformed too.
    """
    model = decoding.model
    models = decoding.get_model_set(adaptive=True)
    states = StateIndex(models, model.units)
    modalities = model.pipeline.modalities
    groups = [[modality] for modality in modalities] if model.has_two_streams else [modalities]
    adapters = [
        StreamAdapter(states, [state.streams[stream] for state in states.indices], group)
        for stream, group in enumerate(groups)
    ]
    bounds = compute_offsets(list(models.widths))
    columns = [slice(start, end) for start, end in pairwise(bounds)]
    adapted_count = 0
    for indices in speakers:
        aligned = [index for index in indices if index in alignments]
        speech_count = sum(states.count_speech_frames(alignments[index]) for index in aligned)
        if speech_count < _count_min_frames(decoding):
            continue
        adapted_count += 1
        transforms = [
            adapter.estimate_transform(
                (alignments[index], decoding.read_data(index).values[:, columns[stream]])
                for index in aligned
                # The weight of the audio is 0 or 1 where stream 0 or 1 is unused, or missing.
                if decoding.audio_weights[index] != stream
            )
            for stream, adapter in enumerate(adapters)
        ]
        for index in indices:
            data = decoding.read_data(index)
            pairs = zip(columns, transforms, strict=True)
            streams = [transform_frames(data.values[:, part], affine) for part, affine in pairs]
            decoding.write_adapted_data(index, data._replace(values=np.hstack(streams)))
    _logger.info("Adapted to %d speakers or recordings", adapted_count)


def adapt_to_transcripts(
    decoding: DecodingWorkspace, sentences: Mapping[int, Sequence[str]]
) -> None:
    """Adapt to the speakers of `decoding`, if its model can, on the words of each utterance."""
    if speakers := _list_adaptable_speakers(decoding):
        selected = {index: sentences[index] for index in chain(*speakers)}
        _adapt_to_speakers(decoding, speakers, align_sentences(decoding, selected))


def adapt_to_hypotheses(decoding: DecodingWorkspace, search: Search) -> None:
    """Adapt to the speakers of `decoding`, if its model can, on the words that `search` finds."""
    if speakers := _list_adaptable_speakers(decoding):
        sentences = decode_words(decoding, search, chain(*speakers))
        _adapt_to_speakers(decoding, speakers, align_sentences(decoding, sentences))
