"""Small layers, and the feature maps that branches hand to a join and a join hands to a head."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional

Maps = dict[int, Tensor]  # [clip, frame / stride, width], by the stride in output frames
Widths = dict[int, int]


def upsampled(values: Tensor, times: int, length: int) -> Tensor:
    """Repeats each step `times` times, and cuts the result to `length` steps."""
    return (values if times == 1 else values[:, :, None].expand(-1, -1, times, -1).flatten(1, 2))[:, :length]


def pooled(values: Tensor, times: int) -> Tensor:
    """Averages each group of `times` steps. The last group may be shorter."""
    return values if times == 1 else functional.avg_pool1d(values.mT, times, ceil_mode=True).mT


def side_by_side(maps: list[Maps], frames: int) -> Tensor:
    """Upsamples all maps to stride 1 and concatenates them, as [clip, frame, sum of widths]."""
    return torch.cat([upsampled(values, stride, frames) for each in maps for stride, values in each.items()], -1)


class ConvUnit(nn.Module):
    """Convolution, batch norm and ReLU over [clip, channel, time, band]."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.norm: nn.Module = nn.BatchNorm2d(conv.out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x)).relu_()


class Residual(ConvUnit):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class TimeConv(nn.Conv2d):
    """A convolution along time alone, over [clip, width, step, 1]. CPUs have fast kernels only for `Conv2d`."""

    def __init__(self, before: int, after: int, taps: int = 3, dilation: int = 1) -> None:
        reach = dilation * (taps // 2)
        super().__init__(before, after, (taps, 1), padding=(reach, 0), dilation=(dilation, 1), bias=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel_size[0] == 1:
            return as_image(functional.linear(as_steps(x), self.weight.flatten(1), self.bias))
        # Those kernels vectorise along the last axis, so they are twice as fast with time there.
        return functional.conv2d(x.mT, self.weight.mT, self.bias, 1, self.padding[::-1], self.dilation[::-1]).mT


def as_image(steps: Tensor) -> Tensor:
    """Turns [clip, step, width] into [clip, width, step, 1].

    With channels last in memory, neither this nor `as_steps` copies.
    """
    return steps[:, :, None].permute(0, 3, 1, 2)


def as_steps(image: Tensor) -> Tensor:
    """Turns [clip, channel, step, band] into [clip, step, band and channel]."""
    return image.permute(0, 2, 3, 1).flatten(2)


def cpu_bfloat16(wanted: bool) -> AbstractContextManager[object]:
    """Returns a context in which the CPU autocasts to bfloat16 if `wanted`. Otherwise the caller's precision holds."""
    return torch.autocast("cpu", torch.bfloat16, cache_enabled=False) if wanted else nullcontext()
