"""Turns log-mels in dB into a network's standardised input channels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from modsed_cli.config.architecture import Compression
from modsed_cli.config.grid import DECIBEL_RANGES, FrameGrid

PCEN_SECONDS = (0.1, 0.5, 2.5)
BACKGROUND_SHARE, BACKGROUND_FRAMES = 0.2, 64
DEPTH_DB = 20  # a band is clipped this far under its background
RANGE_DB = 70  # how far a band's background may lie under the loudest one's
SILENCE_DB = DECIBEL_RANGES["relative"][0] + 1
DYNAMIC_RANGE_DB = 100  # a frame this far under its clip's peak is silence; real backgrounds lie within 70 dB
NEPERS_PER_DB = 0.11512925464970229


class Inputs(NamedTuple):
    """The inputs that a detector gives to each of its branches."""

    decibels: Tensor  # [clip, mel frame, band]
    background: Tensor | None  # [clip, 1, band]; None unless the features' level is "relative"
    standardised: Tensor  # [clip, channel, mel frame, band]
    embeddings: Tensor | None  # [clip, step, width]


def channels_of(compression: Compression) -> int:
    return 1 + len(PCEN_SECONDS) if compression == "pcen" else 1


def magnitudes(decibels: Tensor) -> Tensor:
    return torch.exp(decibels * NEPERS_PER_DB)


def is_silent(decibels: Tensor) -> Tensor:
    """Whether each frame is digital silence, as [clip, mel frame, 1]. Silence is neither background nor event."""
    return decibels.amax(-1, keepdim=True) < SILENCE_DB


def with_clean_silence(decibels: Tensor) -> Tensor:
    """Returns the clips with their faintest frames set to digital silence.

    A codec or a fade leaves a residue in silence. Against that background, any sound is louder than all in training.
    """
    loudest = decibels.amax(-1, keepdim=True)
    return decibels.masked_fill(loudest < loudest.amax(1, keepdim=True) - DYNAMIC_RANGE_DB, SILENCE_DB - 1)


def _ranked(values: Tensor, rank: int) -> Tensor:
    """Returns [clip, 1, band]: each band's `rank`-th lowest value."""
    if values.is_cpu and not (values.requires_grad or torch.compiler.is_compiling()):  # numpy is ten times as fast
        return torch.from_numpy(np.sort(values.numpy(), 1)[:, rank - 1 : rank].copy())
    return values.topk(rank, 1, largest=False, sorted=False).values.amax(1, keepdim=True)


def background_of(decibels: Tensor) -> Tensor:
    """Returns the background, [clip, 1, band]: the level that each band is under for a fifth of the clip."""
    some = decibels[:, :: max(decibels.shape[1] // BACKGROUND_FRAMES, 1)]
    sounding = torch.where(is_silent(some), decibels.amax(1, keepdim=True), some)
    quiet = _ranked(sounding, max(round(BACKGROUND_SHARE * sounding.shape[1]), 1))
    return torch.maximum(quiet, quiet.amax(-1, keepdim=True) - RANGE_DB)


def levelled(decibels: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the clips and their backgrounds, at the gain that puts a background's mean at 0 dB.

    One gain for all bands keeps the spectrum of a sound that fills the clip, such as rain.
    """
    background = background_of(decibels)
    level = background.mean(-1, keepdim=True)
    return torch.maximum(decibels, background - DEPTH_DB) - level, background - level


def rise_above_background(decibels: Tensor, pool: int) -> Tensor:
    """Returns [clip, output frame]: the most that any band stands above its background, smoothed against noise."""
    clips, background = levelled(decibels)
    above = (clips - background)[:, None]
    return nn.functional.avg_pool2d(above, (3 * pool, 3), (pool, 1), (pool, 1), count_include_pad=False)[:, 0].amax(-1)


class MultiRatePcen(nn.Module):
    """Per-channel energy normalisation with one output channel for each time constant (Ick and McFee, 2021)."""

    smoothers: Tensor

    def __init__(self, frames: int, frame_rate: float) -> None:
        super().__init__()
        constants = torch.tensor(PCEN_SECONDS)[:, None, None] * frame_rate
        weight = (torch.sqrt(1 + 4 * constants**2) - 1) / (2 * constants**2)
        age = torch.arange(frames)[:, None] - torch.arange(frames)[None, :]
        # The recursive average as a matrix. It starts from the clip's first frame, so that frame has full weight.
        entry = torch.where(torch.arange(frames) == 0, 1.0, weight)
        smoothers = entry * (1 - weight) ** age.clamp(min=0) * (age >= 0)
        self.register_buffer("smoothers", smoothers * (smoothers > 1e-12), persistent=False)  # denormals are slow

    def forward(self, energy: Tensor) -> Tensor:
        gain = torch.exp(-0.98 * torch.log(1e-6 + self.smoothers @ energy))
        return torch.sqrt(energy * gain + 2) - 2**0.5


class Front(nn.Module):
    """Compresses and standardises log-mels, from [clip, mel frame, band] in dB to [clip, channel, mel frame, band].

    Any PCEN channels follow the log channel.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, grid: FrameGrid, compression: Compression = "log") -> None:
        super().__init__()
        self.linear, self.relative = compression == "linear", grid.features.level == "relative"
        self.pcen = MultiRatePcen(grid.clip_mel_frames, grid.rate * grid.pool) if compression == "pcen" else None
        self.channels = channels_of(compression)
        self.register_buffer("mean", torch.zeros(self.channels, 1, grid.features.n_mels))
        self.register_buffer("deviation", torch.ones(self.channels, 1, grid.features.n_mels))

    def _compress(self, decibels: Tensor) -> Tensor:
        x = decibels[:, None]
        if self.pcen:
            return torch.cat([x, self.pcen(magnitudes(x))], 1)
        return magnitudes(x) if self.linear else x

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Sets each band's mean and deviation from equally long clips."""
        count = 0
        total, squares = torch.zeros(2, *self.mean.shape, dtype=torch.float64)  # on the CPU, since mps has no float64
        for batch in batches:
            x = self._compress(levelled(batch)[0] if self.relative else batch).cpu().double()
            count += x.shape[0] * x.shape[2]
            total += x.sum((0, 2))[:, None]
            squares += x.square().sum((0, 2))[:, None]
        deviation = (squares / count - (total / count) ** 2).clamp(min=0).sqrt()
        # The floor keeps a band that is constant in training from blowing up when it varies later.
        floor = (0.1 * deviation.mean(-1, keepdim=True)).clamp(min=1e-3)
        self.mean.copy_((total / count).float())
        self.deviation.copy_(torch.maximum(deviation, floor).float())

    def usual_db(self) -> np.ndarray:
        """Returns the training data's mean spectrum in dB."""
        mean = self.mean[0, 0].cpu()
        return (mean.log() / NEPERS_PER_DB if self.linear else mean).numpy()

    def inputs(self, decibels: Tensor, embeddings: Tensor | None = None) -> Inputs:
        with torch.autocast(decibels.device.type, enabled=False):
            decibels, background = levelled(decibels) if self.relative else (decibels, None)
            return Inputs(decibels, background, (self._compress(decibels) - self.mean) / self.deviation, embeddings)

    def forward(self, decibels: Tensor) -> Tensor:
        return self.inputs(decibels).standardised
