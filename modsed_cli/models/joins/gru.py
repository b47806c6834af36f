"""The papers' join: all branches side by side, through BiGRUs."""

from typing import cast

from torch import nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.joins.base import Join
from modsed_cli.models.maps import Maps, Widths, side_by_side
from modsed_cli.models.recurrent import BiGRU, run_together


class GruJoin(Join):
    def __init__(self, design: Architecture, branches: list[Widths]) -> None:
        super().__init__()
        width, cells = sum(sum(each.values()) for each in branches), design.blueprint.cells(design.sizes)
        layers = range(design.blueprint.layers)
        self.layers = nn.ModuleList(BiGRU(2 * cells if layer else width, cells) for layer in layers)
        self.widths = {1: 2 * cells}

    def forward(self, branches: list[Maps], frames: int) -> Maps:
        joined = side_by_side(branches, frames)
        for gru in self.layers:
            (joined,) = run_together([cast(BiGRU, gru)], [joined])
        return {1: joined}
