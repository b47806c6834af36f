"""The spectrogram itself, which gives a join the timing that coarser branches lose."""

from torch import Tensor

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches.base import Branch, Encoded
from modsed_cli.models.front import Heard, background_of
from modsed_cli.models.maps import pooled

UNIT_DB = 10


def above_background(heard: Heard) -> Tensor:
    """[clip, mel frame, band]: what steady sound and the microphone's response have no part in."""
    background = background_of(heard.decibels) if heard.background is None else heard.background
    return (heard.decibels - background) / UNIT_DB


class Spectrum(Branch):
    def __init__(self, design: Architecture) -> None:
        super().__init__()
        self.pool, self.widths = design.grid.pool, {1: design.features.n_mels}

    def forward(self, heard: Heard) -> Encoded:
        return Encoded({1: pooled(above_background(heard), self.pool)})
