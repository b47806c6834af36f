"""Whether a finished training has learned anything and, if not, the likely cause."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from modsed_cli.annotations.events import Event
from modsed_cli.config.decoding import Decoding
from modsed_cli.core.errors import some
from modsed_cli.core.logs import log
from modsed_cli.data.class_bands import covered, spread
from modsed_cli.data.corpus import Splits
from modsed_cli.metrics.matching import match, within_known
from modsed_cli.models.detector import Detector
from modsed_cli.models.heads import head_for
from modsed_cli.models.heads.base import Judged, as_events
from modsed_cli.training.detector_task import DetectorTask
from modsed_cli.training.validation import Validator

LEAST_F1, LEAST_RANKING = 0.05, 0.62  # ranking is 0.5 by chance
TELLING_EVENTS = 10
TRIAL_STEPS = 200
FEW_EXAMPLES = 5
MOST_FRAMES = 20_000


class Skill(NamedTuple):
    true: Counter[str]
    detected: Counter[str]
    f1: float
    ranking: float  # how often a frame of a class outscores one without it
    soft: bool

    @property
    def shown(self) -> bool:
        return self.ranking >= LEAST_RANKING and (self.soft or self.f1 >= LEAST_F1)


def _ranking(scored: Sequence[Judged], classes: Sequence[str], weights: Counter[str]) -> float:
    step = max(sum(len(each.outputs) for each in scored) // MOST_FRAMES, 1)
    times = [(np.arange(0, len(each.outputs), step) + 0.5) / each.grid.rate for each in scored]
    sides = [(each, when, each.annotation.hard_events()) for each, when in zip(scored, times, strict=True)]
    known = np.concatenate([covered([Event(*s, "") for s in j.annotation.known(j.seconds)], t) for j, t, _ in sides])
    scores, areas = np.concatenate([each.outputs[::step] for each in scored])[known], {}
    for label in weights:
        on = np.concatenate([covered([e for e in events if e.label == label], t) for _, t, events in sides])[known]
        if 0 < (count := on.sum()) < len(on):
            ranks = rankdata(scores[:, classes.index(label)])
            areas[label] = (ranks[on].mean() - (count + 1) / 2) / (len(on) - count)
    return float(np.average(list(areas.values()), weights=[weights[label] for label in areas])) if areas else 1.0


def skill(network: Detector, scored: Sequence[Judged], classes: Sequence[str], decoding: Decoding) -> Skill:
    true: Counter[str] = Counter()
    detected: Counter[str] = Counter()
    hits, method = 0, decoding.detection_method
    for seconds, grid, outputs, annotation in scored:
        decoded = head_for(method, type(network.head)).decode([outputs], decoding, method)
        found = within_known(as_events(decoded, classes, grid.rate, len(outputs), seconds), annotation.known(seconds))
        truth = annotation.counted_events()
        true.update(event.label for event in truth)
        detected.update(event.label for event in found)
        hits += len(match(truth, found))
    ranking = _ranking(scored, classes, true) if true else 1.0
    f1 = 2 * hits / (true.total() + detected.total()) if true else 1.0
    return Skill(true, detected, f1, ranking, any(each.annotation.soft for each in scored))


def judge(
    task: DetectorTask, splits: Splits, scored: Sequence[Judged], decoding: Decoding, stands_out: bool
) -> str | None:
    """Says how the run does, and returns why it learned nothing, if so. `judged` are the validation recordings."""
    network, classes = task.student, task.classes
    if task.steps < TRIAL_STEPS and task.settings.recipe != "auto":  # a paper's recipe, tried for a few steps
        return None
    held_out = skill(network, scored, classes, decoding)
    if held_out.true and held_out.shown:
        _describe(held_out, splits)
        return None
    timed = [each for each in splits.of("strong", "soft") if each.annotation.events]
    validator = Validator(task.reader, spread(timed, 30), classes, decoding, task.runtime)
    own = skill(network, validator.scored(network), classes, decoding)
    if own.shown and (not held_out.true or (held_out.true.total() < TELLING_EVENTS and stands_out)):
        _describe(held_out, splits)
        return None
    shown, where = (held_out, "validation") if held_out.true else (own, "its own training recordings")
    figures = f"On {where} it has an event F1 of {shown.f1:.2f}" + ", as chance would" * (shown.f1 >= LEAST_F1)
    return f"{figures}. {_cause(task, splits, own, stands_out)}"


def _cause(task: DetectorTask, splits: Splits, own: Skill, stands_out: bool) -> str:
    grid, features = task.reader.grid, task.reader.grid.features
    lengths = [event.offset - event.onset for each in splits.training for event in each.annotation.events]
    if lengths and not stands_out:
        return (
            f"The labelled stretches sound like the rest from {features.f_min:g} to {features.top_hz:g} Hz. Check that "
            "the labels' times fit their recordings, and that the sounds lie in that range ([features] in modsed.toml)."
        )
    if task.steps < TRIAL_STEPS:
        return f"{task.steps} steps are too few. Train for longer."
    if lengths and median(lengths) * grid.rate < 3:
        return f"Most events are under three frames of {1000 / grid.rate:.3g} ms. Lower hop_length in modsed.toml."
    if own.shown and own.true:
        return "It fits its training recordings, but not others. Label more recordings, and check that labels agree."
    return "It does not fit even its training recordings. Check the labels, or train for more steps."


def _describe(held_out: Skill, splits: Splits) -> None:
    examples = Counter(label for each in splits.training for label in each.annotation.examples())
    if held_out.true:
        rough = " With so few, that is rough." * (held_out.true.total() < 5 * TELLING_EVENTS)
        log.info(f"Event F1 is {held_out.f1:.2f} on {held_out.true.total()} validation events.{rough}")
    if few := sorted(label for label, count in examples.items() if count < FEW_EXAMPLES):
        log.warning(f"{len(few)} class(es) have fewer than {FEW_EXAMPLES} training examples: {some(few, 20)}.")
    if missed := sorted(held_out.true.keys() - held_out.detected.keys()):
        log.warning(f"{len(missed)} class(es) were never detected in validation: {some(missed, 20)}.")
