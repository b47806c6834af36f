"""DCASE's segment-based F1 and error rate."""

from collections.abc import Sequence

from modsed_cli.evaluation import segments
from modsed_cli.evaluation.metrics.base import THRESHOLD, Evidence, Figure, Metric, Value, class_scores, mean


class SegmentF1(Metric):
    figures = (
        Figure("segment_f1_macro", "segment F1"),
        Figure("segment_f1_micro", "segment F1 micro"),
        Figure("segment_f1_best_macro", "segment F1 best"),
        Figure("segment_error_rate", "segment ER"),
    )

    def __init__(self, evidence: Evidence) -> None:
        scores, self.truth = segments.segment_table(evidence.clips, evidence.classes)
        self.detected = scores > THRESHOLD
        self.columns = {label: column for column, label in enumerate(evidence.classes)}
        self.f1, self.best = {}, {}
        for label, column in evidence.present.items():
            ever_scored = class_scores(evidence.clips, column).any()
            self.f1[label] = segments.f1(self.detected[:, column], self.truth[:, column])
            self.best[label] = segments.best_f1(scores[:, column], self.truth[:, column]) if ever_scored else 0.0

    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        columns, present = [self.columns[label] for label in labels], [label for label in labels if label in self.f1]
        detected, truth = self.detected[:, columns], self.truth[:, columns]
        return (
            mean(self.f1[label] for label in present),
            segments.f1(detected, truth),
            mean(self.best[label] for label in present),
            segments.error_rate(detected, truth),
        )
