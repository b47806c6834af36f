"""What a writer is given."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from modsed_cli.data.labels.events import Event

SHORT = 0.02  # seconds: whole milliseconds are too coarse for a shorter event


class Labelled(NamedTuple):
    name: str
    seconds: float
    top_hz: float
    events: Sequence[Event]
    channel: int = 1
    path: str = ""  # where Raven finds the recording; by default its name
    tags: Sequence[str] | None = None  # in place of events, for a recording whose labels have no times
    start: datetime | None = None

    def clock_time(self, seconds: float = 0) -> str:
        """In ISO 8601, or empty. Seconds are added in UTC, since a zone's clocks may change meanwhile."""
        if not self.start:
            return ""
        zone, elapsed = self.start.tzinfo, timedelta(seconds=round(seconds, 3))
        time = (self.start.astimezone(UTC) + elapsed).astimezone(zone) if zone else self.start + elapsed
        return time.isoformat(timespec="milliseconds")


class Layout(NamedTuple):
    confidence: bool = False  # a fifth column beside DCASE's four; Audacity's format has no place for one
    exact: bool = False  # times have six decimals where they need them; otherwise only a very short event's do
    named: bool = False  # a Raven table gives its recordings' paths
    channels: bool = False
    clock: bool = False
    timed: bool = True
    tagged: bool = False


Listed = Iterable[tuple[Labelled, Iterable[Event]]]  # recordings with their events, which may be still to come


def time_texts(event: Event, exact: bool, start: float = 0) -> list[str]:
    times = start + event.onset, start + event.offset
    fine = (exact or event.offset - event.onset < SHORT) and any(round(time, 3) != round(time, 6) for time in times)
    return [f"{time:.{6 if fine else 3}f}" for time in times]
