"""What `init --from` did, in figures and in sentences."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modsed_cli.core.caller import option
from modsed_cli.core.errors import some
from modsed_cli.project_setup.front_end import Choice
from modsed_cli.project_setup.groups import describe, group_of
from modsed_cli.project_setup.members import Member
from modsed_cli.project_setup.sides import Sides, measure
from modsed_cli.project_setup.split_tables import gained_labels, role_on
from modsed_cli.project_setup.survey import Survey


@dataclass
class Total:
    """Of one role, in the whole project."""

    recordings: int = 0
    seconds: float = 0  # labelled ones, where the labels have times
    events: Counter[str] = field(default_factory=Counter)


@dataclass
class Outcome:
    found: Survey
    totals: dict[str, Total]
    choices: list[Choice]  # none where the project had settings or recordings already
    changes: list[str]  # sentences on what was decided
    written: bool


def totals_of(members: Sequence[Member], sides: Sides) -> dict[str, Total]:
    totals: dict[str, Total] = {}
    for member in (member for member in members if member.seconds):
        parts: list[tuple[str, Any]] = [
            (role_on(side, member), spans) for side, spans in sides.new.get(member, {}).items()
        ]
        parts += [(role_on(p.side, member) if gained_labels(member) else p.role, p.within) for p in member.places]
        for role, spans in parts:
            seconds, events = measure(member, spans)
            total = totals.setdefault(role, Total())
            total.recordings += 1
            total.seconds += member.seconds if role in ("weak", "unlabeled", "pretrain") else seconds
            total.events.update(events)
    return totals


def changes(members: Sequence[Member], sides: Sides, same: list[set[Path]], rule: str | None, again: bool) -> list[str]:
    said = []
    if rule:
        groups = sorted({group.rstrip("/_- ") for member in members if (group := group_of(member.name, rule))})
        said.append(
            f"Grouped by {describe(rule)}: {len(groups)} group(s), such as {some(groups[:3])}. "
            f"For a new project, {option('group', 'REGEX')} sets another rule, and {option('no_group', True)} none."
        )
    if same:
        names = {member.path: member.name for member in members}
        examples = (" = ".join(sorted(names[path] for path in paths)[:3]) for paths in sorted(same, key=min))
        said.append(f"{len(same)} set(s) of copies stay together: {some(examples, 3)}.")
    if in_time := [member.name for member, parts in sides.new.items() if any(parts.values())]:
        said.append(f"Split in time, with a gap between the sides: {some(in_time)}.")
    counts = {
        "new": len(sides.new),
        "newly labelled": sum(map(gained_labels, members)),
        "renamed or moved": sum(any(place.moved for place in member.places) for member in members),
    }
    if again and any(counts.values()):
        news = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        said.append(f"Recordings: {news}. The settings stay, and each earlier recording keeps its side.")
    return said
