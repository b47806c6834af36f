"""What the `auto` recipe takes from the labels: how long to train, and whether to lay crops over one another."""

import math
from collections.abc import Sequence
from itertools import pairwise

from modsed_cli.annotations.events import Annotation

OVERLAY = 0.2


def steps_for(annotations: Sequence[Annotation], classes: int, steps_per_pass: int) -> int:
    """More examples and more classes each need more steps, though less than in proportion."""
    examples = sum(len(each.examples()) for each in annotations)
    by_examples = 300 + 7 * math.sqrt(examples * classes)
    by_background = min(steps_per_pass, 10 * by_examples)  # hours of it around a few events
    return int(round(max(by_examples, by_background), -1))


def overlay_for(annotations: Sequence[Annotation], seconds: float) -> float:
    """None for sounds that follow closely and never overlap, as syllables do: overlaps would only mislead."""
    neighbours = [pair for each in annotations for pair in pairwise(sorted(each.events))]
    overlaps = sum(
        one.label != other.label and one.offset - other.onset > (other.offset - other.onset) / 4
        for one, other in neighbours
    )
    filled = sum(event.offset - event.onset for each in annotations for event in each.events) / seconds
    return OVERLAY if overlaps > 0.02 * len(neighbours) or filled < 0.2 else 0
