"""A recording's frame scores and detections beside its annotation."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple, Self

import numpy as np

from modsed_cli.annotations.events import TOUCHING, Annotation, Event
from modsed_cli.core.spans import Span
from modsed_cli.metrics.matching import match, overlapping, within_known


class ScoredRecording(NamedTuple):
    name: str
    seconds: float
    edges: np.ndarray  # one more than there are frames
    scores: np.ndarray  # [frame, class]
    events: list[Event]


def known_parts(clip: ScoredRecording, known_spans: Sequence[Span]) -> list[ScoredRecording]:
    """A clip for each known stretch, with times that count from its start. A wholly known clip stays as it is."""
    if any(start <= 0 and stop >= clip.seconds - TOUCHING for start, stop in known_spans):
        return [clip]
    # An event that outlasts the recording keeps its end, as it does in a whole clip.
    stretches = [Event(start, stop if stop < clip.seconds else math.inf, "") for start, stop in known_spans]
    events: list[list[Event]] = [[] for _ in stretches]
    for stretch, at in overlapping(stretches, clip.events, same_class=False):
        (start, stop), event = stretches[stretch][:2], clip.events[at]
        onset, offset = (round(time - start, 6) for time in (max(event.onset, start), min(event.offset, stop)))
        if offset > onset:
            events[stretch].append(event._replace(onset=onset, offset=offset))
    parts, path = [], PurePosixPath(clip.name)
    for (start, stop), inside in zip(known_spans, events, strict=True):
        first = max(int(np.searchsorted(clip.edges, start + TOUCHING, side="right")) - 1, 0)
        last = min(int(np.searchsorted(clip.edges, stop - TOUCHING)), len(clip.scores))
        if last > first and stop - start > 2 * TOUCHING:
            name = f"{clip.name.removesuffix(path.suffix)}_{start * 1000:.0f}-{stop * 1000:.0f}ms{path.suffix}"
            edges = (clip.edges[first : last + 1].clip(start, stop) - start).round(6)
            parts.append(ScoredRecording(name, round(stop - start, 6), edges, clip.scores[first:last], inside))
    return parts


@dataclass(frozen=True, eq=False)
class Comparison:
    clip: ScoredRecording  # the whole recording
    parts: list[ScoredRecording]  # its known stretches, with merged events, for DCASE's metrics
    truth: list[Event]  # in order of time; repeats that touch stay apart
    found: list[Event]

    @classmethod
    def of(
        cls, clip: ScoredRecording, annotation: Annotation, found: Sequence[Event], classes: Collection[str]
    ) -> Self:
        """The clip's own events are replaced by the listing's. Other classes than `classes` are left out."""
        known, wanted = annotation.known(clip.seconds), set(classes)
        clip = clip._replace(events=[event for event in annotation.hard_events() if event.label in wanted])
        truth = clip.events if annotation.soft else [event for event in annotation.events if event.label in wanted]
        if known and known[-1][1] >= clip.seconds:  # so that an event which outlasts the recording still counts
            reach = [*known, (clip.seconds, max((event.offset for event in truth), default=0))]
        else:
            reach = known
        found = [event for event in found if event.label in wanted]
        return cls(
            clip, known_parts(clip, known), sorted(within_known(truth, reach)), sorted(within_known(found, known))
        )

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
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
        """Each miss that would match a false alarm if their classes agreed, with that false alarm."""
        pairs = match(self.misses, self.false_alarms, same_class=False)
        return [(self.misses[true], self.false_alarms[detected]) for true, detected in pairs]
