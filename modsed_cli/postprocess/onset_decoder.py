"""Cuts the events head's scores into events at its onsets, each as soon as no later frame can change it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from modsed_cli.config.decoding import ClassDecoding, Decoding
from modsed_cli.core.spans import true_spans
from modsed_cli.postprocess.base import FrameEvent

FAINTEST = 0.05  # a class is on where its score is above this
SHARED_TIME = 0.3  # an event is a separate sound if more confident ones cover less than this share of it


class Candidate(NamedTuple):
    """An event that overlapping events may still suppress."""

    event: FrameEvent
    sounds: float  # the mean number of sounds that are on during the event


class ActiveRegion:
    """A span of frames in which one class is on without a break. It stores only the frames since its last onset."""

    def __init__(self, start: int, column: int, tuned: ClassDecoding) -> None:
        self.start, self.column, self.tuned = start, column, tuned
        self._values, self._length = np.empty((2, 0), np.float32), 0  # scores and sounds, with room to grow
        self._was_cut = False
        self._peak: tuple[np.floating, int] | None = None  # the height and frame of an unfinished onset peak

    def extend(self, scores: np.ndarray, onsets: np.ndarray, sounds: np.ndarray, ended: bool) -> list[Candidate]:
        """Appends frames, and returns the candidates that they complete. `ended` says that the region ends here."""
        position, length = self.start + self._length, self._length + len(scores)
        if ended and length < self.tuned.shortest_frames:
            return []
        if length > self._values.shape[1]:
            room = np.empty((2, length), scores.dtype)
            self._values = np.concatenate([self._values[:, : self._length], room], 1)
        self._values[0, self._length : length], self._values[1, self._length : length] = scores, sounds
        self._length, found = length, []
        for height, frame in self._onset_peaks(onsets, position, ended):
            apart = frame - self.start >= self.tuned.shortest_frames if self._was_cut else frame > self.start
            if apart and height > self.tuned.onset_threshold:
                found += self._cut(frame - self.start)
        if ended:
            found += self._cut(self._length)
        return found

    def _onset_peaks(self, onsets: np.ndarray, position: int, ended: bool) -> Iterator[tuple[np.floating, int]]:
        """Yields the height and frame of each onset peak. A peak ends where it falls to half of the threshold."""
        raised = onsets > self.tuned.onset_threshold / 2
        if self._peak and not raised[:1].any():
            yield self._peak
            self._peak = None
        for start, stop in true_spans(raised).tolist():
            at = start + int(onsets[start:stop].argmax())
            if not self._peak or onsets[at] > self._peak[0]:
                self._peak = onsets[at], position + at
            if ended or stop < len(onsets):
                yield self._peak
                self._peak = None

    def _cut(self, frames: int) -> list[Candidate]:
        """Removes the first `frames` frames, and returns the candidates in them.

        An event lasts while the score is above half of the highest score in these frames.
        """
        piece, sounds = self._values[:, :frames]
        found = []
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
        """Returns an upper bound on how many of these frames a later candidate of at least `confidence` can cover."""
        if stop <= self.start:
            return 0
        reach = int(self.tuned.bridge_frames) + 1
        first = max(start - reach - self.start, 0)
        scores = self._values[0, first : min(stop + reach - self.start, self._length)]
        high = np.flatnonzero(scores > 0.499 * confidence) + self.start + first
        if not len(high):
            return 0
        earliest = max(start, int(high[0]) - reach, self.start)
        latest = min(stop, int(high[-1]) + 1 + reach)
        return max(latest - earliest, 0)


def _bridged(spans: list[list[int]], gap: float) -> list[list[int]]:
    kept = spans[:1]
    for start, stop in spans[1:]:
        if start - kept[-1][1] <= gap:
            kept[-1][1] = stop
        else:
            kept.append([start, stop])
    return kept


class OnsetDecoder:
    def __init__(self, decoding: Decoding, thresholds: Sequence[float]) -> None:
        self._tuned, self._thresholds, self._position = decoding.classes, thresholds, 0
        self._lowest = min(thresholds)  # a fainter event is not given, and can only suppress others like it
        self._on: dict[int, ActiveRegion] = {}
        self._undecided: list[Candidate] = []
        self._kept: list[FrameEvent] = []  # accepted events that may still suppress a candidate

    def push(self, block: np.ndarray) -> list[FrameEvent]:
        if not len(block):
            return []
        classes, began = len(self._tuned), {region: region.start for region in self._on.values()}
        on, sounds = block[:, :classes] > FAINTEST, block[:, :classes].sum(1)
        self._end([column for column in self._on if not on[0, column]])
        for column in np.flatnonzero(on.any(0)).tolist():
            spans = true_spans(on[:, column])
            peaks = np.maximum.reduceat(block[:, column], spans[:, 0])
            for (start, stop), peak in zip(spans.tolist(), peaks.tolist(), strict=True):
                if peak < self._lowest and stop < len(block) and column not in self._on:
                    continue
                region = self._on.pop(column, None) or ActiveRegion(self._position + start, column, self._tuned[column])
                values = block[start:stop, column], block[start:stop, classes + column], sounds[start:stop]
                self._undecided += region.extend(*values, ended=stop < len(block))
                if stop == len(block):
                    self._on[column] = region
        moved = [at for region, at in began.items() if region.start > at or self._on.get(region.column) != region]
        since, self._position = min(moved, default=self._position), self._position + len(block)
        return self._decide(since)

    def finish(self) -> list[FrameEvent]:
        self._end(list(self._on))
        return self._decide(0)

    def open_from(self, column: int) -> float:
        waiting = [event.start for event, _ in self._undecided if event.column == column]
        return min([*waiting, self._on[column].start if column in self._on else self._position])

    def _end(self, columns: list[int]) -> None:
        nothing = np.empty(0, np.float32)
        for column in columns:
            self._undecided += self._on.pop(column).extend(nothing, nothing, nothing, ended=True)

    def _decide(self, since: float) -> list[FrameEvent]:
        """Keeps or suppresses the candidates that can be decided, and returns the kept ones above their thresholds.

        Only frames from `since` on have changed, so it examines the candidates that reach past `since`, and those that
        overlap them.
        """
        self._undecided.sort(key=lambda each: each.event.stop)
        group = []
        while self._undecided and self._undecided[-1].event.stop > since:
            group.append(self._undecided.pop())
            since = min(since, group[-1].event.start)
        if not group:
            return []
        earlier = [event for event in self._kept if event.stop > since]
        kept, waiting = _suppress_overlaps(group, earlier, list(self._on.values()))
        self._undecided += waiting
        starts = [each.event.start for each in self._undecided] + [region.start for region in self._on.values()]
        needed_from = min(starts, default=self._position)
        self._kept = [event for event in self._kept + kept if event.stop > needed_from]
        return [event for event in kept if event.confidence > self._thresholds[event.column]]


def _suppress_overlaps(
    group: list[Candidate], earlier: list[FrameEvent], still_on: list[ActiveRegion]
) -> tuple[list[FrameEvent], list[Candidate]]:
    """Returns the events that are kept, and the candidates that must wait for a sound that is still on.

    The most confident come first. One that others overlap is kept only if more sounds are on than those explain.
    """
    entries: list[tuple[FrameEvent, float | None]] = [*group, *((event, None) for event in earlier)]
    origin = int(min(event.start for event, _ in entries))
    frames = int(max(event.stop for event, _ in entries)) + 2 - origin
    explained, uncertain = np.zeros((2, frames), np.int16)
    kept, waiting = [], []
    for event, sounds in sorted(entries, key=lambda each: (-each[0].confidence, each[0])):
        start = round(event.start)
        stop = max(round(event.stop), start + 1)
        span = slice(start - origin, stop - origin)
        if sounds is None:
            explained[span] += 1
            continue
        covered = int(explained[span].sum())
        if _is_own_sound(covered / (stop - start), sounds):
            covered += int(uncertain[span].sum()) + sum(on.may_cover(start, stop, event.confidence) for on in still_on)
            if _is_own_sound(covered / (stop - start), sounds):
                explained[span] += 1
                kept.append(event)
            else:
                uncertain[span] += 1
                waiting.append(Candidate(event, sounds))
    return kept, waiting


def _is_own_sound(covered: float, sounds: float) -> bool:
    return covered < SHARED_TIME or sounds - covered > 0.5
