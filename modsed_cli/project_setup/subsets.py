"""Assigns each new recording to training, validation or test. Earlier recordings keep their split."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from modsed_cli.annotations.events import Annotation
from modsed_cli.core.logs import if_slow
from modsed_cli.core.spans import Span, length, without
from modsed_cli.data.duplicates import linked
from modsed_cli.data.groups import group_of
from modsed_cli.data.splits import restricted
from modsed_cli.project_setup.members import Member
from modsed_cli.project_setup.stratify import HELD_OUT, SHARE, SplitUnit, Subset, stratify
from modsed_cli.project_setup.time_splits import TimeSplitter

LEAST_EVENTS, LEAST_SECONDS = 300, 180  # a tenth of fewer labels would measure nothing, and training would miss it
TOO_LARGE_TO_HOLD_OUT, DOMINANT = 0.22, 0.5  # shares of the labelled time
SHORTEST_PIECE = 5
# A recording's splits, each with the spans that it may use, or None for the whole recording.
SpansBySubset = dict[Subset, Sequence[Span] | None]


@dataclass
class Assignment:
    new: dict[Member, SpansBySubset] = field(default_factory=dict)
    left_out: list[Member] = field(default_factory=list)  # they would leak held-out audio into training
    straddling: list[Member] = field(default_factory=list)  # already in another split than their group or copy
    too_little: bool = False  # whether there are too few labels for both a validation and a test split


def timed(member: Member) -> Annotation | None:
    """Return the annotation of a readable recording whose labels have times, and otherwise None."""
    return member.annotation if member.annotation and member.annotation.timed and member.seconds else None


def measure(member: Member, within: Sequence[Span] | None = None) -> tuple[float, Counter[str]]:
    """Return a recording's labelled seconds, and its number of events for each class."""
    if (annotation := timed(member)) is None:
        return 0, Counter()
    annotation = restricted(annotation, within)
    return length(annotation.known(member.seconds)), Counter(event.label for event in annotation.events)


def families(members: Sequence[Member], copies: Iterable[set[Path]], rule: str | None) -> list[list[Member]]:
    """Return the sets of recordings that must share a split, because they are duplicates or in one group."""
    by_path, groups = {member.path: member for member in members}, defaultdict(list)
    for member in members:
        groups[group_of(member.name, rule) or member.path].append(member.path)
    return sorted(
        ([by_path[path] for path in sorted(paths)] for paths in linked(by_path, [*copies, *groups.values()])),
        key=lambda family: family[0].path,
    )


@if_slow("Choosing the recordings to hold out.")
def choose_subsets(members: Sequence[Member], copies: Sequence[set[Path]], rule: str | None) -> Assignment:
    subsets, units = Assignment(), []
    copy_subsets = {member: _subsets_of(same) for same in families(members, copies, None) for member in same}
    free: dict[SplitUnit, list[Member]] = {}
    for family in families(members, copies, rule):
        known = _subsets_of(family)
        in_time = any(place.within for member in family for place in member.places)
        placed = [member for member in family if member.places and member.seconds]
        if len(_subsets_of(placed)) > 1 and len(placed) > 1:
            subsets.straddling += placed
        for member in family:
            units += [SplitUnit("", *measure(member, place.within), place.subset) for place in member.places]
        new = [member for member in family if not member.places and member.in_folder]
        if known:
            for member in new:
                subset = (copy_subsets[member] or known).most_common(1)[0][0]
                if in_time or (not timed(member) and set(known) != {"training"}):
                    subsets.left_out.append(member)
                else:
                    subsets.new[member] = {subset: None}
                    units.append(SplitUnit("", *measure(member), subset))
        elif new:
            measures = [measure(member) for member in new]
            unit = SplitUnit(
                new[0].name, sum(each[0] for each in measures), sum((each[1] for each in measures), Counter())
            )
            unit.subset = None if unit.seconds else "training"
            free[unit] = new
    _place(subsets, free, units, rule)
    return subsets


def _subsets_of(family: Iterable[Member]) -> Counter[Subset]:
    return Counter(place.subset for member in family for place in member.places)


def _place(subsets: Assignment, free: dict[SplitUnit, list[Member]], fixed: list[SplitUnit], rule: str | None) -> None:
    total = sum(unit.seconds for unit in [*free, *fixed])
    events = sum(unit.events.total() for unit in [*free, *fixed])
    subsets.too_little = events < LEAST_EVENTS or total < LEAST_SECONDS
    held_out = () if subsets.too_little else HELD_OUT
    cut: list[tuple[Member, TimeSplitter, dict[Span, SplitUnit]]] = []
    for unit in _too_large(list(free), total) if held_out else []:
        if not any(group_of(member.name, rule) for member in free[unit]):
            longest = max(free[unit], key=lambda member: measure(member)[0])
            assert longest.annotation
            splitter = TimeSplitter(longest.annotation, longest.seconds)
            spans = splitter.pieces(max(total * SHARE / 2, SHORTEST_PIECE))
            if len(spans) > 3:
                rest = without([(0, longest.seconds)], spans)
                fixed = [*fixed, SplitUnit("", *measure(longest, rest), "training")]
                pieces = {span: SplitUnit(f"{longest.name} {span}", *measure(longest, [span])) for span in spans}
                cut.append((longest, splitter, pieces))
                subsets.left_out += [copy for copy in free.pop(unit) if copy is not longest]
    stratify([*fixed, *free, *(unit for *_, pieces in cut for unit in pieces.values())], held_out)
    for unit, family in free.items():
        for member in family:
            if timed(member) or unit.subset == "training":
                subsets.new[member] = {unit.subset or "training": None}
            else:
                subsets.left_out.append(member)
    for member, splitter, pieces in cut:
        parts = splitter.spans({span: unit.subset or "training" for span, unit in pieces.items()})
        subsets.new[member] = {"training": None} if len(parts) == 1 else {**parts}


def _too_large(units: Sequence[SplitUnit], total: float) -> list[SplitUnit]:
    """Return the units to split in time.

    There are some only if whole recordings cannot fill the held-out splits, or would all go there.
    """
    large = [unit for unit in units if unit.seconds > TOO_LARGE_TO_HOLD_OUT * total]
    rest = total - sum(unit.seconds for unit in large)
    return large if rest < 4 * SHARE * total or any(unit.seconds > DOMINANT * total for unit in large) else []
