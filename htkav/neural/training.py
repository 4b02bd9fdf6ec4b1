"""Training the encoder to classify frames. This module needs PyTorch."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from htkav.neural.batches import BATCH_FRAME_COUNT, Batch, BatchSampler, Example
from htkav.neural.export import export_encoder, load_weights
from htkav.neural.model import LipEncoder, initialise_weights
from htkav.neural.muon import Muon
from htkav.neural.network import BOTTLENECK_SIZE, Network
from htkav.utils.files import open_atomic
from htkav.utils.parallel import get_job_count, map_in_threads

_logger = logging.getLogger(__name__)

_DEFAULT_FRAME_COUNT = 1_300_000  # Frames that training processes, within the limits on epochs.
_MIN_DEFAULT_EPOCHS = 10
_MAX_DEFAULT_EPOCHS = 80
_MAX_LEARNING_RATE = 4e-3
_WARM_UP_FRACTION = 0.1
_WEIGHT_DECAY = 0.05
_LABEL_SMOOTHING = 0.1
_CHECKPOINT_INTERVAL_SECONDS = 20


class _Classifier(nn.Module):
    def __init__(self, class_counts: Sequence[int]) -> None:
        super().__init__()
        self.encoder = LipEncoder()
        self.heads = nn.ModuleList(nn.Linear(BOTTLENECK_SIZE, count) for count in class_counts)

    def compute_loss(self, batch: Batch, generator: torch.Generator) -> Tensor:
        images, sequence_indices, targets, weights = (
            torch.from_numpy(array).to(generator.device) for array in batch
        )
        images = images.contiguous(memory_format=torch.channels_last)
        features = self.encoder(images, sequence_indices, generator)
        losses = []
        for task_index, head in enumerate(self.heads):
            logits = head(features)
            distribution = torch.zeros_like(logits).scatter_add_(
                1, targets[..., task_index], weights
            )
            losses.append(
                nn.functional.cross_entropy(logits, distribution, label_smoothing=_LABEL_SMOOTHING)
            )
        return torch.stack(losses).sum()


def _create_optimisers(classifier: _Classifier) -> list[torch.optim.Optimizer]:
    """Return Muon for the weights of the hidden layers, and AdamW for the other parameters."""
    _, *hidden = (weight for weight in classifier.encoder.parameters() if weight.ndim > 1)
    others = [p for p in classifier.parameters() if not any(p is weight for weight in hidden)]
    adam = torch.optim.AdamW(others, weight_decay=_WEIGHT_DECAY, fused=True)
    return [Muon(hidden, _WEIGHT_DECAY), adam]


def _count_steps(examples: Sequence[Example], epoch_count: int | None) -> int:
    frame_count = sum(example.length + 1 for example in examples)
    default_count = np.clip(
        _DEFAULT_FRAME_COUNT / frame_count, _MIN_DEFAULT_EPOCHS, _MAX_DEFAULT_EPOCHS
    )
    return int(np.ceil((epoch_count or default_count) * frame_count / BATCH_FRAME_COUNT))


def _compute_learning_rate(progress: float) -> float:
    """Return one cycle's rate at `progress` from 0 to 1: a linear rise and a cosine decay."""
    decay = (1 + np.cos(np.pi * progress)) / 2
    return _MAX_LEARNING_RATE * float(min(progress / _WARM_UP_FRACTION, decay))


@contextlib.contextmanager
def _use_threads(thread_count: int) -> Iterator[None]:
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True):
            yield
    finally:
        torch.set_num_threads(previous_count)


def train_network(
    examples: Sequence[Example],
    network: Network,
    checkpoint_path: Path,
    track_progress: Callable[[Iterable[int], int, str], Iterable[int]],
    *,
    epoch_count: int | None = None,
    seed: int = 0,
) -> Network:
    """Train on a GPU if there is one.

    Args:
        examples: The training data.
        network: Describes the input. If it has an ONNX model, training starts from its weights.
        checkpoint_path: Gets the state at intervals. If it exists, training resumes from it, and
            gives the weights of an uninterrupted run.
        track_progress: Passes on the steps, and gets their number and a title.
        epoch_count: The passes over the data. If None, more for a smaller corpus.
        seed: Of the initial weights and the batches.

    Returns:
        `network` with the trained model.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    class_counts = np.max([example.targets.max(axis=0) for example in examples], axis=0) + 1
    classifier = _Classifier(class_counts.tolist())
    initialise_weights(classifier, torch.Generator().manual_seed(seed))
    if network.content:
        load_weights(classifier.encoder, network.content)
    classifier.to(device, memory_format=torch.channels_last)
    optimisers = _create_optimisers(classifier)
    stateful: list[nn.Module | torch.optim.Optimizer] = [classifier, *optimisers]
    step_count = _count_steps(examples, epoch_count)
    first_step = 0
    if checkpoint_path.exists():
        first_step, *states = torch.load(checkpoint_path, device, weights_only=True)
        for item, state in zip(stateful, states, strict=True):
            item.load_state_dict(state)
        _logger.info("Resuming the network's training at step %d of %d", first_step, step_count)

    sampler = BatchSampler(examples, network)
    generator = torch.Generator(device)

    def draw_step(step: int) -> tuple[int, Batch]:
        """Return the seed of a step's dropout, and its batch."""
        rng = np.random.default_rng([seed, step])
        return int(rng.integers(2**63)), sampler.draw_batch(rng)

    steps = range(first_step, step_count)
    title = f"Training the network on the {'GPU' if device.type == 'cuda' else 'CPU'}"
    checkpoint_time = -np.inf
    with _use_threads(get_job_count()):
        batches = map_in_threads(draw_step, steps)
        for step, (dropout_seed, batch) in zip(
            track_progress(steps, len(steps), title), batches, strict=True
        ):
            generator.manual_seed(dropout_seed)
            classifier.zero_grad()
            classifier.compute_loss(batch, generator).backward()
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = _compute_learning_rate((step + 0.5) / step_count)
                optimiser.step()
            if time.monotonic() - checkpoint_time > _CHECKPOINT_INTERVAL_SECONDS:
                with open_atomic(checkpoint_path) as file:
                    torch.save([step + 1, *(item.state_dict() for item in stateful)], file)
                checkpoint_time = time.monotonic()
    return network.replace_content(export_encoder(classifier.encoder))
