"""Checks whether a finished training has learned anything and, if not, names the likely cause."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
import scipy

from modsed_cli.annotations.events import Event
from modsed_cli.config.decoding import Decoding
from modsed_cli.core.errors import some
from modsed_cli.core.logs import log
from modsed_cli.data.class_bands import covered, spread
from modsed_cli.data.corpus import Splits
from modsed_cli.postprocess import post_processor
from modsed_cli.postprocess.base import ValidationSet
from modsed_cli.training.detector_task import DetectorTask
from modsed_cli.training.validation import Validator

LEAST_F1, LEAST_AUC = 0.05, 0.62  # AUC is 0.5 by chance
TELLING_EVENTS = 50  # fewer validation events than this say little about a run
FEW_STEPS = 200
FEW_EXAMPLES = 5
MOST_FRAMES = 20_000


class Performance(NamedTuple):
    true: Counter[str]
    detected: Counter[str]
    f1: float
    auc: float  # the chance that a frame with a class scores higher than one without it
    soft: bool

    @property
    def beats_chance(self) -> bool:
        return self.auc >= LEAST_AUC and (self.soft or self.f1 >= LEAST_F1)


def _frame_auc(validation: ValidationSet, weights: Counter[str]) -> float:
    """Returns the area under the ROC curve of frame scores, averaged over classes by `weights`."""
    recordings = validation.recordings
    step = max(sum(len(each.scores) for each in recordings) // MOST_FRAMES, 1)
    times = [(np.arange(0, len(each.scores), step) + 0.5) / validation.frame_rate for each in recordings]

    def frames_in(events: Iterable[Sequence[Event]]) -> np.ndarray:
        return np.concatenate(list(map(covered, events, times)))

    known = frames_in([Event(*span, "") for span in each.annotation.known(each.seconds)] for each in recordings)
    scores, areas = np.concatenate([each.scores[::step] for each in recordings])[known], {}
    for label in weights:
        on = frames_in([event for event in each.events if event.label == label] for each in recordings)[known]
        if 0 < (count := on.sum()) < len(on):
            ranks = scipy.stats.rankdata(scores[:, validation.classes.index(label)])
            areas[label] = (ranks[on].mean() - (count + 1) / 2) / (len(on) - count)
    return float(np.average(list(areas.values()), weights=[weights[label] for label in areas])) if areas else 1.0


def performance(validation: ValidationSet, decoding: Decoding) -> Performance:
    compared = validation.compare(post_processor(decoding.detection_method), decoding)
    true = Counter(event.label for each in compared for event in each.truth)
    detected = Counter(event.label for each in compared for event in each.found)
    soft = any(each.annotation.soft for each in validation.recordings)
    if not true:
        return Performance(true, detected, 1.0, 1.0, soft)
    f1 = 2 * sum(len(each.pairs) for each in compared) / (true.total() + detected.total())
    return Performance(true, detected, f1, _frame_auc(validation, true), soft)


def failure_of(
    task: DetectorTask, splits: Splits, scored: ValidationSet, decoding: Decoding, stands_out: bool
) -> str | None:
    """Returns why the run learned nothing, or else logs its results on `scored`, the validation set, and returns None.

    `stands_out` says whether a frequency band was found for the events of any class.
    """
    network, classes = task.student, task.classes
    if task.steps < task.recipe.checked_from_steps:
        return None
    held_out = performance(scored, decoding)
    if held_out.true and held_out.beats_chance:
        _describe(held_out, splits)
        return None
    timed = [each for each in splits.of("strong", "soft") if each.annotation.events]
    validator = Validator(task.reader, spread(timed, 30), classes, decoding, task.runtime)
    own = performance(validator.scored(network), decoding)
    if own.beats_chance and (not held_out.true or (held_out.true.total() < TELLING_EVENTS and stands_out)):
        _describe(held_out, splits)
        return None
    shown, where = (held_out, "validation") if held_out.true else (own, "its own training recordings")
    figures = f"On {where} it has an event F1 of {shown.f1:.2f}"
    if shown.f1 >= LEAST_F1:
        figures += ", as chance would"
    return f"{figures}. {_cause(task, splits, own, stands_out)}"


def _cause(task: DetectorTask, splits: Splits, own: Performance, stands_out: bool) -> str:
    grid, features = task.reader.grid, task.reader.grid.features
    lengths = [event.offset - event.onset for each in splits.training for event in each.annotation.events]
    if lengths and not stands_out:
        return (
            f"The labelled stretches sound like the rest from {features.f_min:g} to {features.top_hz:g} Hz. Check that "
            "the labels' times fit their recordings, and that the sounds lie in that range ([features] in modsed.toml)."
        )
    if task.steps < FEW_STEPS:
        return f"{task.steps} steps are too few. Train for longer."
    if lengths and median(lengths) * grid.rate < 3:
        return f"Most events are under three frames of {1000 / grid.rate:.3g} ms. Lower hop_length in modsed.toml."
    if own.beats_chance and own.true:
        return "It fits its training recordings, but not others. Label more recordings, and check that labels agree."
    return "It does not fit even its training recordings. Check the labels, or train for more steps."


def _describe(held_out: Performance, splits: Splits) -> None:
    examples = Counter(label for each in splits.training for label in each.annotation.examples())
    if held_out.true:
        rough = " With so few, that is rough." if held_out.true.total() < TELLING_EVENTS else ""
        log.info(f"Event F1 is {held_out.f1:.2f} on {held_out.true.total()} validation events.{rough}")
    elif not splits.validation:
        log.info("Nothing is held out, so the last weights are kept, with default thresholds.")
    if few := sorted(label for label, count in examples.items() if count < FEW_EXAMPLES):
        log.warning(f"{len(few)} class(es) have fewer than {FEW_EXAMPLES} training examples: {some(few, 20)}.")
    if missed := sorted(held_out.true.keys() - held_out.detected.keys()):
        log.warning(f"{len(missed)} class(es) were never detected in validation: {some(missed, 20)}.")
