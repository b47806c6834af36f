"""A pretrained model's last layer, as Min, Nam and Park use it."""

from torch import nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches.base import Branch, Encoded
from modsed_cli.models.front import Heard

WIDTH = 256


class LastLayer(Branch):
    def __init__(self, design: Architecture) -> None:
        super().__init__()
        assert design.embedding
        width = design.embedding.width
        self.project = nn.Sequential(nn.LayerNorm(width, elementwise_affine=False), nn.Linear(width, WIDTH))
        self.widths = {1: WIDTH}

    def forward(self, heard: Heard) -> Encoded:
        return Encoded({1: self.project(heard.embeddings)})
