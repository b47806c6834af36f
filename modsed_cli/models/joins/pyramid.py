"""A join at three rates. The coarse one sees far and knows what a sound is; the fine one knows when it starts."""

import torch
from torch import Tensor, nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.joins.base import Join
from modsed_cli.models.maps import Maps, Widths, held, pooled
from modsed_cli.models.units import Residual, Unit, as_image, as_steps, in_time

FINE, MIDDLE, COARSE = STRIDES = 1, 4, 16


def _level_of(stride: int) -> int:
    return max(level for level in STRIDES if level <= stride)


def _routes(strides: list[int]) -> list[tuple[int, int]]:
    """Each map's stride with a level that reads it. A branch's coarsest map also goes to all levels above its own."""
    return [
        (stride, level)
        for stride in strides
        for level in STRIDES
        if level == _level_of(stride) or (stride == max(strides) and level > stride)
    ]


def _layers(width: int, dilations: tuple[int, ...]) -> nn.Sequential:
    return nn.Sequential(*(Residual(in_time(width, width, 3, dilation)) for dilation in dilations))


class PyramidJoin(Join):
    def __init__(self, design: Architecture, branches: list[Widths]) -> None:
        super().__init__()
        fine, middle, coarse = design.sizes.pyramid_widths
        self.widths = {FINE: fine, MIDDLE: middle, COARSE: coarse}
        inputs = dict.fromkeys(STRIDES, 0)
        for widths in branches:
            for stride, level in _routes(list(widths)):
                inputs[level] += widths[stride]
        self.dropout = nn.Dropout(design.dropout)
        self.coarse = nn.Sequential(Unit(in_time(inputs[COARSE], coarse, 1)), _layers(coarse, (1, 2, 4)))
        self.whole_clip = nn.Linear(2 * coarse, coarse)  # a call's neighbours say much about what it is
        nn.init.zeros_(self.whole_clip.weight)
        self.into_middle, self.into_fine = Unit(in_time(inputs[MIDDLE], middle, 1)), Unit(in_time(inputs[FINE], fine))
        self.down_to_middle, self.down_to_fine = nn.Linear(coarse, middle), nn.Linear(middle, MIDDLE * fine)
        self.middle, self.fine = _layers(middle, (1, 2)), _layers(fine, (1, 2))

    def forward(self, branches: list[Maps], frames: int) -> Maps:
        def inputs(level: int) -> Tensor:
            steps = -(-frames // level)
            parts = [
                pooled(maps[stride], level // stride)[:, :steps]
                if stride < level
                else held(maps[stride], stride // level, steps)
                for maps in branches
                for stride, reader in _routes(list(maps))
                if reader == level
            ]
            narrowest = min((part.dtype for part in parts), key=lambda dtype: dtype.itemsize)
            return torch.cat([part.to(narrowest) for part in parts], -1)

        coarse = as_steps(self.coarse(as_image(self.dropout(inputs(COARSE)))))
        coarse = coarse + self.whole_clip(torch.cat([coarse.mean(1), coarse.amax(1)], -1))[:, None]
        own = self.into_middle(as_image(inputs(MIDDLE)))
        above = held(self.down_to_middle(coarse), COARSE // MIDDLE, own.shape[2])
        middle = as_steps(self.middle(own + as_image(above)))
        above = self.down_to_fine(middle).unflatten(-1, (MIDDLE, -1)).flatten(1, 2)[:, :frames]
        fine = as_steps(self.fine(self.into_fine(as_image(inputs(FINE))) + as_image(above)))
        return {FINE: fine, MIDDLE: middle, COARSE: coarse}
