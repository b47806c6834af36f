"""DCASE's intersection-based F1, in which detections and labels must cover half of each other."""

from collections.abc import Sequence

from modsed_cli.evaluation.metrics.base import THRESHOLD, Evidence, Figure, Metric, Value, class_scores, mean, truth_of
from modsed_cli.evaluation.sweep import Criteria

INTERSECTION = Criteria(0.5, 0.5)


class IntersectionF1(Metric):
    figures = (Figure("intersection_f1_macro", "intersection F1"),)

    def __init__(self, evidence: Evidence) -> None:
        truth, self.f1 = truth_of(evidence.clips, evidence.classes), {}
        for label, column in evidence.present.items():
            detected = class_scores(evidence.clips, column) > THRESHOLD
            self.f1[label] = float(truth.count(detected, column, INTERSECTION).f1_above(THRESHOLD))

    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        return (mean(self.f1[label] for label in labels if label in self.f1),)
