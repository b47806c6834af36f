"""Stratifies labelled audio into training, validation and test splits, by duration and by class."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from modsed_cli.core.hashes import short_hash

Subset = Literal["training", "validation", "test"]
SHARE = 0.1  # of the labelled time, for each held-out split
MOST_SHARE = 0.12  # the share may grow to this in order to cover more classes
MOST_FOR_A_FIRST_UNIT = 0.35
MOST_OF_A_CLASS = 0.4  # of its events, on both held-out splits together
HELD_OUT: tuple[Subset, ...] = "validation", "test"


@dataclass(eq=False)
class SplitUnit:
    """Audio that goes to one split as a whole: a group, a recording with its copies, or a piece of a long recording."""

    key: str
    seconds: float
    events: Counter[str]
    subset: Subset | None = None


def stratify(units: Sequence[SplitUnit], subsets: Sequence[Subset]) -> None:
    """Assign a split to each unit that has none. The same units always get the same splits."""
    stratifier = _Stratifier(units)
    turns = [stratifier.cover_classes(subset) for subset in subsets]
    while turns:  # in turns, so that neither split takes all that the rare classes can spare
        turns = [turn for turn in turns if next(turn, None)]
    for subset in subsets:
        stratifier.fill(subset)
    for unit in units:
        unit.subset = unit.subset or "training"


class _Stratifier:
    def __init__(self, units: Sequence[SplitUnit]) -> None:
        self.free = sorted((unit for unit in units if not unit.subset), key=lambda unit: short_hash(unit.key.encode()))
        self.total = sum(unit.seconds for unit in units)
        self.usual = self.total / max(len(units), 1)
        self.all_events: Counter[str] = Counter()
        self.seconds = dict.fromkeys(HELD_OUT, 0.0)
        self.events: dict[Subset, Counter[str]] = {subset: Counter() for subset in HELD_OUT}
        for unit in units:
            self.all_events.update(unit.events)
            if unit.subset and unit.subset != "training":
                self._put(unit, unit.subset)

    def cover_classes(self, subset: Subset) -> Iterator[SplitUnit]:
        """Repeatedly assign to `subset`, and yield, the unit that adds the most new classes for its length."""

        def worth(unit: SplitUnit) -> float:
            new = sum(label not in self.events[subset] for label in unit.events)
            # Taking much of a class harms training, and leaves the other split none to take.
            cost = sum((count / self.all_events[label]) ** 2 for label, count in unit.events.items())
            return new / (max(unit.seconds, self.usual) * (1 + 10 * cost))

        queue = [(-worth(unit), place, unit) for place, unit in enumerate(self.free) if unit.events]
        heapq.heapify(queue)
        while queue:
            before, place, unit = heapq.heappop(queue)
            fits = self.seconds[subset] + unit.seconds <= MOST_SHARE * self.total
            if not (fits and self._can_spare(unit) and (now := worth(unit))):
                continue
            if now < -before:  # worth only falls, so it is enough to check the front of the queue
                heapq.heappush(queue, (-now, place, unit))
            else:
                self._put(unit, subset)
                yield unit

    def fill(self, subset: Subset) -> None:
        if not self.events[subset]:
            spare = [unit for unit in self.free if unit.events and self._can_spare(unit)]
            first = min(spare, key=lambda unit: unit.seconds, default=None)
            if first is None or first.seconds > MOST_FOR_A_FIRST_UNIT * self.total:
                return
            self._put(first, subset)
        for most in (1.5 * SHARE, MOST_OF_A_CLASS):  # first those that leave each class near its share
            for unit in self.free:
                closer = self.seconds[subset] + unit.seconds / 2 < SHARE * self.total
                fits = self.seconds[subset] + unit.seconds <= 1.5 * SHARE * self.total
                if closer and fits and self._can_spare(unit) and self._stays_under(most, unit, subset):
                    self._put(unit, subset)

    def _can_spare(self, unit: SplitUnit) -> bool:
        return unit.subset is None and self._stays_under(MOST_OF_A_CLASS, unit, *HELD_OUT)

    def _stays_under(self, share: float, unit: SplitUnit, *subsets: Subset) -> bool:
        return all(
            count + sum(self.events[subset][label] for subset in subsets) <= share * self.all_events[label]
            for label, count in unit.events.items()
        )

    def _put(self, unit: SplitUnit, subset: Subset) -> None:
        unit.subset = subset
        self.seconds[subset] += unit.seconds
        self.events[subset].update(unit.events)
