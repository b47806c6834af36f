"""The detector network, which consists of branches, a join and a head."""

from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from modsed_cli.config.architecture import MODELS, Architecture
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.logs import log
from modsed_cli.core.registry import Registry
from modsed_cli.models.branches import BRANCHES, Branch, BranchOutput
from modsed_cli.models.encoder import Encoder
from modsed_cli.models.front import Front, is_silent, with_clean_silence
from modsed_cli.models.fusion import Fusion
from modsed_cli.models.heads import HEADS, Head, Prediction
from modsed_cli.models.joins import JOINS, Join
from modsed_cli.models.layers import Maps, side_by_side


class Detector(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.pool, self.cleans_input = architecture.grid.pool, architecture.cleans_input
        self.front = Front(architecture.grid, architecture.compression)

        def built(registry: Registry, name: str, *arguments: object) -> Any:
            return registry[name](architecture, *arguments, **architecture.settings_of(registry.kind, name))

        self.branches = nn.ModuleList(built(BRANCHES, name) for name in architecture.branches)
        self.join: Join = built(JOINS, architecture.spec.join, [branch.widths for branch in self.each_branch()])
        self.head: Head = built(HEADS, architecture.head, self.join.widths)
        self.fusion = Fusion(architecture) if architecture.is_fused else None
        alone = architecture.model_copy(update={"members": 1} | ({"embedding": None} if self.fusion else {}))
        self.others = nn.ModuleList(Detector(alone) for _ in range(architecture.members - 1))

    @property
    def members(self) -> list["Detector"]:
        """The networks of an ensemble, of which this is the first. `forward` runs one, and `outputs` averages all."""
        return [self, *cast(list[Detector], self.others)]

    @property
    def encoders(self) -> list[Encoder]:
        return [module for module in self.branches.modules() if isinstance(module, Encoder)]

    def each_branch(self) -> list[Branch]:
        return cast(list[Branch], list(self.branches))

    def _joined(self, decibels: Tensor, embeddings: Tensor | None) -> tuple[Maps, list[BranchOutput]]:
        inputs = self.front.inputs(decibels, embeddings)
        encoded = [branch(inputs) for branch in self.branches]
        return self.join([each.maps for each in encoded], decibels.shape[1] // self.pool), encoded

    def _cleaned(self, decibels: Tensor) -> Tensor:
        return with_clean_silence(decibels) if self.cleans_input and self.front.relative else decibels

    def features(self, decibels: Tensor, embeddings: Tensor | None = None) -> Tensor:
        """Returns what the head reads, as [clip, frame, feature]. Coarser maps are brought to the frame rate."""
        joined, _ = self._joined(self._cleaned(decibels), embeddings)
        return side_by_side([joined], decibels.shape[1] // self.pool).float()

    def forward(self, decibels: Tensor, embeddings: Tensor | None = None) -> Prediction:
        """Returns the prediction for [clip, mel frame, band] log-mels and, if used, [clip, step, width] embeddings."""
        joined, encoded = self._joined(decibels, embeddings)
        with torch.autocast(decibels.device.type, enabled=False):
            prediction = self.head({stride: values.float() for stride, values in joined.items()})
        return prediction._replace(states=tuple(state for each in encoded for state in each.states))

    def outputs(self, decibels: Tensor, embeddings: Tensor | None = None) -> Tensor:
        """Returns [clip, frame, output channel and class] values from 0 to 1, for post-processing."""
        decibels = self._cleaned(decibels)
        each = [member.head.outputs(member(decibels, embeddings)).clamp(0, 1) for member in self.members]
        outputs = torch.stack(each).mean(0) if self.others else each[0]
        if self.fusion:
            outputs = self.fusion(outputs, embeddings)
        return outputs * ~is_silent(decibels[:, :: self.pool]) if self.front.relative else outputs


def require_plugins(architecture: Architecture, checkpoint: Path) -> None:
    """Checks that the plug-ins which a stored network is built from are loaded, and warns of any that has changed."""
    registries: dict[str, Registry] = {each.kind: each for each in (MODELS, BRANCHES, JOINS, HEADS)}
    for part in architecture.plugins:
        if part.kind not in registries:  # a loss term, which only training needs
            continue
        if part.name not in registries[part.kind]:
            raise ModsedError(
                f"{checkpoint} needs the {part.kind} '{part.name}' from the plug-in {part.plugin}. "
                f"Install that, or pass {option('plugin', 'FILE')}."
            )
        if (origin := registries[part.kind].origin(part.name)) and origin.source != part.source:
            log.warning(f"The plug-in {origin.name} has changed since {checkpoint} was trained.")
