"""Feature maps, which branches hand to a join and a join hands to a head."""

import torch
from torch import Tensor
from torch.nn import functional

Maps = dict[int, Tensor]  # [clip, frame / stride, width], by the stride in output frames
Widths = dict[int, int]


def held(values: Tensor, times: int, length: int) -> Tensor:
    """Each step repeated, and the result cut to `length` steps."""
    return (values if times == 1 else values[:, :, None].expand(-1, -1, times, -1).flatten(1, 2))[:, :length]


def pooled(values: Tensor, times: int) -> Tensor:
    """The means of `times` steps; the last may be of fewer."""
    return values if times == 1 else functional.avg_pool1d(values.mT, times, ceil_mode=True).mT


def side_by_side(maps: list[Maps], frames: int) -> Tensor:
    """[clip, frame, all their widths]."""
    return torch.cat([held(values, stride, frames) for each in maps for stride, values in each.items()], -1)
