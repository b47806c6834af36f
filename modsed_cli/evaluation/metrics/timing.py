"""The median distance between a matched detection's ends and its label's."""

from collections.abc import Sequence
from statistics import median

from modsed_cli.evaluation.metrics.base import Evidence, Figure, Metric, Value


class Timing(Metric):
    figures = (Figure("onset_error_ms", "onset ms", ".1f"), Figure("offset_error_ms", "offset ms", ".1f"))

    def __init__(self, evidence: Evidence) -> None:
        self.matches = evidence.matches

    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        if not (pairs := [pair for label in labels for pair in self.matches.get(label, ())]):
            return None, None
        return (
            1000 * median(abs(true.onset - found.onset) for true, found in pairs),
            1000 * median(abs(true.offset - found.offset) for true, found in pairs),
        )
