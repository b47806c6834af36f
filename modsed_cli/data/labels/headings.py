"""The usual names of columns, and the units that a heading may end in."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

Aliases = Mapping[str, Sequence[str]]
# In seconds or hertz. Samples and frames have no size that a table tells.
UNITS = {
    unit: size
    for units, size in {
        "s sec secs second seconds hz hh mm ss": 1.0,
        "ms msec millis millisecond milliseconds": 1e-3,
        "us microseconds": 1e-6,
        "min mins minute minutes": 60.0,
        "h hour hours": 3600.0,
        "khz": 1e3,
        "sample samples frame frames": 0.0,
    }.items()
    for unit in units.split()
}


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


FILE = _names(
    "filename file filepath path audiofilename audiofile recording audioid beginfile beginpath audiopath infile "
    "soundfile soundfiles sourcefile notatedpath wavfile fname segmentid"
)

# Earlier names win.
ALIASES: Aliases = {
    "file": FILE,
    "onset": _names("onset begintime starttime start begin onsettime eventonset timestart from tmin xmin"),
    "offset": _names("offset endtime end stop stoptime offsettime eventoffset timeend to tmax xmax"),
    "duration": _names("duration deltatime dur"),
    "label": _names(
        "eventlabel label annotation class classname species commonname event category scientificname speciescode"
    ),
    "tags": _names("eventlabels labels tags classes"),
    "value": _names("value softlabel confidence probability score"),
    "low": _names("lowfreq lowfrequency minfreq freqmin fmin low"),
    "high": _names("highfreq highfrequency maxfreq freqmax fmax high"),
}

_KNOWN = {name for names in ALIASES.values() for name in names}


def words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", heading).casefold())


@lru_cache(maxsize=4096)
def _parsed(heading: str) -> tuple[str, float]:
    parts, size = words(heading), None
    while len(parts) > 1 and "".join(parts) not in _KNOWN and (parts[-1] in UNITS or parts[-1] == "in"):
        last = UNITS.get(parts.pop())
        size = last if size is None else size
    return "".join(parts) or heading, 1.0 if size is None else size


def heading_key(heading: str) -> str:
    """'Begin Time (s)', 'begin_time_ms' and 'BeginTime' are one heading."""
    return _parsed(heading)[0]


def unit_of(heading: str) -> float:
    return _parsed(heading)[1]


def named_columns(header: Sequence[str], aliases: Aliases) -> dict[str, int]:
    keys = [heading_key(heading) for heading in header]
    return {
        meaning: keys.index(present[0])
        for meaning, names in aliases.items()
        if (present := [name for name in names if name in keys])
    }
