"""From the events head's scores and onsets to events, each as soon as no later frame can change it."""

from collections.abc import Iterable, Sequence

import numpy as np

from modsed_cli.config.decoding import Decoding
from modsed_cli.core.spans import true_spans
from modsed_cli.models.heads.base import Decoder, FrameEvent
from modsed_cli.models.heads.candidates import Candidate, Stretch

FAINTEST = 0.05
SHARED_TIME = 0.3  # an event that stronger ones cover less than this is another sound


def find(blocks: Iterable[np.ndarray], decoding: Decoding) -> list[FrameEvent]:
    """Events of any confidence, in order of time."""
    return SegmentDecoder(decoding, [0] * len(decoding.classes)).all(blocks)


class SegmentDecoder(Decoder):
    def __init__(self, decoding: Decoding, limits: Sequence[float]) -> None:
        self._tuned, self._limits, self._position = decoding.classes, limits, 0
        self._on: dict[int, Stretch] = {}
        self._undecided: list[Candidate] = []
        self._kept: list[FrameEvent] = []  # those that may yet explain another

    def push(self, block: np.ndarray) -> list[FrameEvent]:
        if not len(block):
            return []
        classes, began = len(self._tuned), {stretch: stretch.start for stretch in self._on.values()}
        on, sounds = block[:, :classes] > FAINTEST, block[:, :classes].sum(1)
        self._end([column for column in self._on if not on[0, column]])
        for column in np.flatnonzero(on.any(0)).tolist():
            for start, stop in true_spans(on[:, column]).tolist():
                stretch = self._on.pop(column, None) or Stretch(self._position + start, column, self._tuned[column])
                values = block[start:stop, column], block[start:stop, classes + column], sounds[start:stop]
                self._undecided += stretch.extend(*values, ended=stop < len(block))
                if stop == len(block):
                    self._on[column] = stretch
        moved = [at for stretch, at in began.items() if stretch.start > at or self._on.get(stretch.column) != stretch]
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
        """Takes up the candidates that reach past `since`, where something has changed, and those that they touch."""
        self._undecided.sort(key=lambda each: each.event.stop)
        group = []
        while self._undecided and self._undecided[-1].event.stop > since:
            group.append(self._undecided.pop())
            since = min(since, group[-1].event.start)
        if not group:
            return []
        earlier = [event for event in self._kept if event.stop > since]
        kept, waiting = _one_label_a_sound(group, earlier, list(self._on.values()))
        self._undecided += waiting
        starts = [each.event.start for each in self._undecided] + [stretch.start for stretch in self._on.values()]
        needed_from = min(starts, default=self._position)
        self._kept = [event for event in self._kept + kept if event.stop > needed_from]
        return [event for event in kept if event.confidence > self._limits[event.column]]


def _one_label_a_sound(
    group: list[Candidate], earlier: list[FrameEvent], still_on: list[Stretch]
) -> tuple[list[FrameEvent], list[Candidate]]:
    """The surest come first. One that lies under others is kept only if more sounds are on than they explain.

    Returns those that are kept, and those whose fate hangs on a sound that is still on.
    """
    entries: list[tuple[FrameEvent, float | None]] = [*group, *((event, None) for event in earlier)]
    origin = int(min(event.start for event, _ in entries))
    explained, in_doubt = np.zeros((2, int(max(event.stop for event, _ in entries)) + 2 - origin), np.int16)
    kept, waiting = [], []
    for event, sounds in sorted(entries, key=lambda each: (-each[0].confidence, each[0])):
        start = round(event.start)
        stop = max(round(event.stop), start + 1)
        span = slice(start - origin, stop - origin)
        if sounds is None:
            explained[span] += 1
        elif _is_own_sound((covered := int(explained[span].sum())) / (stop - start), sounds):
            covered += int(in_doubt[span].sum()) + sum(on.may_cover(start, stop, event.confidence) for on in still_on)
            if _is_own_sound(covered / (stop - start), sounds):
                explained[span] += 1
                kept.append(event)
            else:
                in_doubt[span] += 1
                waiting.append(Candidate(event, sounds))
    return kept, waiting


def _is_own_sound(covered: float, sounds: float) -> bool:
    return covered < SHARED_TIME or sounds - covered > 0.5
