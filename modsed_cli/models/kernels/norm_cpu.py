"""Batch norm as a gain and a shift for each channel, so that the next kernel can apply it without a pass of its own.

A batch comes in parts, each [clip, channel, row, column] with channels last, in float32 or bfloat16.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from modsed_cli.models.kernels.cpu_math import kernel, launch, put, widened

TILE_VALUES = 1024  # a few arrays of this length fit in the L1 cache
TILES_PER_JOB = 32  # fixed, so that the order of summation does not depend on the number of threads


@kernel
def _sums(x: np.ndarray, sums: np.ndarray) -> None:
    tile = sums.shape[2]
    for job in prange(len(sums)):
        plain, squares = sums[job, 0], sums[job, 1]
        for first in range(job * TILES_PER_JOB * tile, min((job + 1) * TILES_PER_JOB * tile, len(x)), tile):
            values = x[first : first + tile]
            for j in range(len(values)):
                value = widened(values[j])
                plain[j] += value
                squares[j] += value * value


@kernel
def _scaled(x: np.ndarray, gain: np.ndarray, shift: np.ndarray, out: np.ndarray) -> None:
    tile = len(gain)
    for number in prange(-(-len(x) // tile)):
        values, into = x[number * tile : (number + 1) * tile], out[number * tile :]
        for j in range(len(values)):
            put(into, j, widened(values[j]) * gain[j] + shift[j])


def columns_in_tile(channels: int) -> int:
    """Returns how many columns a tile holds. The number is even, so that pooling never reaches across two tiles."""
    return 2 * max(TILE_VALUES // (2 * channels), 1)


def as_rows(x: Tensor) -> Tensor:
    """Turns [clip, channel, row, column] into [clip and row, column and channel]."""
    return x.permute(0, 2, 3, 1).contiguous().view(x.shape[0] * x.shape[2], -1)


def like(x: Tensor) -> Tensor:
    """Returns an empty tensor of the shape of `x`, with channels last in memory."""
    return x.new_empty((x.shape[0], *x.shape[2:], x.shape[1])).permute(0, 3, 1, 2)


class _Moments(torch.autograd.Function):
    """Computes [2, channel]: the sums of the values and of their squares."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        channels, columns = x.shape[1], columns_in_tile(x.shape[1])
        sums = torch.zeros(-(-x.numel() // (TILES_PER_JOB * columns * channels)), 2, columns, channels)
        launch(_sums, as_rows(x).flatten(), sums.flatten(2))
        ctx.save_for_backward(x)
        return sums.sum(0).sum(1)

    @staticmethod
    def backward(ctx: Any, d_sums: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        d_x, (shift, half_gain) = like(x), d_sums.repeat(1, columns_in_tile(x.shape[1]))
        launch(_scaled, as_rows(x).flatten(), 2 * half_gain, shift, as_rows(d_x).flatten())
        return d_x


def gain_and_shift(norm: nn.Module, parts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Returns the gain and shift that `norm` would apply to each channel of this batch.

    In training, it also updates the running statistics of `norm`.
    """
    if not isinstance(norm, nn.BatchNorm2d):  # it has been folded into the convolution
        return torch.ones(parts[0].shape[1]), torch.zeros(parts[0].shape[1])
    mean, variance, batches = norm.running_mean, norm.running_var, norm.num_batches_tracked
    assert mean is not None and variance is not None and batches is not None and norm.momentum
    if norm.training:
        count = sum(part[:, 0].numel() for part in parts)
        own_mean, squares = torch.stack([_Moments.apply(part) for part in parts]).sum(0) / count
        own_variance = (squares - own_mean.square()).clamp(min=0)
        mean.lerp_(own_mean.detach(), norm.momentum)
        variance.lerp_(own_variance.detach() * count / max(count - 1, 1), norm.momentum)
        batches += 1
        mean, variance = own_mean, own_variance
    gain = norm.weight * (variance + norm.eps).rsqrt()
    return gain, norm.bias - mean * gain
