"""Chooses the thresholds that reached a wanted precision on the validation split."""

import numpy as np

from modsed_cli.config.decoding import TALLIED, Tally
from modsed_cli.config.settings import Method
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.logs import log
from modsed_cli.inference.run import Run

FEWEST_DETECTIONS = 5  # a threshold's precision cannot be estimated from fewer
FEWEST_TO_ASSESS = 10  # a class with fewer detections at every threshold may use the threshold of all classes pooled


def threshold_for(tally: Tally, precision: float, usual: float) -> float | None:
    """Return the best threshold that reaches `precision`, or None if none does.

    The best finds the most events. Ties go to the fewest false alarms, and then to the nearest to `usual`.
    """
    enough = [
        (-right, detected, abs(threshold - usual), threshold)
        for threshold, right, detected in zip(TALLIED.tolist(), tally.right, tally.detected, strict=True)
        if detected >= FEWEST_DETECTIONS and right / detected >= precision
    ]
    return min(enough)[-1] if enough else None


def thresholds_for(run: Run, method: Method, precision: float, labels: list[str]) -> dict[str, float]:
    """Return each class's threshold for `precision`. A class that cannot reach it is left out, with a warning."""
    usual = dict(zip(run.classes, run.post_processor(method).thresholds(run.decoding), strict=True))
    tallies = {label: each.tallies for label, each in zip(run.classes, run.decoding.classes, strict=True)}
    if not (measured := sorted(set().union(*tallies.values()))):
        raise ModsedError(
            "This run does not know its precision: an earlier modsed trained it, or it had no events to validate on. "
            "Train it again, or give thresholds."
        )
    if method not in measured:
        raise ModsedError(f"This run's precision is known for the post-processing {' and '.join(measured)} only.")
    own = {label: each[method] for label, each in tallies.items() if method in each}
    common = threshold_for(Tally.pooled(list(own.values())), precision, float(np.median(list(usual.values()))))
    chosen, borrowed = {}, []
    for label in labels:
        if label in own and (threshold := threshold_for(own[label], precision, usual[label])):
            chosen[label] = threshold
        elif common and (label not in own or max(own[label].detected) < FEWEST_TO_ASSESS):
            chosen[label] = common
            borrowed.append(label)
    if short := [label for label in labels if label not in chosen]:
        finding = f"On validation, no threshold showed a precision of {precision:g} for {some(short, 20)}"
        if not chosen:
            raise ModsedError(f"{finding}. Ask for less.")
        log.warning(f"{finding}. These classes are left out.")
    if borrowed:
        log.warning(
            f"Validation says too little about {some(borrowed, 20)}. They get the threshold {common:g}, at which all "
            "classes together reached the precision."
        )
    return chosen
