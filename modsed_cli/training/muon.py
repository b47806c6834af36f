"""Muon (Jordan et al., 2024): momentum whose singular values are evened out, so that no direction is learned last.

torch's own takes only matrices, and these weights are convolutions.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.775, 2.0315), 4


def orthogonalised(matrix: Tensor) -> Tensor:
    """Roughly U V' of the matrix's singular value decomposition."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (linear, cubic, quintic), x = NEWTON_SCHULZ, matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: Iterable[dict[str, Any]], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if "momentum" not in self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                ahead = weight.grad.lerp(momentum, MOMENTUM).movedim(1, -1)  # channels last, as it is stored
                update = orthogonalised(ahead.flatten(1).to(self.dtype))
                size = group["lr"] * max(1, len(update) / update.shape[1]) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.movedim(1, -1).add_(update.reshape(ahead.shape), alpha=-size)
