"""A learned mix of all of a pretrained audio model's layers. The frozen ones come cached; the top ones may learn."""

from collections.abc import Iterator

import torch
from torch import nn
from torch.nn import functional

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches.base import Branch, Encoded
from modsed_cli.models.front import Heard
from modsed_cli.models.pretrained.layer import Layer

WIDTH = 128
DROPOUT = 0.3


class LayerMix(Branch):
    def __init__(self, design: Architecture) -> None:
        super().__init__()
        assert design.embedding
        self.embedding = embedding = design.embedding
        width, shape = embedding.width // embedding.layers, embedding.layer_shape
        self.tuned = nn.ModuleList(Layer(shape) for _ in range(embedding.tuned) if shape)
        self.shares = nn.Parameter(torch.zeros(embedding.layers + embedding.tuned, width))
        self.norm = nn.BatchNorm1d(width)  # a few channels of these models are far larger than the rest
        self.project = nn.Linear(width, WIDTH)
        self.widths = {embedding.stride: WIDTH}

    def load_pretrained(self) -> None:
        from modsed_cli.models.pretrained import model_of

        for index, layer in enumerate(self.tuned, self.embedding.layers - 1):
            layer.load_state_dict(model_of(self.embedding).layer(index).state_dict())

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        return self.tuned.parameters()

    def forward(self, heard: Heard) -> Encoded:
        assert heard.embeddings is not None
        states = heard.embeddings.unflatten(-1, (self.embedding.layers, -1))
        for layer in self.tuned:
            states = torch.cat([states, layer(states[:, :, -1])[:, :, None]], 2)
        mixed = (functional.layer_norm(states, states.shape[-1:]) * self.shares.softmax(0)).sum(2)
        mixed = functional.dropout(self.norm(mixed.flatten(0, 1)).view_as(mixed), DROPOUT, self.training)
        return Encoded({self.embedding.stride: self.project(mixed)})
