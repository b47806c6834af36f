"""A pretrained image network. It runs at every step, frozen or not, since it must see each crop as it was varied."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches.base import Branch, Encoded
from modsed_cli.models.branches.spectrum import above_background
from modsed_cli.models.front import Heard
from modsed_cli.models.maps import held, pooled
from modsed_cli.models.pretrained import image, sources
from modsed_cli.models.units import as_steps

WIDTHS = 96, 96, 256
DROPOUT = 0.2


class ImageNetwork(Branch):
    def __init__(self, design: Architecture) -> None:
        super().__init__()
        assert design.embedding
        self.embedding, self.pool = design.embedding, design.grid.pool
        self.network = image.stages(self.embedding.network)
        self.bands = -(-design.features.n_mels // 16) * 16
        outputs = self.network.eval()(torch.zeros(1, 1, 32, self.bands))
        self.network.train()
        # What the last frozen stage does not depend on lies above it.
        frozen, parameters = len(outputs) - self.embedding.tuned, list(self.network.parameters())
        below, used = (self._needed_for(outputs[:count], parameters) for count in (frozen, len(outputs)))
        for parameter, is_below, is_used in zip(parameters, below, used, strict=True):
            parameter.requires_grad_(is_used and not is_below)
        self.project = nn.ModuleList(
            nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(as_steps(output).shape[-1], width), nn.LayerNorm(width))
            for output, width in zip(outputs, WIDTHS, strict=True)
        )
        self.near, self.far = (max(reduction // self.pool, 1) for reduction in image.REDUCTIONS[::2])
        self.widths = {self.near: WIDTHS[0] + WIDTHS[1], self.far: WIDTHS[2]}

    @staticmethod
    def _needed_for(outputs: list[Tensor], parameters: list[nn.Parameter]) -> list[bool]:
        if not outputs:
            return [False] * len(parameters)
        with torch.enable_grad():
            gradients = torch.autograd.grad(outputs[-1].sum(), parameters, allow_unused=True, retain_graph=True)
        return [gradient is not None for gradient in gradients]

    def load_pretrained(self) -> None:
        source = sources.find(self.embedding.source, self.embedding.revision)
        self.network.load_state_dict(image.pretrained_stages(source).state_dict())

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        return self.network.parameters()

    def forward(self, heard: Heard) -> Encoded:
        grey = above_background(heard)
        frames = grey.shape[1]
        grey = nn.functional.pad(grey, (0, self.bands - grey.shape[2], 0, -frames % 16))
        outputs = self.network(grey[..., None].permute(0, 3, 1, 2) - 0.5)
        first, second, third = (project(as_steps(each)) for project, each in zip(self.project, outputs, strict=True))
        near = torch.cat([first, held(second, 2, first.shape[1])], -1)
        return Encoded({self.near: pooled(near, max(self.pool // image.REDUCTIONS[0], 1)), self.far: third})
