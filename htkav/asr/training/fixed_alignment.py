"""Training a stream on the states to which a fixed alignment assigns its frames.

Each state becomes a model of one state, whose data is that state's frames. So HERest never sees
two streams, which real HTK miscounts.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from htkav.asr.training.alignment_model import PRIOR_FRAME_COUNT, AlignmentModel, count_components
from htkav.formats.models import Mixture, State
from htkav.formats.parameters import Features, Parameters, write_parameters
from htkav.hmm.editing.mixtures import smooth_variances
from htkav.steps.trainer import MixtureTarget, Topology, Trainer

_logger = logging.getLogger(__name__)

_MAX_FILE_FRAMES = 2000
_MAX_BUFFERED_VALUES = 6_000_000


def train_state_densities(
    trainer: Trainer,
    aligned: AlignmentModel,
    utterances: Iterable[tuple[int, Parameters]],
    mixture_count: int | None,
    copy_count: int,
) -> dict[State, Mixture]:
    """Return an output density for each state of `aligned`.

    Args:
        trainer: A new trainer.
        aligned: The states, and the alignment.
        utterances: The index and the features of each utterance, `copy_count` times.
        mixture_count: The Gaussians of a state. If None, by its number of frames.
        copy_count: The clean and noisy copies of each utterance.
    """
    _logger.info("Training the %s models on the alignment", trainer.name)
    names = {state: f"s{index + 1}" for state, index in aligned.state_indices.items()}
    directory = trainer.workspace.create_directory(f"{trainer.name}/data")
    transcripts: dict[str, list[str]] = {}
    buffers: dict[State, list[Features]] = defaultdict(list)

    def flush_buffers() -> None:
        for state, segments in buffers.items():
            frames = np.concatenate(segments)
            for values in np.array_split(frames, -(-len(frames) // _MAX_FILE_FRAMES)):
                file = f"{directory}/{len(transcripts)}.htk"
                write_parameters(trainer.workspace / file, data._replace(values=values))
                transcripts[file] = [names[state]]
        buffers.clear()

    buffered_count = 0
    for index, data in utterances:
        for segment in aligned.alignments[index]:
            buffers[aligned.get_state(segment)].append(data.values[segment.start : segment.end])
        buffered_count += data.values.size
        if buffered_count > _MAX_BUFFERED_VALUES:
            flush_buffers()
            buffered_count = 0
    flush_buffers()

    counts = aligned.count_frames()
    frame_counts = {state: copy_count * counts[state] for state in names}
    trainer.set_transcripts(transcripts)
    topologies = dict.fromkeys(names.values(), Topology("single", 1))
    trainer.initialise_models(data.kind, data.values.shape[1], topologies, {})
    trainer.reestimate_models(1)
    targets = [
        MixtureTarget(count_components(frame_counts[s], mixture_count), name, 2)
        for s, name in names.items()
    ]
    trainer.split_mixtures(targets, pass_count=4)
    hmms = trainer.read_models().logical
    densities = {state: hmms[name].states[0].streams[0] for state, name in names.items()}
    smooth_variances(
        [(frame_counts[s], mixture) for s, mixture in densities.items()], PRIOR_FRAME_COUNT
    )
    return densities
