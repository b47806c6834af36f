"""The table of metrics. `score`, `report` and experiments offer whatever is in it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, cast

from modsed_cli.core.errors import ModsedError
from modsed_cli.core.logs import if_slow
from modsed_cli.evaluation.comparison import Comparison
from modsed_cli.evaluation.metrics.base import THRESHOLD, Evidence, Figure, Metric, Value, class_scores, truth_of
from modsed_cli.evaluation.metrics.collar_f1 import CollarF1
from modsed_cli.evaluation.metrics.event_f1 import EventF1
from modsed_cli.evaluation.metrics.fusions import Fusions
from modsed_cli.evaluation.metrics.intersection_f1 import INTERSECTION, IntersectionF1
from modsed_cli.evaluation.metrics.psd_scores import PsdScores
from modsed_cli.evaluation.metrics.segment_f1 import SegmentF1
from modsed_cli.evaluation.metrics.sequence_error import SequenceError
from modsed_cli.evaluation.metrics.timing import Timing

__all__ = ["FIGURES", "INTERSECTION", "THRESHOLD", "Metrics", "class_scores", "evaluate", "figures_of", "truth_of"]

METRICS: dict[type[Metric], str] = {  # each with the family that it is shown in
    EventF1: "events",
    Fusions: "events",
    Timing: "events",
    SequenceError: "events",
    PsdScores: "dcase",
    CollarF1: "dcase",
    IntersectionF1: "dcase",
    SegmentF1: "dcase",
}
FIGURES = {figure.key: figure for metric in METRICS for figure in metric.figures}


def figures_of(family: str) -> list[Figure]:
    return [figure for metric in METRICS if METRICS[metric] == family for figure in metric.figures]


class Metrics:
    """Every figure: over all classes, for each class that has events, and for any other set of classes."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.clips = evidence, len(evidence.clips)
        self._measured = {metric: metric(evidence) for metric in METRICS}
        self.rocs = cast(PsdScores, self._measured[PsdScores]).rocs  # by scenario and class
        self.overall = self.of(evidence.classes, FIGURES)
        by_class = [key for key, figure in FIGURES.items() if figure.by_class]
        self.classes = {label: self.of([label], by_class) for label in evidence.present}
        self.absent = [label for label in evidence.classes if label not in evidence.present]  # in no mean
        self.confusions = Counter(
            (true.label, found.label) for each in evidence.recordings for true, found in each.confused
        )

    def of(self, labels: Sequence[str], keys: Iterable[str]) -> dict[str, Value]:
        wanted = list(keys)
        values: dict[str, Value] = {}
        for metric in self._measured.values():
            own = [figure.key for figure in metric.figures]
            if not set(own).isdisjoint(wanted):
                values.update(zip(own, metric.of(labels), strict=True))
        return {key: values[key] for key in wanted}

    def count(self, key: str, labels: Sequence[str] | None = None) -> int:
        """A figure that counts events, by default those of all classes."""
        return int((self.overall if labels is None else self.of(labels, [key]))[key] or 0)

    def as_json(self) -> dict[str, Any]:
        return {
            **self.overall,
            "clips": self.clips,
            "classes": self.classes,
            "classes_without_events": self.absent,
            "detected_without_events": {label: self.count("detected_events", [label]) for label in self.absent},
            "confusions": [
                {"true": true, "detected": found, "events": count}
                for (true, found), count in self.confusions.most_common()
            ],
        }


@if_slow("Working out the metrics.")
def evaluate(
    recordings: Sequence[Comparison], classes: Sequence[str], plain: bool = False, drop_empty: bool = False
) -> Metrics:
    evidence = Evidence(recordings, classes, plain, drop_empty)
    if not evidence.present:
        raise ModsedError("The ground truth has no events, so there is nothing to score.")
    return Metrics(evidence)
