"""A head that counts events: how many sounds are on, which classes they are, and where each one starts.

A class's score is the number of sounds times the class's share. The scores of one sound therefore sum to 1, however
many classes resemble it, and those of two sounds to 2. With many rare classes, independent scores would all learn
to stay at 0. Here every event trains the count, and the shares are trained only where there is a sound.
"""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from modsed_cli.config.architecture import Architecture
from modsed_cli.config.grid import FrameGrid
from modsed_cli.models.heads import HEADS, Head, Prediction
from modsed_cli.models.layers import Maps, Widths, upsampled

MOST_AT_ONCE = 4
ONSET_WIDTH = 1 / 12  # of an event's length
COUNT_WEIGHT = ONSET_WEIGHT = 2
SMOOTHING = 0.05  # label smoothing: the share of a target that is spread over all classes


class _PerClass(nn.Module):
    """Computes a value for each class from the coarse feature maps, at the frame rate of the finest of them."""

    def __init__(self, widths: Widths, classes: int) -> None:
        super().__init__()
        self.strides = sorted(stride for stride in widths if stride > 1) or [1]
        self.layers = nn.ModuleList(nn.Linear(widths[stride], classes) for stride in self.strides)

    def forward(self, joined: Maps) -> Tensor:
        finest, *coarser = (layer(joined[stride]) for stride, layer in zip(self.strides, self.layers, strict=True))
        for stride, values in zip(self.strides[1:], coarser, strict=True):
            spread = functional.interpolate(values.mT, scale_factor=stride // self.strides[0], mode="linear").mT
            finest = finest + spread[:, : finest.shape[1]]
        return finest


@HEADS.register("events")
class EventsHead(Head):
    CHANNELS = 2  # scores; and, where a class is on, whether it starts here
    METHODS = ("events",)

    def __init__(self, architecture: Architecture, widths: Widths) -> None:
        super().__init__(architecture, widths)
        classes = len(architecture.classes)
        self.dropout = nn.Dropout(architecture.dropout)
        self.at_least = nn.Linear(widths[1], min(MOST_AT_ONCE, classes))  # at least one sound, two sounds, ...
        self.shares = _PerClass(widths, classes)
        self.onset = nn.Linear(widths[1], 1)
        self.own_onset = _PerClass(widths, classes)  # a bird's onset is not that of the insect under it
        with torch.no_grad():
            self.at_least.bias.copy_(torch.tensor([-1 - 2 * more for more in range(self.at_least.out_features)]))
            # Tags do not train the onsets, so untrained onsets must be too low to split an event.
            for parameter in (self.onset.weight, *self.own_onset.parameters()):
                parameter.zero_()
            self.onset.bias.fill_(-2)

    def forward(self, joined: Maps) -> Prediction:
        frames, stride = joined[1].shape[1], self.shares.strides[0]
        shares = self.shares(joined | {max(joined): self.dropout(joined[max(joined)])})
        counts, shares = self.at_least(joined[1]), upsampled(shares.log_softmax(-1), stride, frames)
        onsets = self.onset(joined[1]) + upsampled(self.own_onset(joined), stride, frames)
        scores = (counts.sigmoid().sum(-1, keepdim=True) * shares.exp()).clamp(max=1)
        return Prediction(scores, scores.clamp(min=1e-7), (counts, shares, onsets))

    def outputs(self, prediction: Prediction) -> Tensor:
        return torch.cat([prediction.frames, prediction.logits[-1].sigmoid()], -1)

    @staticmethod
    def targets(grid: FrameGrid, events: np.ndarray, start: int, classes: int) -> np.ndarray:
        """Returns the share of each frame that each class covers, and a Gaussian bump around each onset."""
        frames = np.arange(grid.clip_frames)
        targets = np.zeros((len(frames), 2, classes), np.float32)
        first, stop = (events[:, :2] * grid.rate - start).T[..., None]
        covered = (np.minimum(frames + 1, stop) - np.maximum(frames, first)).clip(min=0) * events[:, 3:]
        width = ((stop - first) * ONSET_WIDTH).clip(1, max(len(frames) / 40, 1))
        # A sound that is on from the recording's start may have begun at any time.
        bells = np.exp(-0.5 * ((frames + 0.5 - first) / width).clip(-6, 6) ** 2) * (events[:, :1] > 0)
        for column, cover, bell in zip(events[:, 2].astype(int), covered, bells, strict=True):
            targets[:, 0, column] += cover
            targets[:, 1, column] = np.maximum(targets[:, 1, column], bell)
        return targets.clip(max=1).reshape(len(frames), -1)

    def loss(self, prediction: Prediction, targets: Tensor, valid: Tensor, soft: bool) -> Tensor:
        counts, shares, onsets = prediction.logits
        on, starts = targets.chunk(2, -1)
        if soft:  # soft labels come in fixed segments, whose edges are not onsets
            starts = torch.zeros_like(starts)
        valid, sounds = valid[..., None], on.sum(-1, keepdim=True)
        at_least = (sounds - torch.arange(counts.shape[-1], device=counts.device)).clamp(0, 1)
        count = functional.binary_cross_entropy_with_logits(counts, at_least, valid, reduction="sum")
        which = -(torch.lerp(on, sounds / on.shape[-1], SMOOTHING) * shares * valid).sum()
        near = torch.maximum(on, starts > 0.05) * valid
        chances = onsets.sigmoid()  # with many classes, torch's loss on logits is several times slower
        onset = -(near * torch.lerp((1 + 1e-6 - chances).log(), (chances + 1e-6).log(), starts)).sum()
        return cast(
            Tensor,
            COUNT_WEIGHT * count / valid.sum().clamp(min=1)
            + which / (sounds * valid).sum().clamp(min=1)
            + ONSET_WEIGHT * onset / near.sum().clamp(min=1),
        )
