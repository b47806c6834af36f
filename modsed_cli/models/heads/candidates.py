"""Cuts one class's scores into possible events, at its onsets and where the scores fade."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from modsed_cli.config.decoding import ClassDecoding
from modsed_cli.core.spans import true_spans
from modsed_cli.models.heads.base import FrameEvent


class Candidate(NamedTuple):
    event: FrameEvent
    sounds: float  # how many are on meanwhile


class Stretch:
    """Frames in which one class is on without a break. It holds only those since its last onset."""

    def __init__(self, start: int, column: int, tuned: ClassDecoding) -> None:
        self.start, self.column, self.tuned = start, column, tuned
        self._values, self._length = np.empty((2, 0), np.float32), 0  # scores and sounds, with room to grow
        self._was_cut = False
        self._top: tuple[np.floating, int] | None = None  # of a rise in the onsets that has not ended

    def extend(self, scores: np.ndarray, onsets: np.ndarray, sounds: np.ndarray, ended: bool) -> list[Candidate]:
        position, length = self.start + self._length, self._length + len(scores)
        if ended and length < self.tuned.shortest_frames:
            return []
        if length > self._values.shape[1]:
            room = np.empty((2, length), scores.dtype)
            self._values = np.concatenate([self._values[:, : self._length], room], 1)
        self._values[0, self._length : length], self._values[1, self._length : length] = scores, sounds
        self._length, found = length, []
        for height, frame in self._tops(onsets, position, ended):
            apart = frame - self.start >= self.tuned.shortest_frames if self._was_cut else frame > self.start
            if apart and height > self.tuned.onset_threshold:
                found += self._cut(frame - self.start)
        return found + self._cut(self._length) if ended else found

    def _tops(self, onsets: np.ndarray, position: int, ended: bool) -> Iterator[tuple[np.floating, int]]:
        """The highest frame of each rise. A rise ends where it has fallen to half of the threshold."""
        raised = onsets > self.tuned.onset_threshold / 2
        if self._top and not raised[:1].any():
            yield self._top
            self._top = None
        for start, stop in true_spans(raised).tolist():
            at = start + int(onsets[start:stop].argmax())
            if not self._top or onsets[at] > self._top[0]:
                self._top = onsets[at], position + at
            if ended or stop < len(onsets):
                yield self._top
                self._top = None

    def _cut(self, frames: int) -> list[Candidate]:
        """In the piece up to here, an event lasts while the score is above half of its peak."""
        (piece, sounds), found = self._values[:, :frames], []
        peak = float(piece.max())
        for start, stop in _bridged(true_spans(piece > peak / 2).tolist(), self.tuned.bridge_frames):
            if stop - start >= self.tuned.shortest_frames:
                # A score is the share of its frame that the event covers, which places an edge within the frame.
                early = float(piece[max(start - 1, 0) : start + 1].sum()) / peak - 1
                late = float(piece[stop - 1 : stop + 1].sum()) / peak - 1
                edges = self.start + start - early, self.start + stop + late
                event = FrameEvent(*edges, self.column, float(piece[start:stop].mean()))
                if event.stop > event.start:
                    found.append(Candidate(event, float(sounds[start:stop].mean())))
        self._values, self._length = self._values[:, frames:], self._length - frames
        self.start, self._was_cut = self.start + frames, True
        return found

    def may_cover(self, start: int, stop: int, confidence: float) -> int:
        """At most how many of these frames a later candidate of at least this confidence can take."""
        if stop <= self.start:
            return 0
        reach = int(self.tuned.bridge_frames) + 1
        first = max(start - reach - self.start, 0)
        scores = self._values[0, first : min(stop + reach - self.start, self._length)]
        if not len(high := np.flatnonzero(scores > 0.499 * confidence) + self.start + first):
            return 0
        return max(min(stop, int(high[-1]) + 1 + reach) - max(start, int(high[0]) - reach, self.start), 0)


def _bridged(spans: list[list[int]], gap: float) -> list[list[int]]:
    kept = spans[:1]
    for start, stop in spans[1:]:
        if start - kept[-1][1] <= gap:
            kept[-1][1] = stop
        else:
            kept.append([start, stop])
    return kept
