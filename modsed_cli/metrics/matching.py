"""Pairs one recording's detections with its labelled events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from modsed_cli.annotations.events import Event
from modsed_cli.core.spans import Span, joined

LEAST_OVERLAP = 0.3  # intersection over union


def shared_seconds(one: Event, other: Event) -> float:
    return max(min(one.offset, other.offset) - max(one.onset, other.onset), 0)


def overlapping(truth: Sequence[Event], found: Sequence[Event], same_class: bool = True) -> Iterator[tuple[int, int]]:
    """Yield the indices into `truth` and `found` of each pair of events that overlap, in one pass by onset."""
    lists = truth, found
    onsets = sorted((event.onset, which, at) for which, events in enumerate(lists) for at, event in enumerate(events))
    sounding: dict[tuple[int, str], list[int]] = defaultdict(list)
    for onset, which, at in onsets:
        label = lists[which][at].label if same_class else ""
        others = sounding[1 - which, label]
        others[:] = [other for other in others if lists[1 - which][other].offset > onset]
        if lists[which][at].offset > onset:
            yield from ((other, at) if which else (at, other) for other in others)
            sounding[which, label].append(at)


def match(truth: Sequence[Event], found: Sequence[Event], same_class: bool = True) -> list[tuple[int, int]]:
    """Return one-to-one matches as indices into `truth` and `found`, in `truth`'s order. Best overlaps pair first."""
    candidates = []
    for true, detected in overlapping(truth, found, same_class):
        one, other = truth[true], found[detected]
        share = shared_seconds(one, other) / (max(one.offset, other.offset) - min(one.onset, other.onset))
        if share > LEAST_OVERLAP:
            candidates.append((share, true, detected))
    pairs: dict[int, int] = {}
    taken = set()
    for _, true, detected in sorted(candidates, reverse=True):
        if true not in pairs and detected not in taken:
            pairs[true] = detected
            taken.add(detected)
    return sorted(pairs.items())


def within_known(found: Sequence[Event], known_spans: Sequence[Span]) -> list[Event]:
    """Return the events that have at least half of their length within `known_spans`. They are not shortened."""
    spans = np.array(joined(known_spans), float)
    if not len(found) or not len(spans):
        return []
    times = np.array([event[:2] for event in found], float)
    known_so_far = np.append(0, np.diff(spans).cumsum()).repeat(2)[1:-1]  # at each span's start and stop
    inside = np.diff(np.interp(times, spans.ravel(), known_so_far))[:, 0]
    lengths = np.diff(times)[:, 0]
    begins_inside = np.searchsorted(spans.ravel(), times[:, 0], side="right") % 2 == 1
    kept = np.where(lengths > 0, 2 * inside >= lengths, begins_inside)
    return [event for event, keep in zip(found, kept, strict=True) if keep]
