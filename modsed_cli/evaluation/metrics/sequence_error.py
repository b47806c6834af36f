"""The edits that turn the detected order of labels into the true one, for each true event."""

from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from modsed_cli.evaluation.metrics.base import Evidence, Figure, Metric, Value, ratio


class SequenceError(Metric):
    figures = (Figure("sequence_error", "sequence error", ".2%", by_class=False),)

    def __init__(self, evidence: Evidence) -> None:
        self.recordings = evidence.recordings

    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        wanted, edits, events = set(labels), 0, 0
        for each in self.recordings:
            true, found = ([e.label for e in side if e.label in wanted] for side in (each.truth, each.found))
            edits += Levenshtein.distance(true, found)
            events += len(true)
        return (ratio(edits, events),)
