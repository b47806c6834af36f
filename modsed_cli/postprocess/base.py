"""The interface of a post-processing method, and the loop that turns blocks of scores into events."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from modsed_cli.annotations.events import Event
from modsed_cli.config.decoding import Decoding
from modsed_cli.metrics.scored import Comparison, ScoredRecording


class FrameEvent(NamedTuple):
    """An event whose times are in frames."""

    start: float
    stop: float
    column: int
    confidence: float


class Decoder(Protocol):
    """Takes one recording's network outputs in blocks of any size, and gives each event once it is final."""

    def push(self, block: np.ndarray) -> list[FrameEvent]: ...

    def finish(self) -> list[FrameEvent]:
        """Returns the events that were open when the recording ended."""

    def open_from(self, column: int) -> float:
        """Returns the earliest frame at which this class's next event can start."""


class EventStream:
    """Runs a decoder over one recording, and gives its events in seconds and in order of time."""

    def __init__(self, decoder: Decoder, classes: Sequence[str], frame_rate: float) -> None:
        self._decoder, self._classes, self._rate = decoder, classes, frame_rate
        self.frames = 0

    def push(self, block: np.ndarray) -> list[Event]:
        self.frames += len(block)
        return self._timed(self._decoder.push(block), math.inf, math.inf)

    def finish(self, seconds: float) -> list[Event]:
        """Returns the last events. The last frame ends where the recording does, after `seconds`."""
        return self._timed(self._decoder.finish(), self.frames, seconds)

    def open_from(self, label: str) -> float:
        """Returns the earliest time at which this class's next event can start."""
        return self._decoder.open_from(self._classes.index(label)) / self._rate

    def decode(self, blocks: Iterable[np.ndarray], seconds: Callable[[], float]) -> list[Event]:
        """Returns all events. `seconds` is called last, since a recording's length is known only once it is read."""
        events = [event for block in blocks for event in self.push(block)]
        return sorted(events + self.finish(seconds()))

    def _timed(self, found: list[FrameEvent], frames: float, seconds: float) -> list[Event]:
        events = []
        for start, stop, column, confidence in found:
            offset = seconds if stop >= frames else min(stop / self._rate, seconds)
            events.append(Event(start / self._rate, offset, self._classes[column], confidence))
        return sorted(events)


class ValidationSet(NamedTuple):
    """Annotated recordings whose `scores` are a network's raw outputs."""

    recordings: list[ScoredRecording]
    classes: Sequence[str]
    frame_rate: float

    def compare(self, method: "PostProcessor", decoding: Decoding, threshold: float | None = None) -> list[Comparison]:
        """Detects events in each recording, and matches them with its labels."""
        compared = []
        for each in self.recordings:
            stream = method.stream(decoding, self.classes, self.frame_rate, threshold)
            compared.append(Comparison(each, stream.push(each.scores) + stream.finish(each.seconds)))
        return compared


class PostProcessor:
    """A method that turns a network's outputs into events. Its tuned values for each class are kept in a `Decoding`."""

    CHANNELS: ClassVar[int] = 1  # the output channels that it reads for each class
    PARAMETERS: ClassVar[tuple[str, ...]]  # its fields of `ClassDecoding`

    def thresholds(self, decoding: Decoding) -> list[float]:
        raise NotImplementedError

    def decoder(self, decoding: Decoding, thresholds: Sequence[float]) -> Decoder:
        raise NotImplementedError

    def smooth(self, outputs: np.ndarray, decoding: Decoding) -> np.ndarray:
        """Returns [frame, class] scores that give the events at any threshold, for DCASE's metrics."""
        raise NotImplementedError

    def validation_figures(self, validation: ValidationSet, decoding: Decoding) -> dict[str, float]:
        """Returns the validation metrics whose sum chooses a training's best weights."""
        raise NotImplementedError

    def tune(self, validation: ValidationSet, decoding: Decoding) -> Decoding:
        """Returns `decoding` with this method's parameters chosen on validation."""
        return decoding

    def stream(
        self,
        decoding: Decoding,
        classes: Sequence[str],
        frame_rate: float,
        threshold: float | Sequence[float] | None = None,
    ) -> EventStream:
        """Returns an event stream for one recording.

        `threshold` replaces the tuned thresholds: one value for all classes, or one for each.
        """
        thresholds = np.broadcast_to(self.thresholds(decoding) if threshold is None else threshold, len(classes))
        return EventStream(self.decoder(decoding, thresholds.tolist()), classes, frame_rate)
