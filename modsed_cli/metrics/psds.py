"""Computes the polyphonic sound detection scores with sed_scores_eval, which no other module imports."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd

from modsed_cli.core import machine
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError
from modsed_cli.metrics.base import METRICS, Evidence, Metric, Statistic, Value, class_scores, truth_of
from modsed_cli.metrics.scored import ScoredRecording
from modsed_cli.metrics.sweep import Counts, Criteria

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # it imports pkg_resources
    from sed_scores_eval.intersection_based.psds import (
        _single_class_roc_from_intermediate_statistics,
        multi_class_psd_roc_from_single_class_psd_rocs,
        psd_roc,
        psds_from_psd_roc,
    )

SCENARIOS = {"psds1": Criteria(0.7, 0.7), "psds2": Criteria(0.1, 0.1, cttc=0.3, alpha_ct=0.5)}
ALPHA_ST, MAX_EFPR = 1, 100


class Roc(NamedTuple):
    """A PSD-ROC as a step function: the true positive ratio from each effective false positive rate (per hour) on."""

    ratios: np.ndarray
    rates: np.ndarray

    @property
    def area(self) -> float:
        return float(psds_from_psd_roc(self.ratios, self.rates, MAX_EFPR))


NEVER_DETECTED = Roc(np.zeros(1), np.zeros(1))


def class_roc(counts: Counts, seconds: float, criteria: Criteria) -> Roc:
    # Thresholds that exceed MAX_EFPR, or that give no hit, do not change the curve.
    matter = (counts.false_alarms <= MAX_EFPR * seconds / 3600 + 1) & (counts.hits > 0)
    matter[-1] = True
    statistics = {
        "tps": counts.hits[matter],
        "fps": counts.false_alarms[matter],
        "n_ref": counts.events,
        "cts": {"others": counts.cross_trigger_rate[matter]},
        "t_ref_other": {"others": 1.0},
    }
    curve = _single_class_roc_from_intermediate_statistics(
        (counts.thresholds[matter], statistics), seconds, criteria.alpha_ct, "hour", MAX_EFPR
    )
    return Roc(*curve[:2])


def overall_roc(curves: Mapping[str, Roc]) -> Roc:
    """Return the mean of the classes' curves, minus their standard deviation."""
    return Roc(*multi_class_psd_roc_from_single_class_psd_rocs(curves, ALPHA_ST, MAX_EFPR))


def plain_rocs(clips: Sequence[ScoredRecording], columns: Mapping[str, int], criteria: Criteria) -> dict[str, Roc]:
    """Return each class's curve by the plain path, on which sed_scores_eval also does the counting."""
    names = {label: f"class{column}" for label, column in columns.items()}  # a label could be "onset"
    scores, truth, seconds = {}, {}, {}
    for number, clip in enumerate(clips):
        table = np.column_stack([clip.edges[:-1], clip.edges[1:], clip.scores[:, list(columns.values())]])
        scores[str(number)] = pd.DataFrame(table, columns=["onset", "offset", *names.values()])
        truth[str(number)] = [(e.onset, e.offset, names[e.label]) for e in clip.events if e.label in names]
        seconds[str(number)] = clip.seconds
    crossing = {"cttc_threshold": criteria.cttc, "alpha_ct": criteria.alpha_ct} if len(names) > 1 else {}
    _, curves = psd_roc(
        scores, truth, seconds, dtc_threshold=criteria.dtc, gtc_threshold=criteria.gtc, max_efpr=MAX_EFPR, **crossing
    )
    return {label: Roc(*curves[name][:2]) for label, name in names.items()}


PLAIN_BYTES = 8 * machine.GB


def class_rocs(
    clips: Sequence[ScoredRecording], classes: Sequence[str], plain: bool = False
) -> dict[str, dict[str, Roc]]:
    """Return the curve of each class that has events, by scenario and class."""
    truth, seconds = truth_of(clips, classes), sum(clip.seconds for clip in clips)
    columns = {label: column for column, label in enumerate(classes) if truth.events[column]}
    if plain:
        # sed_scores_eval keeps an array for each clip and pair of classes.
        if 300 * len(clips) * len(columns) ** 2 > PLAIN_BYTES:
            raise ModsedError(f"With so many classes, {option('plain', True)} would need more than 8 GB. Leave it out.")
        rocs = {name: plain_rocs(clips, columns, criteria) for name, criteria in SCENARIOS.items()}
    else:

        def both(column: int) -> list[Roc]:
            scores = class_scores(clips, column)
            return [class_roc(truth.count(scores, column, each), seconds, each) for each in SCENARIOS.values()]

        with ThreadPoolExecutor(min(machine.cores(), 8)) as pool:
            curves = dict(zip(columns, pool.map(both, columns.values()), strict=True))
        rocs = {name: {label: pair[index] for label, pair in curves.items()} for index, name in enumerate(SCENARIOS)}
    for label, column in columns.items():
        if not any(clip.scores[:, column].any() for clip in clips):  # scores that are all 0 detect nothing
            for by_class in rocs.values():
                by_class[label] = NEVER_DETECTED
    return rocs


@METRICS.register("psds")
class PsdScores(Metric):
    family = "dcase"
    order = 50
    statistics = tuple(Statistic(name, name.upper()) for name in SCENARIOS)

    def __init__(self, evidence: Evidence) -> None:
        self.rocs = class_rocs(evidence.clips, evidence.classes, evidence.plain)

    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        chosen = ({label: rocs[label] for label in labels if label in rocs} for rocs in self.rocs.values())
        return tuple(overall_roc(rocs).area if rocs else None for rocs in chosen)
