"""Repeats that were detected as one event, and events that were detected in pieces."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from modsed_cli.annotations.events import Event
from modsed_cli.evaluation.comparison import Comparison
from modsed_cli.evaluation.matching import overlapping, shared_seconds
from modsed_cli.evaluation.metrics.base import Evidence, Figure, Metric, Value


def _holding_several(
    wholes: Sequence[Event], pieces: Sequence[Event], unmatched: Collection[Event]
) -> dict[int, list[int]]:
    """The wholes that hold most of several pieces of their class. Pieces that all have a match are no mistake."""
    held = defaultdict(list)
    for whole, piece in overlapping(wholes, pieces):
        if 2 * shared_seconds(wholes[whole], pieces[piece]) >= pieces[piece].offset - pieces[piece].onset:
            held[whole].append(piece)
    return {
        whole: inside
        for whole, inside in held.items()
        if len(inside) > 1 and any(pieces[piece] in unmatched for piece in inside)
    }


def fused_events(recording: Comparison) -> list[Event]:
    groups = _holding_several(recording.found, recording.truth, set(recording.misses))
    return [recording.truth[at] for at in set().union(*groups.values())]


def split_events(recording: Comparison) -> list[Event]:
    groups = _holding_several(recording.truth, recording.found, set(recording.false_alarms))
    return [recording.truth[at] for at in groups]


class Fusions(Metric):
    figures = (Figure("fused_events", "fused", ".0f"), Figure("split_events", "split", ".0f"))

    def __init__(self, evidence: Evidence) -> None:
        self.counts = [
            Counter(event.label for each in evidence.recordings for event in mistaken(each))
            for mistaken in (fused_events, split_events)
        ]

    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        return tuple(sum(counts[label] for label in labels) for counts in self.counts)
