"""From what a file says about a recording to what is trained on."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from modsed_cli.annotations.events import Annotation, Event, merged
from modsed_cli.core.spans import joined, overlap, without

POINT_REACH = 1.0  # the least seconds, on each side of a point, that its sound may fill
GRID_SHARE = 0.8  # of a recording's events must be windows; a few may be cut by its end, or corrected
GRID_SLACK = 1e-3  # of a window's length


def repair(annotation: Annotation, seconds: Callable[[], float | None]) -> int:
    """Joins repeats, and turns unclear marks into ignored time. Returns how many events `_ignore` removed."""
    if not annotation.soft:
        count = len(annotation.events)
        annotation.events = _windows_joined(list({event[:3]: event for event in reversed(annotation.events)}.values()))
        annotation.merges += count - len(annotation.events)
    count, ignored = len(annotation.events), joined(annotation.ignored)
    if ignored:
        annotation.events = [e for e in annotation.events if overlap(e[:2], ignored) <= (e.offset - e.onset) / 2]
    # A point says that a sound is there but not for how long. With nothing else to go by, no time is safe.
    if not annotation.events and any(mark.onset == mark.offset for mark in annotation.unclear):
        vague = [(0.0, seconds() or math.inf)]
    else:
        longest = {e.label: e.offset - e.onset for e in sorted(annotation.events, key=lambda e: e.offset - e.onset)}
        reaches = [(m.onset == m.offset) * max(POINT_REACH, longest.get(m.label, 0)) for m in annotation.unclear]
        vague = [(max(m.onset - by, 0), m.offset + by) for m, by in zip(annotation.unclear, reaches, strict=True)]
    annotation.ignored = joined(
        [*ignored, *(without(vague, [event[:2] for event in annotation.events]) if vague else ())]
    )
    annotation.labelled = joined(annotation.labelled)
    return count - len(annotation.events)


def _windows_joined(events: list[Event]) -> list[Event]:
    """Equally long windows on a grid say when a class is heard, not how often. Other repeats stay apart."""
    lengths = Counter(round(event.offset - event.onset, 4) for event in events)
    if len(events) < 2 or not (length := max(lengths, key=lambda each: (lengths[each], each))):
        return sorted(events)
    slack, end = GRID_SLACK * length, max(event.offset for event in events)
    whole = [event for event in events if abs(event.offset - event.onset - length) <= slack]
    gaps = [b - a for a, b in pairwise(sorted({event.onset for event in whole}))]
    hop = min([length, *gaps])
    if hop < length / 10 or sum(gap - hop <= slack for gap in gaps) < 2:  # one overlap shows no grid
        hop = length
    hop = round(hop, 6)

    def is_window(event: Event) -> bool:
        size = event.offset - event.onset
        fits = abs(size - length) <= slack or (size < length and event.offset == end and len(whole) > 1)
        return fits and abs(math.remainder(event.onset, hop)) <= slack

    windows = [event for event in events if is_window(event)]
    if len(windows) < GRID_SHARE * len(events):
        return sorted(events)
    return sorted([*merged(windows), *(event for event in events if not is_window(event))])
