"""Shares each frame's score out anew, in favour of the classes that are also on around it.

Many sources repeat themselves, so the calls beside an unclear one say what it is.
"""

import numpy as np

from modsed_cli.postprocess.base import Decoder, FrameEvent

FLOOR = 1e-5  # of a class's mean score, so that a frame with nothing around it keeps its own shares


class WithContext:
    """Passes outputs on to a decoder, `reach` frames late, with each score weighted by the root of its local mean."""

    def __init__(self, decoder: Decoder, classes: int, reach: int) -> None:
        self._decoder, self._classes, self._reach = decoder, classes, reach
        self._waiting: np.ndarray | None = None
        self._sums = np.zeros((reach + 1, classes))  # running sums of the scores, from before the first waiting frame

    def push(self, block: np.ndarray) -> list[FrameEvent]:
        self._waiting = block if self._waiting is None else np.concatenate([self._waiting, block])
        return self._release(block[:, : self._classes])

    def finish(self) -> list[FrameEvent]:
        return self._release(np.zeros((self._reach, self._classes))) + self._decoder.finish()

    def open_from(self, column: int) -> float:
        return self._decoder.open_from(column)

    def _release(self, new_scores: np.ndarray) -> list[FrameEvent]:
        """Adds scores to the sums, and decodes the frames whose context is then complete."""
        sums = np.concatenate([self._sums[:-1], np.concatenate([self._sums[-1:], new_scores]).cumsum(0)])
        width = 2 * self._reach + 1
        means = (sums[width:] - sums[:-width]) / width
        self._sums = sums[len(means) :]
        if self._waiting is None or not len(means):
            return []
        ready, self._waiting = self._waiting[: len(means)].copy(), self._waiting[len(means) :]
        scores = ready[:, : self._classes]
        weighted = scores * np.sqrt(means + FLOOR, dtype=np.float32)
        scores[:] = (weighted * scores.sum(1, keepdims=True) / weighted.sum(1, keepdims=True).clip(min=1e-12)).clip(
            max=1
        )
        return self._decoder.push(ready)
