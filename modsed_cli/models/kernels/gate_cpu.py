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
from torch.nn import functional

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


class _GatePool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, linear: Tensor, gain: Tensor, shift: Tensor, dropout: float, pool: tuple[int, int]
    ) -> Tensor:
        clips, channels, rows, columns = x.shape
        repeats = columns_in_tile(channels)
        seed = int(torch.randint(2**32, ())) if dropout else 0
        draws = u32(seed), u32(dropout * 2**32)
        scale = f32(1 / (1 - dropout) / (pool[0] * pool[1]))
        ctx.constants = gain.repeat(repeats), shift.repeat(repeats), draws, scale, channels
        out = x.new_empty((clips, rows // pool[0], columns // pool[1], channels))
        launch(_forward, as_rows(x), as_rows(linear), *ctx.constants, out.flatten(2).flatten(0, 1))
        ctx.save_for_backward(x, linear)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, None, None]:
        x, linear = ctx.saved_tensors
        d_x, d_linear, d_rows = like(x), like(x), d_out.contiguous().flatten(2).flatten(0, 1)
        channels, columns = x.shape[1], columns_in_tile(x.shape[1])
        tiles = len(d_rows) * -(-x.shape[3] // columns)
        d_norm = torch.zeros(-(-tiles // TILES_PER_JOB), 2, columns, channels)
        results = d_norm.flatten(2), as_rows(d_x), as_rows(d_linear)
        launch(_backward, as_rows(x), as_rows(linear), *ctx.constants, d_rows, *results)
        d_gain, d_shift = d_norm.sum(0).sum(1)
        return d_x, d_linear, d_gain, d_shift, None, None


def norm_gate_pool(
    parts: Sequence[Tensor], norm: nn.Module, gate: nn.Linear, dropout: float, pool: tuple[int, int]
) -> Tensor:
    """Applies batch norm, gating, dropout and average pooling to a batch that comes in parts.

    Each part is [clip, channel, row, column]. `pool` is 1 or 2 for the rows, and 1 or 2 for the columns.
    """
    gain, shift = gain_and_shift(norm, parts)
    weight, bias = (gate.weight * gain)[..., None, None], (gate.weight * shift).sum(1) + gate.bias
    rows, columns = (size // step * step for size, step in zip(parts[0].shape[2:], pool, strict=True))
    whole = parts if (rows, columns) == parts[0].shape[2:] else [x[..., :rows, :columns] for x in parts]
    pooled = [_GatePool.apply(x, functional.conv2d(x, weight, bias), gain, shift, dropout, pool) for x in whole]
    return (torch.cat(pooled) if len(pooled) > 1 else pooled[0]).permute(0, 3, 1, 2)
