"""The two ways to join a detector's branches: the papers' BiGRUs, and a pyramid at three frame rates."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.core.registry import Registry
from modsed_cli.models.layers import (
    ConvUnit,
    Maps,
    Residual,
    TimeConv,
    Widths,
    as_image,
    as_steps,
    pooled,
    side_by_side,
    upsampled,
)
from modsed_cli.models.recurrent import BiGRU, run_together

FINE, MIDDLE, COARSE = STRIDES = 1, 4, 16


class Join(nn.Module):
    """Combines the branches' feature maps and adds context in time.

    A subclass is built from an `Architecture` and its branches' widths. It sets `widths` to describe the maps that it
    returns, one of which has stride 1.
    """

    widths: Widths

    def forward(self, branches: list[Maps], frames: int) -> Maps:
        raise NotImplementedError


JOINS: Registry[Callable[[Architecture, list[Widths]], Join]] = Registry("join")


@JOINS.register("gru")
class GruJoin(Join):
    def __init__(self, architecture: Architecture, branches: list[Widths]) -> None:
        super().__init__()
        width, cells = sum(sum(each.values()) for each in branches), architecture.spec.cells_for(architecture.sizes)
        layers = range(architecture.spec.layers)
        self.layers = nn.ModuleList(BiGRU(2 * cells if layer else width, cells) for layer in layers)
        self.widths = {1: 2 * cells}

    def forward(self, branches: list[Maps], frames: int) -> Maps:
        joined = side_by_side(branches, frames)
        for gru in self.layers:
            (joined,) = run_together([cast(BiGRU, gru)], [joined])
        return {1: joined}


def _level_of(stride: int) -> int:
    return max(level for level in STRIDES if level <= stride)


def _routes(strides: list[int]) -> list[tuple[int, int]]:
    """Returns pairs of a map's stride and a pyramid level that reads the map.

    A branch's coarsest map also goes to all coarser levels.
    """
    return [
        (stride, level)
        for stride in strides
        for level in STRIDES
        if level == _level_of(stride) or (stride == max(strides) and level > stride)
    ]


def _layers(width: int, dilations: tuple[int, ...]) -> nn.Sequential:
    return nn.Sequential(*(Residual(TimeConv(width, width, 3, dilation)) for dilation in dilations))


@JOINS.register("pyramid")
class PyramidJoin(Join):
    def __init__(self, architecture: Architecture, branches: list[Widths]) -> None:
        super().__init__()
        fine, middle, coarse = architecture.sizes.pyramid_widths
        self.widths = {FINE: fine, MIDDLE: middle, COARSE: coarse}
        inputs = dict.fromkeys(STRIDES, 0)
        for widths in branches:
            for stride, level in _routes(list(widths)):
                inputs[level] += widths[stride]
        self.dropout = nn.Dropout(architecture.dropout)
        self.coarse = nn.Sequential(ConvUnit(TimeConv(inputs[COARSE], coarse, 1)), _layers(coarse, (1, 2, 4)))
        self.whole_clip = nn.Linear(2 * coarse, coarse)  # the rest of the clip helps to classify a sound
        nn.init.zeros_(self.whole_clip.weight)
        self.into_middle = ConvUnit(TimeConv(inputs[MIDDLE], middle, 1))
        self.into_fine = ConvUnit(TimeConv(inputs[FINE], fine))
        self.down_to_middle, self.down_to_fine = nn.Linear(coarse, middle), nn.Linear(middle, MIDDLE * fine)
        self.middle, self.fine = _layers(middle, (1, 2)), _layers(fine, (1, 2))

    def forward(self, branches: list[Maps], frames: int) -> Maps:
        def inputs(level: int) -> Tensor:
            steps = -(-frames // level)
            parts = [
                pooled(maps[stride], level // stride)[:, :steps]
                if stride < level
                else upsampled(maps[stride], stride // level, steps)
                for maps in branches
                for stride, reader in _routes(list(maps))
                if reader == level
            ]
            narrowest = min((part.dtype for part in parts), key=lambda dtype: dtype.itemsize)
            return torch.cat([part.to(narrowest) for part in parts], -1)

        coarse = as_steps(self.coarse(as_image(self.dropout(inputs(COARSE)))))
        coarse = coarse + self.whole_clip(torch.cat([coarse.mean(1), coarse.amax(1)], -1))[:, None]
        own = self.into_middle(as_image(inputs(MIDDLE)))
        above = upsampled(self.down_to_middle(coarse), COARSE // MIDDLE, own.shape[2])
        middle = as_steps(self.middle(own + as_image(above)))
        above = self.down_to_fine(middle).unflatten(-1, (MIDDLE, -1)).flatten(1, 2)[:, :frames]
        fine = as_steps(self.fine(self.into_fine(as_image(inputs(FINE))) + as_image(above)))
        return {FINE: fine, MIDDLE: middle, COARSE: coarse}
