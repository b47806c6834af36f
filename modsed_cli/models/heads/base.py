"""What every head does: its layers, its targets and loss, and the way from its scores to events."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from modsed_cli.annotations.events import Annotation, Event
from modsed_cli.config.architecture import Architecture
from modsed_cli.config.decoding import Decoding
from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.settings import Method
from modsed_cli.models.layers import Maps, Widths


class Prediction(NamedTuple):
    frames: Tensor  # [clip, frame, class] scores
    attention: Tensor  # the same shape: each frame's weight in the clip's score
    logits: tuple[Tensor, ...] = ()  # what the head's loss needs besides
    states: tuple[Tensor, ...] = ()  # each encoder's BiGRU output

    def of(self, clips: slice) -> "Prediction":
        return Prediction(self.frames[clips], self.attention[clips], tuple(each[clips] for each in self.logits))

    def clips(self, valid: Tensor) -> Tensor:
        weights = self.attention * valid[..., None]
        return (self.frames * weights).sum(1) / weights.sum(1).clamp(min=1e-12)


class FrameEvent(NamedTuple):
    """An event whose times are in frames."""

    start: float
    stop: float
    column: int
    confidence: float


def as_events(
    found: Iterable[FrameEvent], classes: Sequence[str], rate: float, frames: int, seconds: float
) -> list[Event]:
    """In order of time. The last frame ends where the recording does."""
    return sorted(
        Event(start / rate, seconds if stop >= frames else min(stop / rate, seconds), classes[column], confidence)
        for start, stop, column, confidence in found
    )


class Decoder:
    """Takes one recording's blocks of planes, and gives each event once it is final. Blocks may have any size."""

    def push(self, block: np.ndarray) -> list[FrameEvent]:
        raise NotImplementedError

    def finish(self) -> list[FrameEvent]:
        """The events that were open when the recording ended."""
        raise NotImplementedError

    def open_from(self, column: int) -> float:
        """No event of this class that is still to come starts before this frame."""
        raise NotImplementedError

    def all(self, blocks: Iterable[np.ndarray]) -> list[FrameEvent]:
        return sorted([event for block in blocks for event in self.push(block)] + self.finish())


class Judged(NamedTuple):
    """A stretch of a recording: the network's planes beside its labels, whose times count from its start."""

    seconds: float
    grid: FrameGrid
    outputs: np.ndarray  # [frame, plane and class]
    annotation: Annotation


class Head(nn.Module):
    """Outputs and targets are planes of [frame, class], side by side. The first plane is each class's score."""

    CHANNELS: ClassVar[int] = 1
    METHODS: ClassVar[tuple[Method, ...]]  # the values of --postprocess that it decodes

    def __init__(self, architecture: Architecture, widths: Widths) -> None:
        super().__init__()

    def forward(self, joined: Maps) -> Prediction:
        raise NotImplementedError

    def outputs(self, output: Prediction) -> Tensor:
        return output.frames

    @staticmethod
    def targets(grid: FrameGrid, events: np.ndarray, start: int, classes: int) -> np.ndarray:
        """For the clip at frame `start`, from rows of onset, offset, class and value."""
        raise NotImplementedError

    def loss(self, output: Prediction, targets: Tensor, valid: Tensor, soft: bool) -> Tensor:
        """Over the frames where `valid`, [clip, frame], is 1."""
        raise NotImplementedError

    @staticmethod
    def validation_figures(scored: Sequence[Judged], classes: Sequence[str], untuned: Decoding) -> dict[str, float]:
        """The figures whose sum chooses a training's best weights."""
        raise NotImplementedError

    @staticmethod
    def tune(scored: Sequence[Judged], classes: Sequence[str], untuned: Decoding) -> Decoding:
        raise NotImplementedError

    @staticmethod
    def decoder(decoding: Decoding, method: Method, limits: Sequence[float]) -> Decoder:
        """`limits` are the classes' thresholds."""
        raise NotImplementedError

    @classmethod
    def decode(
        cls, blocks: Iterable[np.ndarray], decoding: Decoding, method: Method, threshold: float | None = None
    ) -> list[FrameEvent]:
        """The events in a recording's blocks of planes. `threshold` replaces the tuned ones."""
        limits = decoding.thresholds(method) if threshold is None else [threshold] * len(decoding.classes)
        return cls.decoder(decoding, method, limits).all(blocks)

    @staticmethod
    def smooth(outputs: np.ndarray, decoding: Decoding, method: Method) -> np.ndarray:
        """[frame, class]: scores that give the events at any threshold, for PSDS."""
        raise NotImplementedError
