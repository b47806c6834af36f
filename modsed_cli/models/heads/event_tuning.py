"""Chooses the events head's thresholds by event F1, which sees fused, split and missed events alike."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modsed_cli.config.decoding import TALLIED, Decoding, Tally
from modsed_cli.metrics.matching import match, within_known
from modsed_cli.models.heads import segments
from modsed_cli.models.heads.base import Judged, as_events

TRIED = slice(1, 17)  # of the tallied thresholds, those that tuning may choose
THRESHOLDS = TALLIED[TRIED]
ONSET_THRESHOLDS = (0.4, 0.25, 0.6, 1.0)  # 1 never splits
EVENTS_TO_TUNE = 20  # with fewer, the best threshold is chance's
PULL = 0.3  # towards the default, in events: of two thresholds that do about as well, the nearer wins


class Counts(NamedTuple):
    """[class, tallied threshold], and the true events of each class."""

    hits: np.ndarray
    detected: np.ndarray
    true: np.ndarray

    def f1(self, columns: slice | list[int] = slice(None)) -> np.ndarray:
        total = self.detected[columns].sum(0) + self.true[columns].sum()
        return (2 * self.hits[columns].sum(0) / np.maximum(total, 1))[TRIED]

    def best_threshold(self, default: float, columns: slice | list[int] = slice(None)) -> float:
        """The curve is smoothed first, since its peak is mostly noise."""
        if (events := self.true[columns].sum()) < EVENTS_TO_TUNE:
            return default
        curve = np.convolve(np.pad(self.f1(columns), 2, "edge"), [1 / 9, 2 / 9, 3 / 9, 2 / 9, 1 / 9], "valid")
        return float(THRESHOLDS[np.argmax(curve - PULL * np.abs(THRESHOLDS - default) / np.sqrt(events))])


def count(scored: Sequence[Judged], classes: Sequence[str], decoding: Decoding) -> Counts:
    columns = {label: column for column, label in enumerate(classes)}
    hits, detected = np.zeros((2, len(classes), len(TALLIED)), int)
    true: Counter[str] = Counter()
    for seconds, grid, outputs, annotation in scored:
        events = as_events(segments.find([outputs], decoding), classes, grid.rate, len(outputs), seconds)
        found = within_known(events, annotation.known(seconds))
        truth = annotation.counted_events()
        true.update(event.label for event in truth)
        matched = {at for _, at in match(truth, found)}
        for at, event in enumerate(found):
            above = event.confidence > TALLIED
            detected[columns[event.label]] += above
            hits[columns[event.label]] += above * (at in matched)
    return Counts(hits, detected, np.array([true[label] for label in classes]))


def best_f1(scored: Sequence[Judged], classes: Sequence[str], decoding: Decoding) -> float:
    return float(count(scored, classes, decoding).f1().max())


def tune(scored: Sequence[Judged], classes: Sequence[str], untuned: Decoding) -> Decoding:
    """One onset threshold and one event threshold for all; then its own for each class that has enough events."""
    options = [untuned.with_all(onset_threshold=threshold) for threshold in ONSET_THRESHOLDS]
    counted = [count(scored, classes, option) for option in options]
    if (events := counted[0].true.sum()) < EVENTS_TO_TUNE:
        return _with_tallies(untuned, count(scored, classes, untuned))
    # The default is first, and gives way only to a gain of more than an event or two.
    ratings = [counts.f1().max() + (not at) * 2 / events for at, counts in enumerate(counted)]
    chosen, counts = options[np.argmax(ratings)], counted[np.argmax(ratings)]
    common = counts.best_threshold(untuned.classes[0].event_threshold)
    tuned = [
        each.model_copy(update={"event_threshold": counts.best_threshold(common, [column])})
        for column, each in enumerate(chosen.classes)
    ]
    return _with_tallies(chosen.model_copy(update={"classes": tuple(tuned)}), counts)


def _with_tallies(decoding: Decoding, counts: Counts) -> Decoding:
    if not counts.true.any():
        return decoding
    tallied = [
        each.model_copy(update={"tallies": {"events": Tally.of(hits, detected)}})
        for each, hits, detected in zip(decoding.classes, counts.hits, counts.detected, strict=True)
    ]
    return decoding.model_copy(update={"classes": tuple(tallied)})
