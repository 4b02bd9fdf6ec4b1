"""Speaker-adaptive training: the training features under each speaker's CMLLR transform."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from htkav.asr.speaker_transforms import StreamAdapter
from htkav.asr.training.alignment_model import AlignmentModel
from htkav.formats.models import Mixture
from htkav.formats.parameters import Parameters
from htkav.hmm.adaptation.cmllr import transform_frames
from htkav.hmm.training.aligned import estimate_state_gaussians
from htkav.steps.trainer import VARIANCE_FLOOR
from htkav.utils.choices import Modality

# Yields the index and the features of each of some utterances: once for each of its copies.
UtteranceReader = Callable[[Sequence[int]], Iterable[tuple[int, Parameters]]]

_MAX_ESTIMATION_UTTERANCES = 500


def _estimate_target(aligned: AlignmentModel, read_utterances: UtteranceReader) -> list[Mixture]:
    """Return one Gaussian for each state, which stand in for models that are not trained yet."""
    utterances = (
        (aligned.get_frame_states(index), data.values)
        for index, data in read_utterances(list(aligned.alignments))
    )
    return estimate_state_gaussians(len(aligned.state_indices), utterances, VARIANCE_FLOOR).mixtures


def _group_copies(
    utterances: Iterable[tuple[int, Parameters]],
) -> Iterator[tuple[int, list[Parameters]]]:
    for index, group in groupby(utterances, itemgetter(0)):
        yield index, [data for _, data in group]


def adapt_utterances(
    aligned: AlignmentModel,
    read_utterances: UtteranceReader,
    modalities: Collection[Modality],
    mixtures: Sequence[Mixture] = (),
) -> Iterator[tuple[int, Parameters]]:
    """Yield the aligned utterances, speaker after speaker, under the transform of their speaker.

    Args:
        aligned: The states, and the alignment.
        read_utterances: Reads one stream. Each copy of a speaker gets its own transform.
        modalities: Those of the stream.
        mixtures: The density of each state that the features are adapted to. If there are none,
            one Gaussian for each state is estimated first.
    """
    adapter = StreamAdapter(
        aligned.states, mixtures or _estimate_target(aligned, read_utterances), modalities
    )
    speakers = defaultdict(list)
    for index in aligned.alignments:
        speakers[aligned.data.labelled[index].utterance.speaker or index].append(index)
    for indices in speakers.values():
        sample_indices = indices[:: 1 + len(indices) // _MAX_ESTIMATION_UTTERANCES]
        sample = dict(_group_copies(read_utterances(sample_indices)))
        alignments = [aligned.alignments[index] for index in sample]
        transforms = [
            adapter.estimate_transform(zip(alignments, (d.values for d in copy), strict=True))
            for copy in zip(*sample.values(), strict=True)
        ]
        is_read = sample_indices == indices
        for index, copies in sample.items() if is_read else _group_copies(read_utterances(indices)):
            for data, transform in zip(copies, transforms, strict=True):
                yield index, data._replace(values=transform_frames(data.values, transform))
