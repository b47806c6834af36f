"""One recording's scores and detections beside its labels, in the time that the labels cover."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from modsed_cli.annotations.events import Annotation, Event
from modsed_cli.evaluation.matching import match, within_known
from modsed_cli.evaluation.scored import ScoredClip, known_parts


@dataclass(frozen=True, eq=False)
class Comparison:
    clip: ScoredClip  # the whole recording
    parts: list[ScoredClip]  # its known stretches, with merged events, for DCASE's metrics
    truth: list[Event]  # in order of time; repeats that touch stay apart
    found: list[Event]

    @classmethod
    def of(cls, clip: ScoredClip, annotation: Annotation, found: Sequence[Event], classes: Collection[str]) -> Self:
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
