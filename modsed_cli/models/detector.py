"""Every detector: branches, a join and a head."""

from typing import cast

import torch
from torch import Tensor, nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches import Branch
from modsed_cli.models.branches.table import BRANCHES
from modsed_cli.models.encoder import Encoder
from modsed_cli.models.front import Front, is_silent
from modsed_cli.models.heads import HEADS
from modsed_cli.models.heads.base import Prediction
from modsed_cli.models.joins import JOINS


class Detector(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.pool = architecture.grid.pool
        self.front = Front(architecture.grid, architecture.compression)
        self.branches = nn.ModuleList(BRANCHES[name](architecture) for name in architecture.branches)
        self.join = JOINS[architecture.spec.join](architecture, [branch.widths for branch in self.each_branch()])
        self.head = HEADS[architecture.head](architecture, self.join.widths)

    @property
    def encoders(self) -> list[Encoder]:
        return [module for module in self.modules() if isinstance(module, Encoder)]

    def each_branch(self) -> list[Branch]:
        return cast(list[Branch], list(self.branches))

    def forward(self, decibels: Tensor, embeddings: Tensor | None = None) -> Prediction:
        """Takes [clip, mel frame, band] and, for a model with embeddings, [clip, step, width]."""
        inputs = self.front.inputs(decibels, embeddings)
        encoded = [branch(inputs) for branch in self.branches]
        joined = self.join([each.maps for each in encoded], decibels.shape[1] // self.pool)
        with torch.autocast(decibels.device.type, enabled=False):
            prediction = self.head({stride: values.float() for stride, values in joined.items()})
        return prediction._replace(states=tuple(state for each in encoded for state in each.states))

    def outputs(self, decibels: Tensor, embeddings: Tensor | None = None) -> Tensor:
        """[clip, frame, plane and class], from 0 to 1: what the head decodes."""
        outputs = self.head.outputs(self(decibels, embeddings)).clamp(0, 1)
        return outputs * ~is_silent(decibels[:, :: self.pool]) if self.front.relative else outputs
