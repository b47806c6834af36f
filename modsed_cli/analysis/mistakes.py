"""Finds a detector's worst misses and false alarms."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modsed_cli.annotations.events import Event
from modsed_cli.metrics.events import fused_events, split_events
from modsed_cli.metrics.scored import Comparison, ScoredRecording


class Mistake(NamedTuple):
    recording: Comparison
    event: Event  # a miss has its class's mean score over the event as its confidence
    cause: str  # empty if the events around it suggest none


def _mean_score(clip: ScoredRecording, event: Event, column: int) -> float:
    first = min(int(np.searchsorted(clip.edges, event.onset, side="right")) - 1, len(clip.scores) - 1)
    stop = max(int(np.searchsorted(clip.edges, event.offset)), first + 1)
    return float(clip.scores[first:stop, column].mean())


def worst(recordings: Sequence[Comparison], classes: Sequence[str], count: int) -> tuple[list[Mistake], list[Mistake]]:
    """Return up to `count` misses with the lowest scores, and as many false alarms with the highest confidence."""
    misses, alarms = [], []
    for each in recordings:
        causes = dict.fromkeys(fused_events(each), "fused with a neighbour")
        causes |= dict.fromkeys(split_events(each), "detected in pieces")
        for true, found in each.confused:
            causes |= {true: f"detected as {found.label}", found: f"labelled as {true.label}"}
        for event in each.misses:
            score = _mean_score(each.recording, event, classes.index(event.label))
            misses.append(Mistake(each, event._replace(confidence=score), causes.get(event, "")))
        alarms += [Mistake(each, event, causes.get(event, "")) for event in each.false_alarms]
    misses.sort(key=lambda mistake: mistake.event.confidence)
    alarms.sort(key=lambda mistake: -mistake.event.confidence)
    return _varied(misses, count), _varied(alarms, count)


def _varied(mistakes: list[Mistake], count: int) -> list[Mistake]:
    """Return `count` mistakes, each class's worst before any second worst. Classes with more mistakes come first."""
    totals = Counter(mistake.event.label for mistake in mistakes)
    seen: Counter[str] = Counter()
    turns = {}
    for index, mistake in enumerate(mistakes):
        seen[mistake.event.label] += 1
        turns[index] = seen[mistake.event.label], -totals[mistake.event.label]
    return [mistakes[index] for index in sorted(turns, key=turns.__getitem__)[:count]]
