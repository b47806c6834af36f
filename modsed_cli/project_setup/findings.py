"""What `init --from` reports: totals, changes and advice."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modsed_cli.annotations.events import Annotation
from modsed_cli.config.settings import Features
from modsed_cli.core.caller import command, option
from modsed_cli.core.errors import some
from modsed_cli.core.logs import log
from modsed_cli.data.groups import describe, group_of
from modsed_cli.project_setup.folder import FolderContents
from modsed_cli.project_setup.front_end import Choice
from modsed_cli.project_setup.members import Member
from modsed_cli.project_setup.split_tables import gained_labels, role_on
from modsed_cli.project_setup.subsets import Assignment, measure
from modsed_cli.project_setup.time_splits import labels_stop_early

ENOUGH_EXAMPLES = 5


@dataclass
class Total:
    """The amount of data that one role has in the whole project."""

    recordings: int = 0
    seconds: float = 0  # only the labelled time, if the labels have times
    events: Counter[str] = field(default_factory=Counter)


@dataclass
class InitResult:
    found: FolderContents
    totals: dict[str, Total]
    choices: list[Choice]  # empty if the project had settings or recordings already
    changes: list[str]  # sentences on what was decided
    written: bool


def totals_of(members: Sequence[Member], subsets: Assignment) -> dict[str, Total]:
    totals: dict[str, Total] = {}
    for member in (member for member in members if member.seconds):
        parts: list[tuple[str, Any]] = [
            (role_on(subset, member), spans) for subset, spans in subsets.new.get(member, {}).items()
        ]
        parts += [(role_on(p.subset, member) if gained_labels(member) else p.role, p.within) for p in member.places]
        for role, spans in parts:
            seconds, events = measure(member, spans)
            total = totals.setdefault(role, Total())
            total.recordings += 1
            total.seconds += member.seconds if role in ("weak", "unlabeled", "pretrain") else seconds
            total.events.update(events)
    return totals


def changes(
    members: Sequence[Member], subsets: Assignment, same: list[set[Path]], rule: str | None, again: bool
) -> list[str]:
    """Return sentences that tell the user how the recordings were grouped and split, and what is new."""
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
    if in_time := [member.name for member, parts in subsets.new.items() if any(parts.values())]:
        said.append(f"Split in time, with a gap between the parts: {some(in_time)}.")
    counts = {
        "new": len(subsets.new),
        "newly labelled": sum(map(gained_labels, members)),
        "renamed or moved": sum(any(place.moved for place in member.places) for member in members),
    }
    if again and any(counts.values()):
        news = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        said.append(f"Recordings: {news}. The settings stay, and each earlier recording keeps its split.")
    return said


def advise_on_labels(members: Sequence[Member]) -> None:
    early = [
        f"{member.name} (at {end:.0f} of {member.seconds:.0f} s)"
        for member in members
        if member.annotation and (end := labels_stop_early(member.annotation, member.seconds))
    ]
    if early:
        log.warning(
            f"The labels stop early in {len(early)} recording(s): {some(early)}. The rest counts as background. If "
            "nobody went through it, add a label `_labelled` over the part that is done, and run this again."
        )
    if missing := [member.name for member in members if member.places and not member.path.is_file()]:
        log.warning(f"{len(missing)} recording(s) in modsed.toml are missing, and keep their place: {some(missing)}.")


def advise_on_subsets(subsets: Assignment, events: Mapping[str, Counter[str]]) -> None:
    """Warn of left-out recordings, leaks, missing splits and rare classes.

    `events` has each role's number of events for each class.
    """
    if subsets.left_out:
        log.warning(
            f"Left out {len(subsets.left_out)} recording(s) that share a group or their sound with held-out audio: "
            f"{some(member.name for member in subsets.left_out)}."
        )
    if subsets.straddling:
        log.warning(
            f"{len(subsets.straddling)} recording(s) keep their splits though their group or copy is in another, so "
            f"scores may be too high: {some(member.name for member in subsets.straddling)}. To divide them anew, "
            f"start another project with {option('project', 'DIR')}."
        )
    trained = events.get("strong", Counter()) + events.get("soft", Counter())
    absent = [subset for subset in ("validation", "test") if subset not in events]
    if len(absent) == 2:
        cause = (
            "There are too few labels to hold any out" if subsets.too_little else "No recording or group can be spared"
        )
        log.info(f"{cause}. Training uses them all, and {command('score')} cross-validates.")
    elif absent:
        log.warning(f"No recording or group can be spared for a {absent[0]} split. Newly added ones can fill it.")
    every = sum(events.values(), Counter())
    if few := [f"{label} ({trained[label]})" for label in sorted(every) if trained[label] < ENOUGH_EXAMPLES]:
        log.warning(f"{len(few)} class(es) have under {ENOUGH_EXAMPLES} examples to train on: {some(few, len(few))}.")
    for subset in ("validation", "test"):
        if subset in events and (unseen := sorted(every.keys() - events[subset].keys())):
            log.info(f"{len(unseen)} class(es) have no event in the {subset} split: {some(unseen)}.")


def advise_on_frequencies(annotations: Iterable[Annotation], features: Features) -> None:
    """Warn of the classes that have a label mostly outside the project's frequency range."""
    outside = {
        event.label
        for annotation in annotations
        for event in annotation.events
        if min(event.high_hz, features.top_hz) - max(event.low_hz, features.f_min) < (event.high_hz - event.low_hz) / 2
        and event.high_hz
    }
    if outside:
        log.warning(
            f"Labels of {some(sorted(outside))} reach outside the project's {features.f_min:g} to {features.top_hz:g} "
            "Hz. The settings stay: change sample_rate, f_min and f_max under [features], or start a new project."
        )
