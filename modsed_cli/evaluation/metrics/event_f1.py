"""How many labelled events were found, and how many detections were right."""

from collections import Counter
from collections.abc import Sequence

from modsed_cli.evaluation.metrics.base import Evidence, Figure, Metric, Value, mean, ratio

ENOUGH_EVENTS = 10  # with fewer, a class's own figures say little


class EventF1(Metric):
    figures = (
        Figure("true_events", "true", ".0f"),
        Figure("detected_events", "detected", ".0f"),
        Figure("matched_events", "matched", ".0f", in_table=False),
        Figure("event_precision_micro", "precision", ".3f"),
        Figure("event_recall_micro", "recall", ".3f"),
        Figure("event_f1_micro", "event F1", ".3f"),
        Figure("event_precision_macro", "macro precision", ".3f", by_class=False),
        Figure("event_recall_macro", "macro recall", ".3f", by_class=False),
        Figure("event_f1_macro", "macro F1", ".3f", by_class=False),
        Figure("event_f1_macro_common", f"macro F1 of classes with {ENOUGH_EVENTS}+ events", ".3f", by_class=False),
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
            ratio(matched, true),
            ratio(2 * matched, true + detected),
            mean(self.matched[label] / max(self.detected[label], 1) for label in f1),
            mean(self.matched[label] / self.true[label] for label in f1),
            mean(f1.values()),
            mean(value for label, value in f1.items() if self.true[label] >= ENOUGH_EVENTS),
        )
