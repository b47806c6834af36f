"""What `init --from` points out about the labels and the split."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from modsed_cli.annotations.events import Annotation
from modsed_cli.config.settings import Features
from modsed_cli.core.caller import option
from modsed_cli.core.errors import some
from modsed_cli.core.logs import log
from modsed_cli.project_setup.cuts import labels_stop_early
from modsed_cli.project_setup.members import Member
from modsed_cli.project_setup.sides import Sides

ENOUGH_EXAMPLES = 5


def on_labels(members: Sequence[Member]) -> None:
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


def on_sides(sides: Sides, events: Mapping[str, Counter[str]]) -> None:
    """`events` has each role's count for each class."""
    if sides.left_out:
        log.warning(
            f"Left out {len(sides.left_out)} recording(s) that share a group or their sound with held-out audio: "
            f"{some(member.name for member in sides.left_out)}."
        )
    if sides.straddling:
        log.warning(
            f"{len(sides.straddling)} recording(s) keep their sides though their group or copy is on another, so "
            f"scores may be too high: {some(member.name for member in sides.straddling)}. To divide them anew, "
            f"start another project with {option('project', 'DIR')}."
        )
    trained = events.get("strong", Counter()) + events.get("soft", Counter())
    absent = [side for side in ("validation", "test") if side not in events]
    if absent:
        cause = "There are too few labels" if sides.too_little else "No recording or group can be spared"
        effect = "scores will be missing or rough" if "validation" in absent else "validation scores will be rough"
        log.warning(f"{cause} for a {' or '.join(absent)} side, so {effect}. Newly added recordings can fill it.")
    every = sum(events.values(), Counter())
    if few := [f"{label} ({trained[label]})" for label in sorted(every) if trained[label] < ENOUGH_EXAMPLES]:
        log.warning(f"{len(few)} class(es) have under {ENOUGH_EXAMPLES} examples to train on: {some(few, len(few))}.")
    for side in ("validation", "test"):
        if side in events and (unseen := sorted(every.keys() - events[side].keys())):
            log.info(f"{len(unseen)} class(es) have no event on the {side} side: {some(unseen)}.")


def on_frequencies(annotations: Iterable[Annotation], features: Features) -> None:
    """Names the classes whose boxes lie mostly outside the range that the project hears."""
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
