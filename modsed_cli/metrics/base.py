"""The base class and registry of metrics, and the data that they are computed from."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from modsed_cli.annotations.events import Event
from modsed_cli.core.registry import Registry
from modsed_cli.metrics.scored import Comparison, ScoredRecording
from modsed_cli.metrics.sweep import Truth

THRESHOLD = 0.5
Value = float | None  # None where there is nothing to measure, such as the precision of no detections


class Statistic(NamedTuple):
    """One figure that a metric reports, and how it is shown."""

    key: str  # its name in `score --json` and in experiment files
    title: str
    form: str = ".4f"
    by_class: bool = True
    in_table: bool = True  # whether the table of classes shows it
    interval: tuple[str, str] | None = None  # the keys of its lower and upper bound

    def text(self, value: Value) -> str:
        return "-" if value is None else format(value, self.form)

    def with_interval(self, values: Mapping[str, Value]) -> str:
        """Return its value among `values` as text, followed by its interval if it has one."""
        if not self.interval or values[self.key] is None:
            return self.text(values[self.key])
        low, high = (self.text(values[key]) for key in self.interval)
        return f"{self.text(values[self.key])} ({low}-{high})"


def truth_of(clips: Sequence[ScoredRecording], classes: Sequence[str]) -> Truth:
    return Truth(classes, [clip.edges for clip in clips], [clip.events for clip in clips])


def class_scores(clips: Sequence[ScoredRecording], column: int) -> np.ndarray:
    return np.concatenate([clip.scores[:, column] for clip in clips])


def mean(values: Iterable[float]) -> Value:
    collected = list(values)
    return fmean(collected) if collected else None


def ratio(part: float, whole: float) -> Value:
    return part / whole if whole else None


class Evidence:
    """The data to score: `recordings` for event metrics, and their fully labelled spans as `clips` for DCASE's."""

    def __init__(self, recordings: Sequence[Comparison], classes: Sequence[str], plain: bool, drop_empty: bool) -> None:
        self.recordings = [each for each in recordings if each.parts and (each.truth or not drop_empty)]
        self.clips = [part for each in recordings for part in each.parts if part.events or not drop_empty]
        self.classes, self.plain = list(classes), plain
        labelled = {event.label for clip in self.clips for event in clip.events}
        self.present = {label: column for column, label in enumerate(classes) if label in labelled}

    @cached_property
    def matches(self) -> dict[str, list[tuple[Event, Event]]]:
        """The matched pairs of a labelled event and its detection, by class."""
        by_class = defaultdict(list)
        for each in self.recordings:
            for true, detected in each.pairs:
                by_class[each.truth[true].label].append((each.truth[true], each.found[detected]))
        return by_class


class Metric(ABC):
    """A metric, which counts once in its constructor and then gives its statistics for any set of classes."""

    statistics: ClassVar[tuple[Statistic, ...]]
    family: ClassVar[Literal["events", "dcase"]] = "events"  # the table that shows it
    order: ClassVar[int] = 100  # its place among the metrics

    @abstractmethod
    def __init__(self, evidence: Evidence) -> None: ...

    @abstractmethod
    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        """Return the values over these classes, in the order of `statistics`."""


METRICS: Registry[type[Metric]] = Registry("metric", __package__)
