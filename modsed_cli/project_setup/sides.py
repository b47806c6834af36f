"""Which side each new recording goes to. Those that have one keep it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from modsed_cli.annotations.events import Annotation
from modsed_cli.core.logs import if_slow
from modsed_cli.core.spans import Span, length, without
from modsed_cli.data.duplicates import linked
from modsed_cli.data.splits import restricted
from modsed_cli.project_setup.cuts import Cutter
from modsed_cli.project_setup.groups import group_of
from modsed_cli.project_setup.members import Member
from modsed_cli.project_setup.shares import SHARE, Side, Unit, affordable_sides, share_out

TOO_LARGE_TO_HOLD_OUT, DOMINANT = 0.22, 0.5  # shares of the labelled time
SHORTEST_PIECE = 5
SpansBySide = dict[Side, Sequence[Span] | None]  # a recording's sides, each with what it may hear, or None for all


@dataclass
class Sides:
    new: dict[Member, SpansBySide] = field(default_factory=dict)
    left_out: list[Member] = field(default_factory=list)  # they would tell training about held-out audio
    straddling: list[Member] = field(default_factory=list)  # already on another side than their group or copy
    too_little: bool = False  # to afford both held-out sides


def timed(member: Member) -> Annotation | None:
    return member.annotation if member.annotation and member.annotation.timed and member.seconds else None


def measure(member: Member, within: Sequence[Span] | None = None) -> tuple[float, Counter[str]]:
    """The seconds that are labelled, and the events of each class."""
    if (annotation := timed(member)) is None:
        return 0, Counter()
    annotation = restricted(annotation, within)
    return length(annotation.known(member.seconds)), Counter(event.label for event in annotation.events)


def families(members: Sequence[Member], copies: Iterable[set[Path]], rule: str | None) -> list[list[Member]]:
    """Recordings that must share a side."""
    by_path, groups = {member.path: member for member in members}, defaultdict(list)
    for member in members:
        groups[group_of(member.name, rule) or member.path].append(member.path)
    return sorted(
        ([by_path[path] for path in sorted(paths)] for paths in linked(by_path, [*copies, *groups.values()])),
        key=lambda family: family[0].path,
    )


@if_slow("Choosing the recordings to hold out.")
def choose_sides(members: Sequence[Member], copies: Sequence[set[Path]], rule: str | None) -> Sides:
    sides, units = Sides(), []
    copy_sides = {member: _sides_of(same) for same in families(members, copies, None) for member in same}
    free: dict[Unit, list[Member]] = {}
    for family in families(members, copies, rule):
        known = _sides_of(family)
        in_time = any(place.within for member in family for place in member.places)
        placed = [member for member in family if member.places and member.seconds]
        if len(_sides_of(placed)) > 1 and len(placed) > 1:
            sides.straddling += placed
        for member in family:
            units += [Unit("", *measure(member, place.within), place.side) for place in member.places]
        new = [member for member in family if not member.places and member.in_folder]
        if known:
            for member in new:
                side = (copy_sides[member] or known).most_common(1)[0][0]
                if in_time or (not timed(member) and set(known) != {"training"}):
                    sides.left_out.append(member)
                else:
                    sides.new[member] = {side: None}
                    units.append(Unit("", *measure(member), side))
        elif new:
            measures = [measure(member) for member in new]
            unit = Unit(new[0].name, sum(each[0] for each in measures), sum((each[1] for each in measures), Counter()))
            unit.side = None if unit.seconds else "training"
            free[unit] = new
    _place(sides, free, units, rule, sum(bool(timed(member)) for member in members))
    return sides


def _sides_of(family: Iterable[Member]) -> Counter[Side]:
    return Counter(place.side for member in family for place in member.places)


def _place(sides: Sides, free: dict[Unit, list[Member]], fixed: list[Unit], rule: str | None, count: int) -> None:
    total = sum(unit.seconds for unit in [*free, *fixed])
    events: Counter[str] = Counter()
    for unit in [*free, *fixed]:
        events.update(unit.events)
    held_out = affordable_sides(count, total, events)
    sides.too_little = len(held_out) < 2
    cut: list[tuple[Member, Cutter, dict[Span, Unit]]] = []
    for unit in _too_large(list(free), total) if held_out else []:
        if not any(group_of(member.name, rule) for member in free[unit]):
            longest = max(free[unit], key=lambda member: measure(member)[0])
            assert longest.annotation
            cutter = Cutter(longest.annotation, longest.seconds)
            spans = cutter.pieces(max(total * SHARE / 2, SHORTEST_PIECE))
            if len(spans) > 3:
                rest = without([(0, longest.seconds)], spans)
                fixed = [*fixed, Unit("", *measure(longest, rest), "training")]
                pieces = {span: Unit(f"{longest.name} {span}", *measure(longest, [span])) for span in spans}
                cut.append((longest, cutter, pieces))
                sides.left_out += [copy for copy in free.pop(unit) if copy is not longest]
    share_out([*fixed, *free, *(unit for *_, pieces in cut for unit in pieces.values())], held_out)
    for unit, family in free.items():
        for member in family:
            if timed(member) or unit.side == "training":
                sides.new[member] = {unit.side or "training": None}
            else:
                sides.left_out.append(member)
    for member, cutter, pieces in cut:
        parts = cutter.spans({span: unit.side or "training" for span, unit in pieces.items()})
        sides.new[member] = {"training": None} if len(parts) == 1 else {**parts}


def _too_large(units: Sequence[Unit], total: float) -> list[Unit]:
    """Those to split in time: only where whole recordings cannot fill the held-out sides, or would all go there."""
    large = [unit for unit in units if unit.seconds > TOO_LARGE_TO_HOLD_OUT * total]
    rest = total - sum(unit.seconds for unit in large)
    return large if rest < 4 * SHARE * total or any(unit.seconds > DOMINANT * total for unit in large) else []
