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
    """Each index into `truth` and into `found` whose events share time, from one pass in order of onset."""
    sides = truth, found
    onsets = sorted((event.onset, side, at) for side, events in enumerate(sides) for at, event in enumerate(events))
    sounding: dict[tuple[int, str], list[int]] = defaultdict(list)
    for onset, side, at in onsets:
        label = sides[side][at].label if same_class else ""
        others = sounding[1 - side, label]
        others[:] = [other for other in others if sides[1 - side][other].offset > onset]
        if sides[side][at].offset > onset:
            yield from ((other, at) if side else (at, other) for other in others)
            sounding[side, label].append(at)


def match(truth: Sequence[Event], found: Sequence[Event], same_class: bool = True) -> list[tuple[int, int]]:
    """Indices into `truth` and `found`, one to one, in the order of `truth`. The best overlaps are paired first."""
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
    """The events that have at least half of their length in known time. They are not shortened."""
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
