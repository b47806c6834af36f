"""Says why the recordings that a run was scored on may promise more than new ones will get."""

from collections.abc import Collection
from contextlib import suppress

from modsed_cli.analysis.scoring import Scoring
from modsed_cli.config.project import LABELLED, Project
from modsed_cli.core import files
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.hashes import digest
from modsed_cli.data.groups import describe, group_of, plain_rule
from modsed_cli.data.splits import Recording, read_splits


def caveats(project: Project, scoring: Scoring) -> list[str]:
    """Returns the sentences, and remembers which labels were scored for the next call."""
    notes = []
    if scoring.kind == "cross-validation":
        notes.append(
            "The run trained on all the labels. These are the figures of like detectors that each trained without the "
            "part that they are scored on."
        )
    elif scoring.kind == "unseen":
        notes.append("Nothing is held out, so the run is scored on the labelled recordings that it did not train on.")
    elif scoring.kind == "validation":
        notes.append("The validation recordings also chose the weights and thresholds, so the figures flatter.")
    if cut := sorted({each.name for each in scoring.sources if each.within}):
        notes.append(
            f"The scored audio is cut from recordings that the run trained on ({some(cut)}), so the figures flatter: a "
            "new recording may get far less. Label another recording to find out."
        )
    if scoring.kind in ("test", "validation") and not project.file.folds:
        with suppress(ModsedError):  # a run can be scored where its training audio is absent
            notes += _shared_groups(project, scoring.sources)
    if _changed_since_last_score(project, scoring):
        notes.append(
            "The scored recordings or their labels have changed since the last score, so the two do not "
            "compare. Score the earlier run again."
        )
    return notes


def _shared_groups(project: Project, scored: Collection[Recording]) -> list[str]:
    training = read_splits(project, LABELLED)
    rule = project.file.group or plain_rule({each.name: each.annotation for each in (*training, *scored)})
    paths = {each.path for each in scored}
    trained = {group_of(each.name, rule) for each in training if each.path not in paths}
    shared = sorted(
        {group.rstrip("/_- ") for each in scored if (group := group_of(each.name, rule)) and group in trained}
    )
    if not rule or not shared:
        return []
    return [
        f"The recordings form groups by {describe(rule)}, and {some(shared)} are both trained and scored on. A new "
        f"patient or site may get less. {option('group', 'REGEX')} keeps groups apart in a new project."
    ]


def _changed_since_last_score(project: Project, scoring: Scoring) -> bool:
    # Without names, so that moving a recording changes nothing.
    labels = [(round(each.recording.seconds, 2), [event[:3] for event in each.truth]) for each in scoring.recordings]
    path, now = project.work / f".last-{scoring.kind}", digest(sorted(labels))
    before = files.read_text(path) if path.exists() else now
    files.write(path, now)
    return before != now
