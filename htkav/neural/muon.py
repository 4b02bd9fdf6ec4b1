"""The Muon optimiser (Jordan and others, 2024). This module needs PyTorch.

`torch.optim.Muon` takes no convolution kernels, and computes in bfloat16, which few CPUs have.
"""

from collections.abc import Iterable
from functools import reduce

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315
_NEWTON_SCHULZ_STEP_COUNT = 5
_UPDATE_RMS = 0.2  # That of AdamW, so that both take the same learning rate.


def orthogonalise_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values near 1. A wide matrix is the fastest.

    Each Newton-Schulz step multiplies by a polynomial of the Gram matrix, so the iteration runs on
    that small matrix alone.
    """
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    gram = matrix @ matrix.T
    polynomials: list[Tensor] = []
    for _ in range(_NEWTON_SCHULZ_STEP_COUNT):
        if polynomials:
            gram = polynomials[-1] @ gram @ polynomials[-1]
        polynomials.append(torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic))
        polynomials[-1].diagonal().add_(linear)
    return reduce(torch.matmul, reversed(polynomials)) @ matrix


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose update of each layer is orthogonalised, with AdamW's weight decay."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})

    def step(self) -> None:
        """Update the weights from their gradients."""
        (group,) = self.param_groups
        for weight in group["params"]:
            if "momentum" not in self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"]
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            update = orthogonalise_matrix(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            scale = group["lr"] * _UPDATE_RMS * max(update.shape) ** 0.5
            weight.detach().mul_(1 - group["lr"] * group["weight_decay"])
            weight.detach().sub_(update.view(weight.shape), alpha=scale)
