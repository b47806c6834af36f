"""Selects the events that the user wants by class, threshold and duration, and merges close ones."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from modsed_cli.annotations.events import TOUCHING, Event
from modsed_cli.config.settings import Method
from modsed_cli.core.errors import UsageError, nearest
from modsed_cli.inference.calibration import thresholds_for
from modsed_cli.inference.run import Run

Channel = int | Literal["each"] | None  # from 1; by default the channels are averaged


class Selection(NamedTuple):
    """The options that decide which of a run's events are reported."""

    thresholds: list[float]  # for each class; infinite for one that is left out
    method: Method | None = None  # by default the run's own post-processing
    channel: Channel = None
    merge_gap: float | None = None  # in seconds
    min_duration: float = 0  # after merging

    def tidied(self, events: Iterable[Event]) -> list[Event]:
        """Return a whole recording's events, merged and without the short ones."""
        return EventMerger(self).push(events, lambda label: math.inf)


def choose_thresholds(
    run: Run,
    method: Method | None,
    classes: Sequence[str],
    own: Mapping[str, float],
    precision: float | None,
    common: float | None,
) -> list[float]:
    """Return each class's threshold: its `own`, one that gives `precision`, the `common` one, or the tuned one."""
    thresholds = dict(zip(run.classes, run.post_processor(method).thresholds(run.decoding), strict=True))
    wanted = [_class_named(name, run) for name in classes] or run.classes
    own = {_class_named(name, run): threshold for name, threshold in own.items()}
    if precision is not None:
        rest = [label for label in wanted if label not in own]
        thresholds = thresholds_for(run, method or run.detection_method, precision, rest) if rest else {}
    elif common is not None:
        thresholds = dict.fromkeys(thresholds, common)
    thresholds.update(own)
    return [thresholds.get(label, math.inf) if label in wanted else math.inf for label in run.classes]


def _class_named(name: str, run: Run) -> str:
    def plain(text: str) -> str:
        return unicodedata.normalize("NFC", text.strip()).casefold()

    if name in run.classes:
        return name
    if alike := [label for label in run.classes if plain(label) == plain(name)]:
        return alike[0]
    raise UsageError(f"This run has no class '{name}'; the nearest is '{nearest(name, run.classes)}'.")


class EventMerger:
    """Merges close events of one class as they stream in, and drops the short ones.

    An event is held back for as long as a later one could join it. A merged event has its parts' highest confidence.
    """

    def __init__(self, selection: Selection) -> None:
        self._gap, self._shortest = selection.merge_gap, selection.min_duration
        self._held: dict[str, list[Event]] = defaultdict(list)

    def push(self, events: Iterable[Event], open_from: Callable[[str], float]) -> list[Event]:
        """Add events and return those that are final. `open_from` gives the earliest onset of a class's next event."""
        final = events if self._gap is None else self._merged(events, open_from, self._gap + TOUCHING)
        return sorted(event for event in final if event.offset - event.onset >= self._shortest - TOUCHING)

    def _merged(self, events: Iterable[Event], open_from: Callable[[str], float], gap: float) -> list[Event]:
        for event in events:
            self._held[event.label].append(event)
        final = []
        for label, held in self._held.items():
            joined: list[Event] = []
            for event in sorted(held):
                if joined and event.onset - joined[-1].offset <= gap:
                    last = joined.pop()
                    confidence = max(last.confidence, event.confidence)
                    event = last._replace(offset=max(last.offset, event.offset), confidence=confidence)
                joined.append(event)
            closed = sum(open_from(label) - event.offset > gap for event in joined)
            final += joined[:closed]
            held[:] = joined[closed:]
        return final
