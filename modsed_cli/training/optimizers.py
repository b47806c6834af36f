"""The optimisers. A parameter group's `scale`, if it has one, multiplies the learning rate."""

from collections.abc import Container, Iterable
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from modsed_cli.models.branches import Branch
from modsed_cli.models.layers import ConvUnit
from modsed_cli.runtime.runtime import Runtime

MUON_RATE = 20 / 3  # as a multiple of the learning rate
WEIGHT_DECAY = 0.05
MOMENTUM = 0.9
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.775, 2.0315), 4


def orthogonalised(matrix: Tensor) -> Tensor:
    """Returns roughly U V' of the matrix's singular value decomposition."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    # Each Newton-Schulz step multiplies by a polynomial in the Gram matrix. Those small factors are multiplied first.
    (linear, cubic, quintic), x = NEWTON_SCHULZ, matrix / (matrix.norm() + 1e-7)
    gram, factors = x @ x.T, list[Tensor]()
    for _ in range(ITERATIONS):
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic))
        factors[-1].diagonal().add_(linear)
    return reduce(torch.matmul, factors) @ x


class Muon(torch.optim.Optimizer):
    """An optimiser that orthogonalises the momentum (Jordan et al., 2024). torch's own takes no convolutions."""

    def __init__(self, groups: Iterable[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if "momentum" not in self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                ahead = weight.grad.lerp(momentum, MOMENTUM).movedim(1, -1)  # channels last, as it is stored
                update = orthogonalised(ahead.flatten(1))
                size = group["lr"] * max(1, len(update) / update.shape[1]) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.movedim(1, -1).add_(update.reshape(ahead.shape), alpha=-size)


def adam(network: nn.Module, tune_rate: float, runtime: Runtime, capturable: bool) -> list[torch.optim.Optimizer]:
    return [torch.optim.Adam(_groups(network, tune_rate), fused=runtime.fuses, capturable=capturable)]


def muon(network: nn.Module, tune_rate: float, runtime: Runtime, capturable: bool) -> list[torch.optim.Optimizer]:
    """Returns Muon for the hidden convolutions, and AdamW for the rest and for the layer that reads the mels."""
    convolutions = [module.conv for module in network.modules() if isinstance(module, ConvUnit)]
    hidden: dict[Tensor, None] = {conv.weight: None for conv in convolutions if conv.in_channels > 8}
    rest = torch.optim.AdamW(_groups(network, tune_rate, hidden), weight_decay=WEIGHT_DECAY, fused=runtime.fuses)
    if not hidden:
        return [rest]
    return [rest, Muon([{"params": list(hidden), "scale": MUON_RATE}], WEIGHT_DECAY)]


OPTIMIZERS = {"adam": adam, "muon": muon}


def _groups(network: nn.Module, tune_rate: float, leave_out: Container[Tensor] = frozenset()) -> list[dict[str, Any]]:
    """Returns the groups of trained parameters: the new ones, and a pretrained model's, which learn more slowly."""
    branches = [module for module in network.modules() if isinstance(module, Branch)]
    pretrained = {each for branch in branches for each in branch.pretrained_parameters()}
    trained = [each for each in network.parameters() if each.requires_grad and each not in leave_out]
    groups: list[dict[str, Any]] = [{"params": [each for each in trained if each not in pretrained]}]
    if tuned := [each for each in trained if each in pretrained]:
        groups.append({"params": tuned, "scale": tune_rate})
    return groups
