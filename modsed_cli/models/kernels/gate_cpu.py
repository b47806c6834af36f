"""Batch norm, gating, dropout and average pooling in one pass over memory, on a CPU.

The kernels' arrays are [clip, frame, band and channel], in float32 or bfloat16. Their arithmetic is float32.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn
from torch.nn import functional

from modsed_cli.models.kernels.cpu_math import ONE, f32, inlined, kernel, launch, put, sigmoid, u32, widened
from modsed_cli.models.kernels.norm_cpu import as_rows, gain_and_shift, like

FRAMES_PER_JOB = 13  # of the output: the `paper` preset's clips are a multiple of it


@inlined
def _scrambled(bits: np.uint32) -> np.uint32:
    """Dropout's draws follow from a value's place, so the backward pass needs no stored mask."""
    bits = u32(bits * u32(0x9E3779B1))
    bits = u32(u32(bits ^ (bits >> u32(16))) * u32(0x85EBCA6B))
    return u32(u32(bits ^ (bits >> u32(13))) * u32(0xC2B2AE35))


@kernel
def _forward(
    x: np.ndarray,
    linear: np.ndarray,
    gain: np.ndarray,
    shift: np.ndarray,
    seed: np.uint32,
    cut: np.uint32,
    scale: np.float32,
    out: np.ndarray,
) -> None:
    clips, frames, bands, channels = out.shape
    down, across = x.shape[1] // frames, x.shape[2] // (bands * channels)
    for job in prange(clips * frames):
        clip, frame = job // frames, job % frames
        total = np.zeros(x.shape[2], np.float32)
        for t in range(frame * down, (frame + 1) * down):
            gate, value, place = x[clip, t], linear[clip, t], u32(seed + (clip * x.shape[1] + t) * len(total))
            if cut:
                for j in range(len(total)):
                    opening = sigmoid(widened(gate[j]) * gain[j] + shift[j])
                    total[j] += widened(value[j]) * opening * (ONE if _scrambled(u32(place + j)) >= cut else f32(0))
            else:
                for j in range(len(total)):
                    total[j] += widened(value[j]) * sigmoid(widened(gate[j]) * gain[j] + shift[j])
        first, last = total, total[(across - 1) * channels :]  # pooling takes one band or two
        for j in range(len(last)):
            first[j] = (first[j] + last[j]) * (scale * f32(0.5))
        for band in range(bands):
            into, pooled = out[clip, frame, band], total[band * across * channels :]
            for c in range(channels):
                put(into, c, pooled[c])


@kernel
def _backward(
    x: np.ndarray,
    linear: np.ndarray,
    gain: np.ndarray,
    shift: np.ndarray,
    seed: np.uint32,
    cut: np.uint32,
    scale: np.float32,
    d_out: np.ndarray,
    d_norm: np.ndarray,
    d_x: np.ndarray,
    d_linear: np.ndarray,
) -> None:
    clips, frames, bands, channels = d_out.shape
    down, across, jobs = x.shape[1] // frames, x.shape[2] // (bands * channels), d_norm.shape[1]
    for job in prange(clips * jobs):
        clip, part = job // jobs, job % jobs
        spread, d_normed = np.empty(x.shape[2], np.float32), np.empty(x.shape[2], np.float32)
        d_gain, d_shift = d_norm[clip, part, 0], d_norm[clip, part, 1]
        for frame in range(part * FRAMES_PER_JOB, min((part + 1) * FRAMES_PER_JOB, frames)):
            for band in range(bands * across):
                into, given = spread[band * channels :], d_out[clip, frame, band // across]
                for c in range(channels):
                    into[c] = widened(given[c]) * (scale / f32(across))
            for t in range(frame * down, (frame + 1) * down):
                gate, value, place = x[clip, t], linear[clip, t], u32(seed + (clip * x.shape[1] + t) * len(spread))
                d_gate, d_value = d_x[clip, t], d_linear[clip, t]
                for j in range(len(spread)):
                    opening = sigmoid(widened(gate[j]) * gain[j] + shift[j])
                    passed = spread[j] * opening * (ONE if _scrambled(u32(place + j)) >= cut else f32(0))
                    put(d_value, j, passed)
                    d_normed[j] = passed * widened(value[j]) * (ONE - opening)
                for j in range(len(spread)):
                    put(d_gate, j, d_normed[j] * gain[j])
                    d_gain[j] += d_normed[j] * widened(gate[j])
                    d_shift[j] += d_normed[j]


def _by_clip(x: Tensor) -> Tensor:
    return as_rows(x).unflatten(0, (len(x), -1))


class _GatePool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, linear: Tensor, gain: Tensor, shift: Tensor, dropout: float, pool: tuple[int, int]
    ) -> Tensor:
        clips, channels, frames, bands = x.shape
        draws = u32(int(torch.randint(2**32, ())) if dropout else 0), u32(dropout * 2**32)
        ctx.constants = gain.repeat(bands), shift.repeat(bands), *draws, f32(1 / (1 - dropout) / pool[0])
        out = x.new_empty((clips, frames // pool[0], bands // pool[1], channels))
        launch(_forward, _by_clip(x), _by_clip(linear), *ctx.constants, out)
        ctx.save_for_backward(x, linear)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, None, None]:
        x, linear = ctx.saved_tensors
        (clips, channels, _, bands), d_x, d_linear = x.shape, like(x), like(x)
        d_norm = torch.zeros(clips, -(-d_out.shape[1] // FRAMES_PER_JOB), 2, bands * channels)
        given = _by_clip(x), _by_clip(linear), *ctx.constants, d_out.contiguous()
        launch(_backward, *given, d_norm, _by_clip(d_x), _by_clip(d_linear))
        d_gain, d_shift = d_norm.flatten(0, 1).sum(0).view(2, bands, channels).sum(1)
        return d_x, d_linear, d_gain, d_shift, None, None


def norm_gate_pool(
    parts: Sequence[Tensor], norm: nn.Module, gate: nn.Linear, dropout: float, pool: tuple[int, int]
) -> Tensor:
    """For a batch in parts, each [clip, channel, frame, band]."""
    gain, shift = gain_and_shift(norm, parts)
    weight, bias = (gate.weight * gain)[..., None, None], (gate.weight * shift).sum(1) + gate.bias
    frames, bands = (size // step * step for size, step in zip(parts[0].shape[2:], pool, strict=True))
    whole = parts if (frames, bands) == parts[0].shape[2:] else [x[..., :frames, :bands] for x in parts]
    pooled = [_GatePool.apply(x, functional.conv2d(x, weight, bias), gain, shift, dropout, pool) for x in whole]
    return (torch.cat(pooled) if len(pooled) > 1 else pooled[0]).permute(0, 3, 1, 2)
