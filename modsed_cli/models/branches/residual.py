"""A small residual CNN. It halves time and frequency at once, so that it sees far at little cost."""

import torch
from torch import nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches.base import Branch, Encoded
from modsed_cli.models.branches.spectrum import UNIT_DB, above_background
from modsed_cli.models.front import Heard, channels_of
from modsed_cli.models.units import Residual, Unit, as_steps


def _stage(before: int, after: int) -> nn.Sequential:
    halving, same = nn.Conv2d(before, after, 3, 2, 1, bias=False), nn.Conv2d(after, after, 3, 1, 1, bias=False)
    return nn.Sequential(Unit(halving), Residual(same))


class ResidualCnn(Branch):
    def __init__(self, design: Architecture) -> None:
        super().__init__()
        (first, second, third, fourth), bands = design.sizes.residual_channels, design.features.n_mels // 2
        pool, inputs = design.grid.pool, 1 + channels_of(design.compression)
        stem = nn.Conv2d(inputs, first, (2 + 2 * pool, 4), (2 * pool, 2), 1, bias=False)
        self.near = nn.Sequential(Unit(stem), Unit(nn.Conv2d(first, second, 3, 2, 1, bias=False)))
        self.far = nn.Sequential(_stage(second, third), _stage(third, fourth))
        self.pool, self.widths = pool, {4: second * -(-bands // 2), 16: fourth * -(-bands // 8)}

    def forward(self, heard: Heard) -> Encoded:
        above = above_background(heard)
        level = heard.decibels / (2 * UNIT_DB) if heard.background is not None else heard.standardised[:, 0]
        image = torch.stack([above, level, *heard.standardised.unbind(1)[1:]], -1)
        if image.shape[1] // self.pool % 2:
            image = torch.cat([image, image[:, -self.pool :]], 1)
        near = self.near(image.permute(0, 3, 1, 2))
        return Encoded({4: as_steps(near), 16: as_steps(self.far(near))})
