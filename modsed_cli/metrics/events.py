"""Metrics that count events: F1, fused and split events, timing, and the order of labels."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from statistics import median

from rapidfuzz.distance import Levenshtein

from modsed_cli.annotations.events import Event
from modsed_cli.metrics.base import METRICS, Evidence, Metric, Statistic, Value, mean, ratio
from modsed_cli.metrics.matching import overlapping, shared_seconds
from modsed_cli.metrics.scored import Comparison

ENOUGH_EVENTS = 10  # with fewer events, a class's statistics are unreliable


@METRICS.register("event-f1")
class EventF1(Metric):
    order = 10
    statistics = (
        Statistic("true_events", "true", ".0f"),
        Statistic("detected_events", "detected", ".0f"),
        Statistic("matched_events", "matched", ".0f", in_table=False),
        Statistic("event_precision_micro", "precision", ".3f"),
        Statistic("event_f1_micro", "event F1", ".3f"),
        Statistic("event_precision_macro", "macro precision", ".3f", by_class=False),
        Statistic("event_recall_macro", "macro recall", ".3f", by_class=False),
        Statistic("event_f1_macro", "macro F1", ".3f", by_class=False),
        Statistic("event_f1_macro_common", f"macro F1 of classes with {ENOUGH_EVENTS}+ events", ".3f", by_class=False),
    )

    def __init__(self, evidence: Evidence) -> None:
        self.true = Counter(event.label for each in evidence.recordings for event in each.truth)
        self.detected = Counter(event.label for each in evidence.recordings for event in each.found)
        self.matched = Counter({label: len(pairs) for label, pairs in evidence.matches.items()})

    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        true, detected, matched = (
            sum(counts[label] for label in labels) for counts in (self.true, self.detected, self.matched)
        )
        f1 = {
            label: 2 * self.matched[label] / (self.true[label] + self.detected[label])
            for label in labels
            if self.true[label]
        }
        return (
            true,
            detected,
            matched,
            ratio(matched, detected),
            ratio(2 * matched, true + detected),
            mean(self.matched[label] / max(self.detected[label], 1) for label in f1),
            mean(self.matched[label] / self.true[label] for label in f1),
            mean(f1.values()),
            mean(value for label, value in f1.items() if self.true[label] >= ENOUGH_EVENTS),
        )


def _holding_several(
    wholes: Sequence[Event], pieces: Sequence[Event], unmatched: Collection[Event]
) -> dict[int, list[int]]:
    """Map the index of each whole that covers several pieces of its class to the indices of those pieces.

    A piece is covered if at least half of it lies in the whole. A whole whose pieces are all matched is left out.
    """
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
    """Return the labelled events that were detected as one together with a neighbour."""
    groups = _holding_several(recording.found, recording.truth, set(recording.misses))
    return [recording.truth[at] for at in set().union(*groups.values())]


def split_events(recording: Comparison) -> list[Event]:
    """Return the labelled events that were detected in several pieces."""
    groups = _holding_several(recording.truth, recording.found, set(recording.false_alarms))
    return [recording.truth[at] for at in groups]


@METRICS.register("fusions")
class Fusions(Metric):
    order = 20
    statistics = (Statistic("fused_events", "fused", ".0f"), Statistic("split_events", "split", ".0f"))

    def __init__(self, evidence: Evidence) -> None:
        self.counts = [
            Counter(event.label for each in evidence.recordings for event in mistaken(each))
            for mistaken in (fused_events, split_events)
        ]

    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        return tuple(sum(counts[label] for label in labels) for counts in self.counts)


@METRICS.register("timing")
class Timing(Metric):
    order = 30
    statistics = (Statistic("onset_error_ms", "onset ms", ".1f"), Statistic("offset_error_ms", "offset ms", ".1f"))

    def __init__(self, evidence: Evidence) -> None:
        self.matches = evidence.matches

    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        if not (pairs := [pair for label in labels for pair in self.matches.get(label, ())]):
            return None, None
        return (
            1000 * median(abs(true.onset - found.onset) for true, found in pairs),
            1000 * median(abs(true.offset - found.offset) for true, found in pairs),
        )


@METRICS.register("sequence-error")
class SequenceError(Metric):
    order = 40
    statistics = (Statistic("sequence_error", "sequence error", ".2%", by_class=False),)

    def __init__(self, evidence: Evidence) -> None:
        self.recordings = evidence.recordings

    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        wanted, edits, events = set(labels), 0, 0
        for each in self.recordings:
            true = [event.label for event in each.truth if event.label in wanted]
            found = [event.label for event in each.found if event.label in wanted]
            edits += Levenshtein.distance(true, found)
            events += len(true)
        return (ratio(edits, events),)
