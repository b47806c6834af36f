"""Holds a recording's frame scores and detections together with its annotation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

import numpy as np

from modsed_cli.annotations.events import TOUCHING, Annotation, Event
from modsed_cli.metrics.matching import match, overlapping, within_known


@dataclass(frozen=True, eq=False)
class ScoredRecording:
    """Frame scores, with the annotation of the same audio."""

    name: str
    seconds: float
    edges: np.ndarray  # in seconds; one more than there are frames
    scores: np.ndarray  # [frame, class]
    annotation: Annotation

    @cached_property
    def events(self) -> list[Event]:
        """The labelled events as DCASE's metrics count them: those of one class that touch are merged."""
        return self.annotation.hard_events()

    def labelled_parts(self) -> list["ScoredRecording"]:
        """Return each span that the labels cover, with times that count from its start."""
        known = self.annotation.known(self.seconds)
        if any(start <= 0 and stop >= self.seconds - TOUCHING for start, stop in known):
            return [self]
        # An event that outlasts the recording keeps its end, as it does in a whole recording.
        spans = [Event(start, stop if stop < self.seconds else math.inf, "") for start, stop in known]
        events: list[list[Event]] = [[] for _ in spans]
        for span, at in overlapping(spans, self.events, same_class=False):
            (start, stop), event = spans[span][:2], self.events[at]
            onset, offset = (round(time - start, 6) for time in (max(event.onset, start), min(event.offset, stop)))
            if offset > onset:
                events[span].append(event._replace(onset=onset, offset=offset))
        parts, ending = [], PurePosixPath(self.name).suffix
        for (start, stop), inside in zip(known, events, strict=True):
            first = max(int(np.searchsorted(self.edges, start + TOUCHING, side="right")) - 1, 0)
            last = min(int(np.searchsorted(self.edges, stop - TOUCHING)), len(self.scores))
            if last > first and stop - start > 2 * TOUCHING:
                name = f"{self.name.removesuffix(ending)}_{start * 1000:.0f}-{stop * 1000:.0f}ms{ending}"
                edges = (self.edges[first : last + 1].clip(start, stop) - start).round(6)
                annotation = Annotation(name, self.annotation.where, inside)
                parts.append(ScoredRecording(name, round(stop - start, 6), edges, self.scores[first:last], annotation))
        return parts


class Comparison:
    """Matches a recording's detections with its labelled events, in the time that the labels cover.

    `truth` and `found` are in order of time. Labelled events of one class that touch are not merged.
    """

    def __init__(self, recording: ScoredRecording, found: Sequence[Event]) -> None:
        self.recording = recording
        known, truth = recording.annotation.known(recording.seconds), recording.annotation.counted_events()
        self.found = sorted(within_known(found, known))
        if known and known[-1][1] >= recording.seconds:  # an event that outlasts the recording still counts
            known = [*known, (recording.seconds, max((event.offset for event in truth), default=0))]
        self.truth = sorted(within_known(truth, known))

    @cached_property
    def parts(self) -> list[ScoredRecording]:
        """The clips that DCASE's metrics score."""
        return self.recording.labelled_parts()

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The index into `truth` and the index into `found` of each match."""
        return match(self.truth, self.found)

    @cached_property
    def misses(self) -> list[Event]:
        matched = {true for true, _ in self.pairs}
        return [event for at, event in enumerate(self.truth) if at not in matched]

    @cached_property
    def false_alarms(self) -> list[Event]:
        matched = {detected for _, detected in self.pairs}
        return [event for at, event in enumerate(self.found) if at not in matched]

    @cached_property
    def confused(self) -> list[tuple[Event, Event]]:
        """The pairs of a miss and a false alarm that would match if their classes agreed."""
        pairs = match(self.misses, self.false_alarms, same_class=False)
        return [(self.misses[true], self.false_alarms[detected]) for true, detected in pairs]
