"""Computes every registered metric. `score`, `report` and experiments offer all of their statistics."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, cast

from modsed_cli.core.errors import ModsedError
from modsed_cli.core.logs import if_slow
from modsed_cli.metrics.base import METRICS, Evidence, Metric, Statistic, Value
from modsed_cli.metrics.psds import PsdScores
from modsed_cli.metrics.scored import Comparison


def _registered() -> list[type[Metric]]:
    return sorted(METRICS.values(), key=lambda metric: metric.order)


def known_statistics() -> dict[str, Statistic]:
    """Return every metric's statistics, by their keys."""
    known: dict[str, Statistic] = {}
    for statistic in (each for metric in _registered() for each in metric.statistics):
        if known.setdefault(statistic.key, statistic) is not statistic:
            raise ModsedError(f"Two metrics have the key '{statistic.key}'. Give the plug-in's another.")
    return known


class Metrics:
    """Every statistic's value: over all classes, for each class that has events, and for any other set of classes."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.clips = evidence, len(evidence.clips)
        self._measured = {metric: metric(evidence) for metric in _registered()}
        self.statistics = known_statistics()
        self.rocs = cast(PsdScores, self._measured[PsdScores]).rocs  # by scenario and class
        self.overall = self.of(evidence.classes, self.statistics)
        by_class = [key for key, statistic in self.statistics.items() if statistic.by_class]
        self.classes = {label: self.of([label], by_class) for label in evidence.present}
        self.absent = [label for label in evidence.classes if label not in evidence.present]  # left out of macro means
        self.confusions = Counter(
            (true.label, found.label) for each in evidence.recordings for true, found in each.confused
        )

    def of(self, labels: Sequence[str], keys: Iterable[str]) -> dict[str, Value]:
        wanted = list(keys)
        values: dict[str, Value] = {}
        for metric in self._measured.values():
            own = [statistic.key for statistic in metric.statistics]
            if not set(own).isdisjoint(wanted):
                values.update(zip(own, metric.of(labels), strict=True))
        return {key: values[key] for key in wanted}

    def statistics_of(self, family: str) -> list[Statistic]:
        return [each for metric in self._measured if metric.family == family for each in metric.statistics]

    def count(self, key: str, labels: Sequence[str] | None = None) -> int:
        """Return a statistic that counts events, over `labels` or by default over all classes."""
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
