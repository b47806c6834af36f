"""Finds each class's frequency band, from its labels' bounds or from where it is louder than the background."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from modsed_cli.annotations.events import Annotation, Event
from modsed_cli.config.grid import band_edges_hz
from modsed_cli.config.settings import Features
from modsed_cli.core.logs import if_slow
from modsed_cli.data.splits import StoredRecording
from modsed_cli.data.store import FeatureStore

FrequencyRange = tuple[float, float]
T = TypeVar("T")
EVENTS_PER_CLASS = 16


def spread(things: Sequence[T], most: int) -> list[T]:
    """Return at most `most` items, evenly spaced."""
    return list(things[:: max(-(-len(things) // most), 1)])


def clearest(
    found: Sequence[tuple[T, Event]], most: int, annotation_of: Callable[[T], Annotation]
) -> list[tuple[T, Event]]:
    """Return at most `most` of a class's events, preferring those that no other class overlaps if there are three."""

    def is_alone(recording: T, event: Event) -> bool:
        others = annotation_of(recording).events
        return not any(e.onset < event.offset and e.offset > event.onset and e.label != event.label for e in others)

    alone = [pair for pair in spread(found, 3 * most) if is_alone(*pair)]
    return spread(alone if len(alone) >= 3 else found, most)


def labelled_band(events: Sequence[Event]) -> FrequencyRange | None:
    """Return the band that most of the events' frequency bounds lie in, or None if under half have bounds."""
    boxes = np.array([(event.low_hz, event.high_hz) for event in events if event.high_hz])
    if not len(boxes) or 2 * len(boxes) < len(events):
        return None
    return float(np.percentile(boxes[:, 0], 10)), float(np.percentile(boxes[:, 1], 90))


def excess_db(decibels: np.ndarray, inside: np.ndarray, quiet: np.ndarray) -> np.ndarray | None:
    """Return how much louder an event is than the unlabelled frames around it, for each frequency.

    `decibels` is [frame, frequency]; `inside` and `quiet` select its frames. None means that there are too few.
    """
    if not inside.any() or quiet.sum() < 3:
        return None
    return decibels[inside].mean(0) - decibels[quiet].mean(0)


def standing_out(excesses: Sequence[np.ndarray], share: float) -> tuple[int, int] | None:
    """Return the first and last frequency index at which the events' mean excess is above `share` of its peak.

    None means that the events are nowhere louder than the background by more than chance.
    """
    if not excesses:
        return None
    excess = np.convolve(np.pad(np.mean(excesses, 0), 1, "edge"), [0.25, 0.5, 0.25], "valid")
    chance = 0.3 + 3 / np.sqrt(len(excesses))  # dB by which noise alone can differ
    found = np.flatnonzero(excess > max(share * excess.max(), chance))
    return (int(found[0]), int(found[-1])) if len(found) else None


def covered(events: Sequence[Event], times: np.ndarray, reach: float = 0) -> np.ndarray:
    """Return a mask of the sorted `times` that lie in an event, or within `reach` seconds of one."""
    within = np.zeros(len(times), bool)
    for event in events:
        if event.onset - reach <= times[-1] and event.offset + reach >= times[0]:
            within[slice(*np.searchsorted(times, [event.onset - reach, event.offset + reach]))] = True
    return within


@if_slow("Measuring where each class lies in the spectrum.")
def class_bands(
    store: FeatureStore, features: Features, recordings: Sequence[StoredRecording]
) -> dict[str, FrequencyRange]:
    """Return each class's frequency band in Hz, leaving out the classes that have no clear one."""
    by_class = defaultdict(list)
    for recording in recordings:
        for event in recording.annotation.hard_events():
            by_class[event.label].append((recording, event))
    edges, rate, bands = band_edges_hz(features), features.sample_rate / features.hop_length, {}
    for label, found in by_class.items():
        if band := labelled_band([event for _, event in found]):
            bands[label] = band
            continue
        excesses = []
        for recording, event in clearest(found, EVENTS_PER_CLASS, lambda each: each.annotation):
            first = min(max(int(event.onset * rate) - 256, 0), recording.entry.rows - 1)
            rows = store.read(recording.entry, first, min(int(event.offset * rate) + 256, first + 2048))
            times = (first + np.arange(len(rows))) / rate
            quiet = ~covered(recording.annotation.events, times, 1 / rate)
            if (excess := excess_db(rows.astype(np.float32), covered([event], times), quiet)) is not None:
                excesses.append(excess)
        if ends := standing_out(excesses, 0.5):
            bands[label] = round(edges[ends[0]]), round(edges[ends[1] + 2])
    return bands
