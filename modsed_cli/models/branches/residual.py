"""The branches of the default detector: the spectrogram itself, and a small residual CNN."""

import torch
from torch import Tensor, nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches import BRANCHES, Branch, BranchOutput
from modsed_cli.models.front import Inputs, background_of, channels_of
from modsed_cli.models.layers import ConvUnit, Residual, as_steps, pooled

UNIT_DB = 10


def above_background(inputs: Inputs) -> Tensor:
    """Returns [clip, mel frame, band]: the level above each band's background, in units of `UNIT_DB`.

    Steady sound and the microphone's response cancel out of it.
    """
    background = background_of(inputs.decibels) if inputs.background is None else inputs.background
    return (inputs.decibels - background) / UNIT_DB


@BRANCHES.register("spectrum")
class Spectrum(Branch):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.pool, self.widths = architecture.grid.pool, {1: architecture.features.n_mels}

    def forward(self, inputs: Inputs) -> BranchOutput:
        return BranchOutput({1: pooled(above_background(inputs), self.pool)})


def _stage(before: int, after: int) -> nn.Sequential:
    halving, same = nn.Conv2d(before, after, 3, 2, 1, bias=False), nn.Conv2d(after, after, 3, 1, 1, bias=False)
    return nn.Sequential(ConvUnit(halving), Residual(same))


@BRANCHES.register("residual")
class ResidualCnn(Branch):
    USES = "residual_channels", "pcen"

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        (first, second, third, fourth), bands = architecture.sizes.residual_channels, architecture.features.n_mels // 2
        pool, channels = architecture.grid.pool, 1 + channels_of(architecture.compression)
        stem = nn.Conv2d(channels, first, (2 + 2 * pool, 4), (2 * pool, 2), 1, bias=False)
        self.near = nn.Sequential(ConvUnit(stem), ConvUnit(nn.Conv2d(first, second, 3, 2, 1, bias=False)))
        self.far = nn.Sequential(_stage(second, third), _stage(third, fourth))
        self.pool, self.widths = pool, {4: second * -(-bands // 2), 16: fourth * -(-bands // 8)}

    def forward(self, inputs: Inputs) -> BranchOutput:
        above = above_background(inputs)
        level = inputs.decibels / (2 * UNIT_DB) if inputs.background is not None else inputs.standardised[:, 0]
        image = torch.stack([above, level, *inputs.standardised.unbind(1)[1:]], 1)
        if image.shape[2] // self.pool % 2:
            image = torch.cat([image, image[:, :, -self.pool :]], 2)
        near = self.near(image)
        return BranchOutput({4: as_steps(near), 16: as_steps(self.far(near))})
