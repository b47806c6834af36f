"""From independent frame scores to events, each as soon as no later frame can change it."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from modsed_cli.config.decoding import Decoding
from modsed_cli.config.settings import Method
from modsed_cli.core.spans import true_spans
from modsed_cli.models.heads.base import Decoder, FrameEvent
from modsed_cli.models.heads.smoothing import median


class Finder(Protocol):
    """For one class."""

    def push(self, scores: np.ndarray, ended: bool) -> list[list[float]]:
        """Rows of start, stop and confidence."""

    @property
    def open_from(self) -> float: ...


class MedianFinder:
    """An event lasts while the median is above the limit, and its confidence is the mean of that median."""

    def __init__(self, frames: int, limit: float) -> None:
        self._frames, self._limit = frames, limit
        self._held, self._done = np.zeros(0, np.float32), 0  # scores from half a filter before frame `_done`
        self._start: int | None = None
        self._sum = 0.0

    def push(self, scores: np.ndarray, ended: bool) -> list[list[float]]:
        reach, held = self._frames // 2, np.concatenate([self._held, scores], dtype=np.float32)
        first = min(self._done, reach)
        last = max(len(held) - (0 if ended else reach), first)
        position, found = self._done, []
        self._done += last - first
        self._held = held[max(last - reach, 0) :]
        smooth = held[first:last]
        if len(smooth) and held.max() > self._limit:  # otherwise no median is above it either
            smooth = median(held, self._frames)[first:last]
        on = smooth > self._limit
        if self._start is not None and (not on[0] if len(on) else ended):
            found.append(self._close(self._start, position))
        for start, stop in true_spans(on).tolist():
            self._start = position + start if self._start is None else self._start
            self._sum += float(smooth[start:stop].sum(dtype=float))
            if ended or stop < len(on):
                found.append(self._close(self._start, position + stop))
        return found

    def _close(self, start: int, stop: int) -> list[float]:
        confidence, self._start, self._sum = float(np.float32(self._sum / (stop - start))), None, 0.0
        return [start, stop, confidence]

    @property
    def open_from(self) -> float:
        return self._done if self._start is None else self._start


class FrameDecoder(Decoder):
    def __init__(self, decoding: Decoding, method: Method, limits: Sequence[float]) -> None:
        self._finders: list[Finder] = []
        for tuned, limit in zip(decoding.classes, limits, strict=True):
            if method == "boxes":
                from modsed_cli.models.heads.boxes import BoxFinder  # slow to import

                self._finders.append(BoxFinder.of(tuned, limit))
            else:
                settings = decoding.postprocess if method == "median" else tuned
                self._finders.append(MedianFinder(settings.median_frames, limit))

    def push(self, block: np.ndarray, ended: bool = False) -> list[FrameEvent]:
        return [
            FrameEvent(int(start), int(stop), column, confidence)
            for column, finder in enumerate(self._finders)
            for start, stop, confidence in finder.push(block[:, column], ended)
        ]

    def finish(self) -> list[FrameEvent]:
        return self.push(np.zeros((0, len(self._finders)), np.float32), ended=True)

    def open_from(self, column: int) -> float:
        return self._finders[column].open_from
