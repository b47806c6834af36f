"""The interface between the training loop and the task that it runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from modsed_cli.data.clips import Batch
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.training.optimizers import adam


class Validation(NamedTuple):
    score: float  # higher is better
    figures: dict[str, float]
    network: nn.Module  # what to keep if this is the best so far


class Task(nn.Module, ABC):
    """A network to train, with its batches, its loss and its validation.

    Its state dict is all that resuming needs of it. Its trained parameters are those that require gradients.
    """

    steps: int
    validate_every: int
    lateness_bonus = 0.0  # by how much the first weights must outscore the last to be kept instead
    capturable = False  # whether its whole step, optimisers included, can become a CUDA graph

    @abstractmethod
    def batch(self, step: int, validation_scores: Sequence[float]) -> Batch:
        """Returns a step's batch, made on the host, with the scalars `learning_rate` and `ema`.

        If the task is `capturable`, its tensors must have the same shapes at every step.
        """

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Returns `loss` and its terms, computed on the device. It must not wait for the device."""

    def averaged(self) -> tuple[nn.Module, nn.Module] | None:
        """Returns the moving-average network and the network that it follows, or None."""
        return None

    def optimizers(self, runtime: Runtime, capturable: bool) -> list[torch.optim.Optimizer]:
        return adam(self, 1, runtime, capturable)

    @abstractmethod
    def validate(self, step: int) -> Validation: ...


def step_scalars(step: int, learning_rate: float, ema: float, **more: float) -> Batch:
    """Returns a step's scalars as tensors. In the first steps, `ema` is lowered to give a plain mean of the weights."""
    scalars = {"learning_rate": learning_rate, "ema": min(1 - 1 / (step + 1), ema), **more}
    return {name: torch.tensor(value, dtype=torch.float32) for name, value in scalars.items()}
