"""The polyphonic sound detection scores, PSDS1 and PSDS2."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from modsed_cli.core import machine
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError
from modsed_cli.evaluation import psds
from modsed_cli.evaluation.metrics.base import Evidence, Figure, Metric, Value, class_scores, truth_of
from modsed_cli.evaluation.psds import SCENARIOS, Roc
from modsed_cli.evaluation.scored import ScoredClip

PLAIN_BYTES = 8 * machine.GB


def class_rocs(clips: Sequence[ScoredClip], classes: Sequence[str], plain: bool = False) -> dict[str, dict[str, Roc]]:
    """For both scenarios, the curve of each class that has events."""
    truth, seconds = truth_of(clips, classes), sum(clip.seconds for clip in clips)
    columns = {label: column for column, label in enumerate(classes) if truth.events[column]}
    if plain:
        if 300 * len(clips) * len(columns) ** 2 > PLAIN_BYTES:  # it keeps an array for each clip and pair of classes
            raise ModsedError(f"With so many classes, {option('plain', True)} would need more than 8 GB. Leave it out.")
        rocs = {name: psds.plain_rocs(clips, columns, criteria) for name, criteria in SCENARIOS.items()}
    else:

        def both(column: int) -> list[Roc]:
            scores = class_scores(clips, column)
            return [psds.class_roc(truth.count(scores, column, each), seconds, each) for each in SCENARIOS.values()]

        with ThreadPoolExecutor(min(machine.cores(), 8)) as pool:
            curves = dict(zip(columns, pool.map(both, columns.values()), strict=True))
        rocs = {name: {label: pair[index] for label, pair in curves.items()} for index, name in enumerate(SCENARIOS)}
    for label, column in columns.items():
        if not any(clip.scores[:, column].any() for clip in clips):  # a threshold under 0 is no detection
            for by_class in rocs.values():
                by_class[label] = psds.NEVER_DETECTED
    return rocs


class PsdScores(Metric):
    figures = tuple(Figure(name, name.upper()) for name in SCENARIOS)

    def __init__(self, evidence: Evidence) -> None:
        self.rocs = class_rocs(evidence.clips, evidence.classes, evidence.plain)

    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        chosen = ({label: rocs[label] for label in labels if label in rocs} for rocs in self.rocs.values())
        return tuple(psds.overall_roc(rocs).area if rocs else None for rocs in chosen)
