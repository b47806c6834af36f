"""Batch norm as a gain and a shift for each channel, so that the next kernel can apply it without a pass of its own.

A batch comes in parts, each [clip, channel, frame, band] with channels last, in float32 or bfloat16.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from modsed_cli.models.kernels.cpu_math import kernel, launch, put, widened

ROWS_PER_SUM = 64  # summed in float32, and in the same order however many threads there are


@kernel
def _sums(u: np.ndarray, v: np.ndarray, sums: np.ndarray) -> None:
    for job in prange(len(sums)):
        plain, products = np.zeros(u.shape[1], np.float32), np.zeros(u.shape[1], np.float32)
        for row in range(job * ROWS_PER_SUM, min((job + 1) * ROWS_PER_SUM, len(u))):
            for j in range(len(plain)):
                value = widened(u[row, j])
                plain[j] += value
                products[j] += value * widened(v[row, j])
        for j in range(len(plain)):
            sums[job, 0, j], sums[job, 1, j] = plain[j], products[j]


@kernel
def _scaled(x: np.ndarray, gain: np.ndarray, shift: np.ndarray, out: np.ndarray) -> None:
    for row in prange(len(x)):
        into = out[row]
        for j in range(len(into)):
            put(into, j, widened(x[row, j]) * gain[j] + shift[j])


def as_rows(x: Tensor) -> Tensor:
    """[clip and frame, band and channel]"""
    return x.permute(0, 2, 3, 1).contiguous().view(x.shape[0] * x.shape[2], -1)


def like(x: Tensor) -> Tensor:
    return x.new_empty((x.shape[0], *x.shape[2:], x.shape[1])).permute(0, 3, 1, 2)


def channel_sums(u: Tensor, v: Tensor) -> Tensor:
    """[2, channel]: of u, and of u times v."""
    rows = as_rows(u)
    sums = torch.empty(-(-len(rows) // ROWS_PER_SUM), 2, rows.shape[1])
    launch(_sums, rows, as_rows(v), sums)
    return sums.sum(0).unflatten(1, (-1, u.shape[1])).sum(1)


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return channel_sums(x, x)

    @staticmethod
    def backward(ctx: Any, d_sums: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        d_x, (shift, half_gain) = like(x), d_sums.repeat(1, x.shape[3])
        launch(_scaled, as_rows(x), 2 * half_gain, shift, as_rows(d_x))
        return d_x


def gain_and_shift(norm: nn.Module, parts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """What `norm` would do to this batch. In training, it learns the batch's statistics as it would have."""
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
