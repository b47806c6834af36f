"""Shares labelled audio out among training, validation and test, by duration and by class."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from modsed_cli.core.hashes import short_hash

Side = Literal["training", "validation", "test"]
SHARE = 0.1  # of the labelled time, for each held-out side
MOST_SHARE = 0.12  # what covering classes may swell it to
MOST_FOR_A_FIRST_UNIT = 0.35
MOST_OF_A_CLASS = 0.4  # of its events, on both held-out sides together
# With fewer recordings than this, a held-out side needs so many seconds, and events of the commonest class.
ENOUGH_RECORDINGS = 8
NEEDS: dict[Side, tuple[float, int]] = {"validation": (60, 10), "test": (120, 20)}


@dataclass(eq=False)
class Unit:
    """What goes to one side as a whole: a group, a recording with its copies, or a piece of a long recording."""

    key: str
    seconds: float
    events: Counter[str]
    side: Side | None = None


def affordable_sides(recordings: int, seconds: float, events: Counter[str]) -> list[Side]:
    commonest = max(events.values(), default=0)
    return [
        side
        for side, (least_seconds, least_events) in NEEDS.items()
        if recordings >= ENOUGH_RECORDINGS or (seconds >= least_seconds and commonest >= least_events)
    ]


def share_out(units: Sequence[Unit], sides: Sequence[Side]) -> None:
    """Gives a side to each unit that has none. The same units always get the same sides."""
    shares = _Shares(units)
    turns = [shares.cover_classes(side) for side in sides]
    while turns:  # in turns, so that neither side takes all that the rare classes can spare
        turns = [turn for turn in turns if next(turn, None)]
    for side in sides:
        shares.fill(side)
    for unit in units:
        unit.side = unit.side or "training"


class _Shares:
    def __init__(self, units: Sequence[Unit]) -> None:
        self.free = sorted((unit for unit in units if not unit.side), key=lambda unit: short_hash(unit.key.encode()))
        self.total = sum(unit.seconds for unit in units)
        self.usual = self.total / max(len(units), 1)
        self.all_events: Counter[str] = Counter()
        self.seconds = dict.fromkeys(NEEDS, 0.0)
        self.events: dict[Side, Counter[str]] = {side: Counter() for side in NEEDS}
        for unit in units:
            self.all_events.update(unit.events)
            if unit.side and unit.side != "training":
                self._put(unit, unit.side)

    def cover_classes(self, side: Side) -> Iterator[Unit]:
        """Takes the unit that adds most classes for its length, time after time."""

        def worth(unit: Unit) -> float:
            new = sum(label not in self.events[side] for label in unit.events)
            # Taking much of a class harms training, and leaves the other side none to take.
            cost = sum((count / self.all_events[label]) ** 2 for label, count in unit.events.items())
            return new / (max(unit.seconds, self.usual) * (1 + 10 * cost))

        queue = [(-worth(unit), place, unit) for place, unit in enumerate(self.free) if unit.events]
        heapq.heapify(queue)
        while queue:
            before, place, unit = heapq.heappop(queue)
            fits = self.seconds[side] + unit.seconds <= MOST_SHARE * self.total
            if not (fits and self._can_spare(unit) and (now := worth(unit))):
                continue
            if now < -before:  # worth only falls, so it is enough to check the front of the queue
                heapq.heappush(queue, (-now, place, unit))
            else:
                self._put(unit, side)
                yield unit

    def fill(self, side: Side) -> None:
        if not self.events[side]:
            spare = [unit for unit in self.free if unit.events and self._can_spare(unit)]
            first = min(spare, key=lambda unit: unit.seconds, default=None)
            if first is None or first.seconds > MOST_FOR_A_FIRST_UNIT * self.total:
                return
            self._put(first, side)
        for most in (1.5 * SHARE, MOST_OF_A_CLASS):  # first those that leave each class near its share
            for unit in self.free:
                closer = self.seconds[side] + unit.seconds / 2 < SHARE * self.total
                fits = self.seconds[side] + unit.seconds <= 1.5 * SHARE * self.total
                if closer and fits and self._can_spare(unit) and self._stays_under(most, unit, side):
                    self._put(unit, side)

    def _can_spare(self, unit: Unit) -> bool:
        return unit.side is None and self._stays_under(MOST_OF_A_CLASS, unit, *NEEDS)

    def _stays_under(self, share: float, unit: Unit, *sides: Side) -> bool:
        return all(
            count + sum(self.events[side][label] for side in sides) <= share * self.all_events[label]
            for label, count in unit.events.items()
        )

    def _put(self, unit: Unit, side: Side) -> None:
        unit.side = side
        self.seconds[side] += unit.seconds
        self.events[side].update(unit.events)
