"""Batch norm, gating, dropout and average pooling in one pass over memory, on a CPU.

The kernels' arrays are [clip and row, column and channel], in float32 or bfloat16. Their arithmetic is float32.
They work through the output's rows tile by tile, and `gain` and `shift` are a tile long.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from modsed_cli.models.kernels.cpu_math import ONE, f32, inlined, kernel, launch, put, sigmoid, u32, widened
from modsed_cli.models.kernels.norm_cpu import TILES_PER_JOB, as_rows, columns_in_tile, gain_and_shift, like

Dropout = tuple[np.uint32, np.uint32]  # a seed, and the draw under which a value is dropped


@inlined
def _kept(place: int, dropout: Dropout) -> np.float32:
    """Returns 0 if dropout drops the value at `place`, or else 1.

    The random draw is a hash of `place`, so the backward pass needs no stored mask.
    """
    bits = u32(u32(place + dropout[0]) * u32(0x9E3779B1))
    bits = u32(u32(bits ^ (bits >> u32(16))) * u32(0x85EBCA6B))
    return ONE if u32(u32(bits ^ (bits >> u32(13))) * u32(0xC2B2AE35)) >= dropout[1] else f32(0)


@kernel
def _forward(
    x: np.ndarray,
    linear: np.ndarray,
    gain: np.ndarray,
    shift: np.ndarray,
    dropout: Dropout,
    scale: np.float32,
    channels: int,
    out: np.ndarray,
) -> None:
    width, tile = x.shape[1], len(gain)
    down, across, tiles = len(x) // len(out), width // out.shape[1], -(-width // tile)
    for job in prange(-(-len(out) * tiles // TILES_PER_JOB)):
        total = np.empty(tile, np.float32)
        for number in range(job * TILES_PER_JOB, min((job + 1) * TILES_PER_JOB, len(out) * tiles)):
            row, first = number // tiles, number % tiles * tile
            length = min(tile, width - first)
            for j in range(length):
                total[j] = 0
            for source in range(row * down, (row + 1) * down):
                gate, value, place = x[source, first:], linear[source, first:], source * width + first
                if dropout[1]:
                    for j in range(length):
                        opening = sigmoid(widened(gate[j]) * gain[j] + shift[j])
                        total[j] += widened(value[j]) * opening * _kept(place + j, dropout)
                else:
                    for j in range(length):
                        total[j] += widened(value[j]) * sigmoid(widened(gate[j]) * gain[j] + shift[j])
            into = out[row, first // across :]
            if across == 1:
                for j in range(length):
                    put(into, j, total[j] * scale)
            else:
                for at in range(0, length // 2, channels):
                    for c in range(channels):  # unsigned, or each index would be checked for a minus sign
                        pair = total[np.uint64(2 * at + c)] + total[np.uint64(2 * at + channels + c)]
                        put(into, np.uint64(at + c), pair * scale)


@kernel
def _backward(
    x: np.ndarray,
    linear: np.ndarray,
    gain: np.ndarray,
    shift: np.ndarray,
    dropout: Dropout,
    scale: np.float32,
    channels: int,
    d_out: np.ndarray,
    d_norm: np.ndarray,
    d_x: np.ndarray,
    d_linear: np.ndarray,
) -> None:
    width, tile = x.shape[1], len(gain)
    down, across, tiles = len(x) // len(d_out), width // d_out.shape[1], -(-width // tile)
    for job in prange(len(d_norm)):
        spread, d_normed = np.empty(tile, np.float32), np.empty(tile, np.float32)
        d_gain, d_shift = d_norm[job, 0], d_norm[job, 1]
        for number in range(job * TILES_PER_JOB, min((job + 1) * TILES_PER_JOB, len(d_out) * tiles)):
            row, first = number // tiles, number % tiles * tile
            length, given = min(tile, width - first), d_out[row, first // across :]
            if across == 1:
                for j in range(length):
                    spread[j] = widened(given[j]) * scale
            else:
                for at in range(0, length, channels):
                    start = at // (2 * channels) * channels
                    for c in range(channels):
                        spread[np.uint64(at + c)] = widened(given[np.uint64(start + c)]) * scale
            for source in range(row * down, (row + 1) * down):
                gate, value, place = x[source, first:], linear[source, first:], source * width + first
                d_gate, d_value = d_x[source, first:], d_linear[source, first:]
                for j in range(length):
                    opening = sigmoid(widened(gate[j]) * gain[j] + shift[j])
                    passed = spread[j] * _kept(place + j, dropout) * opening
                    put(d_value, j, passed)
                    d_normed[j] = passed * widened(value[j]) * (ONE - opening)
                for j in range(length):
                    put(d_gate, j, d_normed[j] * gain[j])
                    d_gain[j] += d_normed[j] * widened(gate[j])
                    d_shift[j] += d_normed[j]


def _linear(x: Tensor, weight: Tensor, bias: Tensor, room: Tensor) -> Tensor:
    """Returns the gate's linear map of a part, in the shape of the part. It is written into `room`."""
    cells = x.view(-1, len(bias))
    return torch.addmm(bias, cells, weight.T, out=room[: x.numel()].view_as(cells)).view_as(x)


