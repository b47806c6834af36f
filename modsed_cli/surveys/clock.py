"""When a recording began, in the time zone that the user wants."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

from modsed_cli.core.errors import UsageError, nearest
from modsed_cli.surveys import stamps


def zone_named(name: str) -> tzinfo:
    """From a name such as Europe/Paris, or an offset such as UTC+2."""
    if zone := stamps.offset_zone(name.strip()):
        return zone
    known = {each.casefold(): each for each in available_timezones()}
    if name.casefold() not in known:
        raise UsageError(f"There is no time zone '{name}'; the nearest is '{nearest(name, [*known.values(), 'UTC'])}'.")
    return ZoneInfo(known[name.casefold()])


@dataclass(frozen=True)
class Clock:
    pattern: str | None = None  # `strptime` codes for the time in a path, in place of the usual ones
    zone: tzinfo | None = None  # in which times are given; by default each recording's own
    recorder_zone: tzinfo | None = None  # of the times that name none; by default `zone`

    def __post_init__(self) -> None:
        if self.pattern:
            stamps.pattern_regex(self.pattern)

    def start(self, name: str, audio: Path | None = None) -> datetime | None:
        """GUANO is written for this purpose. A name comes next, since other metadata outlives a file's splitting."""
        path = audio.absolute().as_posix() if audio else name.replace("\\", "/")
        stated = stamps.by_metadata(audio) if audio and audio.is_file() else {}
        own = stamps.by_pattern(path, self.pattern) if self.pattern else None
        found = own or stated.get("guano") or stamps.by_name(path) or stated.get("audiomoth") or stated.get("bwf")
        if found and not found.tzinfo and "audiomoth" in stated:
            found = found.replace(tzinfo=stated["audiomoth"].tzinfo)
        return self.shown(found) if found and 1900 < found.year < 3000 else None

    def shown(self, time: datetime) -> datetime:
        time = time if time.tzinfo else time.replace(tzinfo=self.recorder_zone or self.zone)
        return time.astimezone(self.zone) if self.zone else time


def clock_from(pattern: str | None, zone: str | None, recorder_zone: str | None) -> Clock:
    return Clock(pattern, *(zone_named(name) if name else None for name in (zone, recorder_zone)))
