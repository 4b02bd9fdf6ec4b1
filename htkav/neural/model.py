"""The network's layers. This module needs PyTorch."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from htkav.neural.inputs import CHANNEL_COUNT, IMAGE_SIZE
from htkav.neural.network import BOTTLENECK_SIZE, DILATIONS

_CONVOLUTIONS = ((48, 6, 4), (48, 3, 1), (96, 3, 2))  # Channels, kernel size and stride.
_HIDDEN_SIZE = 128
_DROPOUT_RATE = 0.15


class TemporalBlock(nn.Module):
    """A residual convolution over three frames, which does not cross between sequences."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(_HIDDEN_SIZE)
        self.convolution = nn.Conv1d(
            _HIDDEN_SIZE, _HIDDEN_SIZE, 3, padding=dilation, dilation=dilation
        )

    def forward(self, hidden: Tensor, sequence_indices: Tensor) -> Tensor:
        (lag,) = self.convolution.dilation
        current = self.norm(hidden)
        indices = nn.functional.pad(sequence_indices, (lag, lag), value=-1)[:, None]
        padded = nn.functional.pad(current, (0, 0, lag, lag))
        earlier = padded[: -2 * lag] * (indices[: -2 * lag] == indices[lag:-lag])
        later = padded[2 * lag :] * (indices[2 * lag :] == indices[lag:-lag])
        windows = torch.stack([earlier, current, later], dim=2).flatten(1)
        weights = self.convolution.weight.flatten(1)
        return nn.functional.linear(windows, weights, self.convolution.bias).relu()


class LipEncoder(nn.Module):
    """Maps the images of `stack_channels` to (frame_count, BOTTLENECK_SIZE) features."""

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        side = IMAGE_SIZE
        for (input_count, *_), (count, kernel_size, stride) in pairwise(
            [(CHANNEL_COUNT, 0, 0), *_CONVOLUTIONS]
        ):
            padding = (kernel_size - 1) // 2
            convolution = nn.Conv2d(input_count, count, kernel_size, stride, padding, bias=False)
            self.convolutions.extend([convolution, nn.BatchNorm2d(count), nn.ReLU(inplace=True)])
            side //= stride
        self.embedding = nn.Linear(count * side * side, _HIDDEN_SIZE)
        self.blocks = nn.ModuleList(map(TemporalBlock, DILATIONS))
        self.norm = nn.LayerNorm(_HIDDEN_SIZE)
        self.bottleneck = nn.Linear(_HIDDEN_SIZE, BOTTLENECK_SIZE)

    def forward(
        self,
        images: Tensor,
        sequence_indices: Tensor,
        dropout_generator: torch.Generator | None = None,
    ) -> Tensor:
        """Encode concatenated sequences. `sequence_indices` has the sequence of each frame."""

        def apply_dropout(values: Tensor) -> Tensor:  # nn.Dropout has only the global generator.
            if dropout_generator is None:
                return values
            mask = torch.empty_like(values).bernoulli_(
                1 - _DROPOUT_RATE, generator=dropout_generator
            )
            return values * mask.div_(1 - _DROPOUT_RATE)

        hidden = self.embedding(apply_dropout(self.convolutions(images).flatten(1)))
        for block in self.blocks:
            hidden = hidden + apply_dropout(block(hidden, sequence_indices))
        return self.bottleneck(self.norm(hidden))


def initialise_weights(module: nn.Module, generator: torch.Generator) -> None:
    """Draw the weights as PyTorch does by default, but from `generator`."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Linear):
            bound = layer.weight[0].numel() ** -0.5
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator)
