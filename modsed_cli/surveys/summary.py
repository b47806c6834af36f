"""Summarises a survey as each class's count and seconds of events, beside the time that was recorded."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta, tzinfo
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Literal

from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError

if TYPE_CHECKING:  # the readers are slow to import, and the command line needs `By` for its help
    from modsed_cli.surveys.detections import Survey, SurveyRecording

By = Literal["class", "hour", "hour-of-day", "day", "file", "folder"]
UNDATED = "no clock time"
SLACK = 1e-3  # seconds by which a table's rounding may push a time past the end of an hour


@dataclass
class Group:
    name: str
    recorded: float | None = 0  # seconds; None where that is not known
    counts: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    is_gap: bool = False  # no recording is known to overlap it, so its counts are unknown rather than zero

    def add_time(self, seconds: float | None) -> None:
        self.recorded = None if seconds is None or self.recorded is None else self.recorded + seconds


@dataclass
class Summary:
    by: By
    classes: list[str]  # the classes that have an event
    groups: list[Group]
    written: list[Path] = field(default_factory=list)

    def rows(self) -> Iterator[list[object]]:
        """Yields a header, and then a row for each group and class. Unknown values are left empty."""
        first = [] if self.by == "class" else [self.by.replace("-", "_")]
        yield [*first, "class", "count", "seconds", "recorded_seconds", "per_hour"]
        for group in self.groups:
            name = [group.name] if first else []
            recorded = "" if group.recorded is None else round(group.recorded, 3)
            if group.is_gap:
                yield [*name, "", "", "", recorded, ""]
                continue
            for label in self.classes or [""]:
                rate = round(group.counts[label] / group.recorded * 3600, 3) if group.recorded else ""
                yield [*name, label, group.counts[label], round(group.seconds.get(label, 0), 3), recorded, rate]


@dataclass(frozen=True)
class _Periods:
    """Divides time into hours or days, each keyed by its Unix start time. Without a zone, times stay as written."""

    days: bool
    zone: tzinfo | None

    def stamp(self, start: datetime) -> float:
        return (start if self.zone and start.tzinfo else start.replace(tzinfo=self.zone or UTC)).timestamp()

    def local(self, stamp: float) -> datetime:
        return datetime.fromtimestamp(stamp, self.zone or UTC)

    def around(self, stamp: float) -> tuple[float, float]:
        local = self.local(stamp := stamp // 1)
        if self.days:
            midnight = datetime.combine(local.date(), time(), local.tzinfo)
            return midnight.timestamp(), (midnight + timedelta(days=1)).timestamp()
        start = stamp - 60 * local.minute - local.second
        return start, start + 3600

    def split(self, start: float, stop: float) -> Iterator[tuple[float, float]]:
        """Yields the start of each period that a span overlaps, and the seconds of that overlap."""
        while True:
            first, last = self.around(start)
            yield first, min(stop, last) - start
            if stop <= last + SLACK:
                return
            start = last

    def name(self, stamp: float) -> str:
        local = self.local(stamp)
        return local.date().isoformat() if self.days else local.isoformat(" ", "minutes")[: None if self.zone else 16]


def summarise(survey: "Survey", by: By = "class", zone: tzinfo | None = None) -> Summary:
    """Returns each class's count and seconds of events, in the groups that `by` names.

    An event is counted in the period where it starts, and its seconds are divided among the periods that it overlaps.
    `zone` decides where hours and days begin.
    """
    if by in ("class", "file", "folder"):
        named: dict[str, Group] = {}
        for each in survey.recordings:
            name = {"class": "all", "file": each.name, "folder": str(PurePosixPath(each.name).parent)}[by]
            _add_whole(named.setdefault(name, Group(name)), each)
        groups = [named[name] for name in sorted(named)]
    else:
        groups = _by_time(survey, _Periods(by == "day", zone), by == "hour-of-day")
    if by != "file" and not survey.complete:
        for group in groups:
            group.recorded = None
    return Summary(by, sorted({label for group in groups for label in group.counts}), groups)


def _add_whole(group: Group, recording: "SurveyRecording") -> None:
    group.add_time(recording.seconds)
    for event in recording.events:
        group.counts[event.label] += 1
        group.seconds[event.label] += event.offset - event.onset


def _by_time(survey: "Survey", periods: _Periods, folded: bool) -> list[Group]:
    found: dict[float, Group] = {}
    undated = Group(UNDATED)

    def group(period: float) -> Group:
        key = periods.local(period).hour if folded else period
        if key not in found:
            found[key] = Group(f"{key:02}:00" if folded else periods.name(period))
        return found[key]

    for each in survey.recordings:
        if not each.start:
            _add_whole(undated, each)
            continue
        start = periods.stamp(each.start)
        length = each.seconds or max((event.offset for event in each.events), default=0)
        for period, seconds in periods.split(start, start + length):
            group(period).add_time(each.seconds and seconds)
        for event in each.events:
            parts = list(periods.split(start + event.onset, start + event.offset))
            group(parts[0][0]).counts[event.label] += 1
            for period, seconds in parts:
                group(period).seconds[event.label] += seconds
    if not found:
        raise ModsedError(
            f"No recording has a clock time in its name or metadata, such as {survey.recordings[0].name}. "
            f"{option('time_pattern')} says how their names give it."
        )
    # A recording of unknown length may reach into any later period.
    nothing = 0 if all(each.seconds for each in survey.recordings if each.start) else None
    if folded:
        gaps = {float(hour): f"{hour:02}:00" for hour in range(24)}
    else:
        gaps = {at: periods.name(at) for span in pairwise(sorted(found)) for at, _ in periods.split(*span)}
    every = {at: Group(name, nothing, is_gap=True) for at, name in gaps.items()} | found
    groups = [every[at] for at in sorted(every)]
    if undated.recorded != 0:
        groups.append(undated)
    return groups
