"""How long a detector trains, and its learning rate and consistency weight at each step."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from modsed_cli.annotations.events import Annotation
from modsed_cli.config.settings import Finetune

GROWTH = 5.5  # steps for each unit of the square root of examples times classes


class Rates(NamedTuple):
    learning_rate: float
    consistency: float


def exponential_ramp(step: int, steps: int, settings: Finetune, has_teacher: bool) -> Rates:
    """Returns the rates under the DCASE baseline's ramp-up, which applies only with a teacher, and a cosine decay."""
    warmup = settings.warmup * steps if has_teacher else 0
    ramp = math.exp(-5 * (1 - step / warmup) ** 2) if step < warmup else 1
    left = (steps - step) / (settings.decay * steps) if settings.decay else 1
    return Rates(settings.learning_rate * ramp * math.sin(math.pi / 2 * min(left, 1)) ** 2, settings.consistency * ramp)


def trapezoid(step: int, steps: int, settings: Finetune, has_teacher: bool) -> Rates:
    """Returns a learning rate that rises and falls linearly, and a constant consistency weight."""
    rising = (step + 1) / max(settings.warmup * steps, 1)
    falling = (steps - step) / max(settings.decay * steps, 1)
    return Rates(settings.learning_rate * min(rising, 1, falling), settings.consistency)


SCHEDULES: dict[str, Callable[[int, int, Finetune, bool], Rates]] = {
    "exponential_ramp": exponential_ramp,
    "trapezoid": trapezoid,
}


def total_steps(
    settings: Finetune, annotations: Sequence[Annotation], classes: int, steps_per_epoch: int, growth: float
) -> int:
    """Returns the number of training steps. If neither steps nor epochs is set, it grows with examples and classes."""
    if settings.steps:
        return settings.steps
    if settings.epochs:
        return settings.epochs * steps_per_epoch
    examples = sum(len(each.examples()) for each in annotations)
    by_examples = 300 + growth * math.sqrt(examples * classes)
    by_background = min(steps_per_epoch, 10 * by_examples)  # for hours of background around a few events
    return int(round(max(by_examples, by_background), -1))