class _GatePool(torch.autograd.Function):
    """The linear map is as large as the input and cheap, so the backward pass computes it again, part by part."""

    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, bias: Tensor, norm: Tensor, dropout: float, pool: tuple[int, int], *parts: Tensor
    ) -> Tensor:
        _, channels, rows, columns = parts[0].shape
        gain, shift = norm.repeat(1, columns_in_tile(channels))
        scale, clips = f32(1 / (1 - dropout) / (pool[0] * pool[1])), [len(x) for x in parts]
        out = parts[0].new_empty((sum(clips), rows // pool[0], columns // pool[1], channels))
        room, ctx.constants = parts[0].new_empty(parts[0].numel()), []
        for x, pooled in zip(map(as_rows, parts), out.split(clips), strict=True):
            draws = u32(int(torch.randint(2**32, ())) if dropout else 0), u32(dropout * 2**32)
            ctx.constants.append(constants := (gain, shift, draws, scale, channels))
            launch(_forward, x, _linear(x, weight, bias, room), *constants, pooled.flatten(2).flatten(0, 1))
        ctx.save_for_backward(weight, bias, *parts)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        weight, bias, *parts = ctx.saved_tensors
        channels, columns = len(bias), columns_in_tile(len(bias))
        d_weight, d_bias, d_norm = torch.zeros(channels, channels), torch.zeros(channels), torch.zeros(2, channels)
        d_parts, room = [like(x) for x in parts], parts[0].new_empty((2, parts[0].numel()))
        d_pooled = d_out.split([len(x) for x in parts])
        for part, d_part, d_own, constants in zip(parts, d_parts, d_pooled, ctx.constants, strict=True):
            x, d_x, d_rows = as_rows(part), as_rows(d_part), d_own.contiguous().flatten(2).flatten(0, 1)
            tiles = len(d_rows) * -(-part.shape[3] // columns)
            sums, d_linear = torch.zeros(-(-tiles // TILES_PER_JOB), 2, columns, channels), room[1, : x.numel()]
            results = sums.flatten(2), d_x, d_linear.view_as(x)
            launch(_backward, x, _linear(x, weight, bias, room[0]), *constants, d_rows, *results)
            d_linear = d_linear.view(-1, channels)
            d_x.view(-1, channels).addmm_(d_linear, weight)
            d_weight += d_linear.T @ x.view(-1, channels)
            d_bias += d_linear.sum(0)
            d_norm += sums.sum(0).sum(1)
        return d_weight, d_bias, d_norm, None, None, *d_parts


def norm_gate_pool(
    parts: Sequence[Tensor], norm: nn.Module, gate: nn.Linear, dropout: float, pool: tuple[int, int]
) -> Tensor:
    """Applies batch norm, gating, dropout and average pooling to a batch that comes in parts.

    Each part is [clip, channel, row, column]. `pool` is 1 or 2 for the rows, and 1 or 2 for the columns.
    """
    gain, shift = gain_and_shift(norm, parts)
    weight, bias = gate.weight * gain, (gate.weight * shift).sum(1) + gate.bias
    rows, columns = (size // step * step for size, step in zip(parts[0].shape[2:], pool, strict=True))
    whole = parts if (rows, columns) == parts[0].shape[2:] else [x[..., :rows, :columns] for x in parts]
    weight, bias = weight.to(parts[0].dtype), bias.to(parts[0].dtype)
    return _GatePool.apply(weight, bias, torch.stack([gain, shift]), dropout, pool, *whole).permute(0, 3, 1, 2)
