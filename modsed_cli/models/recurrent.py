"""Runs bidirectional GRUs, either with `nn.GRU` itself or with one fused scan that reads several GRUs' weights.

The scan's arrays are [GRU, clip, frame, direction, values]. `inputs` is the input's term in the reset, update and new
gates, and `mixed` is the state's term. `gates` stores reset, update, new and the new gate's `mixed`.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from modsed_cli.models.layers import cpu_bfloat16


class BiGRU(nn.GRU):
    kernels: str | None = None  # "cpu" or "triton" on the fast path
    cpu_bf16 = False  # whether the input projection runs in bfloat16 on a CPU

    def __init__(self, width: int, cells: int) -> None:
        super().__init__(width, cells, batch_first=True, bidirectional=True)

    def both_ways(self, name: str) -> Tensor:
        return torch.stack([getattr(self, f"{name}_l0"), getattr(self, f"{name}_l0_reverse")])


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor, biases: Tensor, kernels: ModuleType) -> Tensor:
        cells = weights.shape[-1]
        states = inputs.new_empty((*inputs.shape[:-1], cells))
        gates = inputs.new_empty((*inputs.shape[:-1], 4 * cells), dtype=torch.float32)
        weights = weights.to(inputs.dtype)
        kernels.forward(inputs, weights, biases, states, gates)
        ctx.kernels = kernels
        ctx.save_for_backward(weights, states, gates)
        return states

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weights, states, gates = ctx.saved_tensors
        before = torch.zeros_like(states)
        before[:, :, 1:, 0] = states[:, :, :-1, 0]
        before[:, :, :-1, 1] = states[:, :, 1:, 1]
        d_inputs, d_mixed = (states.new_empty((*states.shape[:-1], weights.shape[-2])) for _ in range(2))
        ctx.kernels.backward(d_states.contiguous(), weights, before, gates, d_inputs, d_mixed)
        d_mixed, before = d_mixed.flatten(1, 2), before.flatten(1, 2)
        d_weights = torch.stack([d_mixed[:, :, way].mT @ before[:, :, way] for way in (0, 1)], 1)
        return d_inputs, d_weights.float(), d_mixed.sum(1, dtype=torch.float32), None


def _kernels(name: str) -> ModuleType:
    if name == "triton":
        from modsed_cli.models.kernels import scan_triton

        return scan_triton
    from modsed_cli.models.kernels import scan_cpu

    return scan_cpu


def run_together(grus: Sequence[BiGRU], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Returns each GRU's output for its own [clip, frame, width] input. The GRUs must have equally many cells."""
    pairs = list(zip(grus, inputs, strict=True))
    if grus[0].kernels is None:
        with torch.autocast(inputs[0].device.type, enabled=False):  # autocast would make cuDNN's GRU float16
            return [gru(x.float())[0] for gru, x in pairs]
    with cpu_bfloat16(grus[0].cpu_bf16):
        projected = torch.stack(
            [
                functional.linear(x, gru.both_ways("weight_ih").flatten(0, 1), gru.both_ways("bias_ih").flatten())
                for gru, x in pairs
            ]
        )
    weights, biases = (torch.stack([gru.both_ways(name) for gru in grus]) for name in ("weight_hh", "bias_hh"))
    projected = projected.float() if grus[0].kernels == "cpu" else projected
    states = _Scan.apply(projected.unflatten(-1, (2, -1)), weights, biases, _kernels(grus[0].kernels))
    return list(states.flatten(-2).unbind())
