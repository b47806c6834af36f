"""The heads of a detector: their layers, their targets and their loss."""

from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.settings import Method
from modsed_cli.core.registry import Registry
from modsed_cli.models.layers import Maps, Widths
from modsed_cli.models.losses import cross_entropy, masked_mean


class Prediction(NamedTuple):
    frames: Tensor  # [clip, frame, class] scores
    attention: Tensor  # the same shape: each frame's weight in the clip's score
    logits: tuple[Tensor, ...] = ()  # further values that the head's loss needs
    states: tuple[Tensor, ...] = ()  # each encoder's BiGRU output

    def of(self, clips: slice) -> "Prediction":
        return Prediction(self.frames[clips], self.attention[clips], tuple(each[clips] for each in self.logits))

    def clips(self, valid: Tensor) -> Tensor:
        """Returns [clip, class] scores: the attention-weighted mean over the valid frames."""
        weights = self.attention * valid[..., None]
        return (self.frames * weights).sum(1) / weights.sum(1).clamp(min=1e-12)


class Head(nn.Module):
    """Turns a join's feature maps into scores for each frame and class.

    Outputs and targets have `CHANNELS` values for each class, side by side. The first channel holds the scores.
    """

    CHANNELS: ClassVar[int] = 1
    # The post-processing methods that are tuned for it. The first is its default, and chooses the best weights.
    METHODS: ClassVar[tuple[Method, ...]] = ("median", "tuned", "boxes")

    def __init__(self, architecture: Architecture, widths: Widths) -> None:
        super().__init__()

    def forward(self, joined: Maps) -> Prediction:
        raise NotImplementedError

    def outputs(self, prediction: Prediction) -> Tensor:
        """Returns [clip, frame, channel and class], for post-processing."""
        return prediction.frames

    @staticmethod
    def targets(grid: FrameGrid, events: np.ndarray, start: int, classes: int) -> np.ndarray:
        """Returns the targets of the clip at frame `start`, from rows of onset, offset, class and value."""
        return grid.paint(events.tolist(), start, classes)

    def loss(self, prediction: Prediction, targets: Tensor, valid: Tensor, soft: bool) -> Tensor:
        """Returns the mean loss over the frames where `valid`, [clip, frame], is 1."""
        scores = prediction.frames
        return masked_mean((scores - targets).square().mean(-1) if soft else cross_entropy(scores, targets), valid)


HEADS: Registry[type[Head]] = Registry("head", __name__)
