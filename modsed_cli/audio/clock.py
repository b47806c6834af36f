"""Finds when a recording began from its name or metadata, and gives that time in the user's time zone."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path, PurePosixPath
from zoneinfo import ZoneInfo, available_timezones

from modsed_cli.audio import riff
from modsed_cli.core.errors import UsageError, nearest

# AudioMoth's 20240501_053000, Song Meter's SITE_20240501_053000 and SITE_20240501$053000, and ISO-like spellings.
IN_A_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_$T ]?(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)(?!\d)"
    r"(Z(?![a-zA-Z])|\+[01]\d:?[0134][05](?!\d))?"
)
HEXADECIMAL = re.compile(r"(?=\d*[A-F])[5-7][0-9A-F]{7}")  # the first AudioMoths wrote the Unix time
AUDIOMOTH_COMMENT = re.compile(rb"Recorded at (\d\d:\d\d:\d\d \d\d/\d\d/\d{4}) \((UTC[-+\d:]*)\)")
GUANO_TIME = re.compile(rb"^\s*Timestamp\s*:\s*(\d[ -~]+)", re.MULTILINE)
OFFSET = re.compile(r"(?:UTC|GMT)?(?:([-+])(\d\d?)(?::?([0-5]\d))?)?", re.IGNORECASE)
CODES = {"Y": r"\d{4}", "j": r"\d{3}", "f": r"\d{1,6}", "z": r"(?:Z|[-+]\d\d:?\d\d)", "%": "%"}
MOST_CHUNKS, LONGEST_CHUNK = 64, 2**16

CODES |= dict.fromkeys("ymdHIMS", r"\d\d?") | dict.fromkeys("bBp", r"[^\W\d_]+")


def offset_zone(text: str) -> timezone | None:
    """Returns the time zone for an offset such as UTC, UTC+2 or -03:30, or None for any other text."""
    if not text or not (match := OFFSET.fullmatch(text)) or int(match[2] or 0) > 14:
        return None
    return timezone(timedelta(hours=int(match[2] or 0), minutes=int(match[3] or 0)) * (-1 if match[1] == "-" else 1))


def pattern_regex(pattern: str) -> re.Pattern[str]:
    """Returns a regular expression that finds the text of a `strptime` pattern in a path."""
    parts, codes = re.split("%(.?)", pattern), re.findall("%(.?)", pattern.replace("%%", ""))
    if set(codes) - CODES.keys() or len(set(codes)) < len(codes) or not {"Y", "y"} & set(codes):
        known = " ".join(f"%{code}" for code in CODES if code != "%")
        raise UsageError(f"The time pattern '{pattern}' needs a year, and each code once at most, from {known}.")
    body = "".join(CODES[part] if at % 2 else re.escape(part) for at, part in enumerate(parts))
    if pattern.startswith("%"):
        body = r"(?<!\d)" + body
    return re.compile(body)


def by_pattern(path: str, pattern: str) -> datetime | None:
    for match in reversed(list(pattern_regex(pattern).finditer(path))):
        with suppress(ValueError):
            return datetime.strptime(match[0], pattern)
    return None


def by_name(path: str) -> datetime | None:
    stem = PurePosixPath(path).stem
    if HEXADECIMAL.fullmatch(stem):
        return datetime.fromtimestamp(int(stem, 16), UTC)
    for match in IN_A_NAME.finditer(stem):
        with suppress(ValueError):
            return datetime.fromisoformat("{}-{}-{}T{}:{}:{}{}".format(*match.groups("")))
    return None


def _chunks(path: Path) -> dict[bytes, bytes]:
    """Returns a WAV's metadata, by the names of its chunks."""
    found: dict[bytes, bytes] = {}
    with suppress(OSError, ValueError), path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        if riff.DIALECTS.get(content[:4]) is riff.WAV:
            for name, body, stop, *_ in islice(riff.chunks(content, riff.WAV.first_chunk), MOST_CHUNKS):
                if name != riff.WAV.samples:
                    found[name] = found.get(name, b"") + content[body : min(stop, body + LONGEST_CHUNK)]
    return found


def by_metadata(path: Path) -> dict[str, datetime]:
    """Returns the start times in a WAV's metadata, under the keys guano, audiomoth and bwf."""
    chunks, found = _chunks(path), {}
    with suppress(ValueError):
        if match := GUANO_TIME.search(chunks.get(b"guan", b"")):
            text = re.sub(r"(?<=:\d\d)([-+])(\d:)", r"\g<1>0\2", match[1].decode().strip())  # Song Meters write -4:00
            found["guano"] = datetime.fromisoformat(text)
    with suppress(ValueError):
        if match := AUDIOMOTH_COMMENT.search(chunks.get(b"LIST", b"")):
            zone = offset_zone(match[2].decode())
            found["audiomoth"] = datetime.strptime(match[1].decode(), "%H:%M:%S %d/%m/%Y").replace(tzinfo=zone)
    with suppress(ValueError):  # the origination date and time, whose separators are the recorder's choice
        found["bwf"] = datetime.strptime(
            re.sub(rb"\D", b"", chunks.get(b"bext", b"")[320:338]).decode(), "%Y%m%d%H%M%S"
        )
    return found


def zone_named(name: str) -> tzinfo:
    """Returns the time zone for a name such as Europe/Paris, or an offset such as UTC+2."""
    if zone := offset_zone(name.strip()):
        return zone
    known = {each.casefold(): each for each in available_timezones()}
    if name.casefold() not in known:
        raise UsageError(f"There is no time zone '{name}'; the nearest is '{nearest(name, [*known.values(), 'UTC'])}'.")
    return ZoneInfo(known[name.casefold()])


@dataclass(frozen=True)
class Clock:
    pattern: str | None = None  # `strptime` codes for the time in a path, in place of the usual ones
    zone: tzinfo | None = None  # the zone in which times are reported; by default each recording's own
    recorder_zone: tzinfo | None = None  # the zone of times that state none; by default `zone`

    def __post_init__(self) -> None:
        if self.pattern:
            pattern_regex(self.pattern)

    def start(self, name: str, audio: Path | None = None) -> datetime | None:
        """Returns when a recording began, or None if that is unknown.

        The user's pattern is tried first, and then GUANO, which is written for this purpose. The file's name comes
        before other metadata, which stays unchanged when a file is cut into parts.
        """
        path = audio.absolute().as_posix() if audio else name.replace("\\", "/")
        stated = by_metadata(audio) if audio and audio.is_file() else {}
        own = by_pattern(path, self.pattern) if self.pattern else None
        found = own or stated.get("guano") or by_name(path) or stated.get("audiomoth") or stated.get("bwf")
        if found and not found.tzinfo and "audiomoth" in stated:
            found = found.replace(tzinfo=stated["audiomoth"].tzinfo)
        return self.shown(found) if found and 1900 < found.year < 3000 else None

    def shown(self, time: datetime) -> datetime:
        """Returns a time in `zone`. One without a zone is taken to be in `recorder_zone`."""
        time = time if time.tzinfo else time.replace(tzinfo=self.recorder_zone or self.zone)
        return time.astimezone(self.zone) if self.zone else time


def clock_from(pattern: str | None, zone: str | None, recorder_zone: str | None) -> Clock:
    return Clock(pattern, *(zone_named(name) if name else None for name in (zone, recorder_zone)))
