"""Which recordings a run is scored on, and by which of its models."""

from collections.abc import Callable
from typing import Literal

from modsed_cli.config.project import Project
from modsed_cli.core.caller import command, option
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.logs import log
from modsed_cli.data.corpus import Corpus
from modsed_cli.data.splits import Recording, read_fold, read_splits
from modsed_cli.inference.run import Run
from modsed_cli.models.checkpoints import DetectorCheckpoint
from modsed_cli.storage.file_hashes import FileHashes

HeldOutSplit = Literal["test", "validation"]


def default_split(project: Project) -> HeldOutSplit:
    if project.file.folds or read_splits(project, ["test"]):
        return "test"
    log.warning("The project has no test split, so validation takes its place.")
    return "validation"


def _folds_holding_out(project: Project, part: HeldOutSplit) -> dict[Recording, set[int | None]]:
    """Each recording to score, with the folds that hold it out."""
    held: list[tuple[Recording, int | None]]
    if part == "validation":
        corpus = Corpus.open(project)
        held = [
            (each, fold) for fold in project.folds for each in corpus.divide(fold).validation if each.annotation.timed
        ]
    elif not project.file.folds:
        return {each: {None} for each in read_splits(project, ["test"])}
    else:
        recordings = read_splits(project, ["test"]) or read_splits(project, ["strong", "soft"])
        tests = {fold: read_fold(project, fold, recordings).test for fold in project.folds if fold}
        held = [(each, fold) for fold, test in tests.items() for each in recordings if each.path in test]
    first = {(each.path, each.within): each for each, _ in reversed(held)}
    folds: dict[Recording, set[int | None]] = {}
    for each, fold in held:
        folds.setdefault(first[each.path, each.within], set()).add(fold)
    return folds


def _never_heard(recording: Recording, folds: set[int | None], file_hash: int) -> Callable[[DetectorCheckpoint], bool]:
    return lambda member: (
        not recording.was_heard(file_hash, member.trained_on)
        and (None in folds or member.header.fold in {None, *folds})
    )


def held_out(project: Project, run: Run, part: HeldOutSplit) -> dict[Recording, Run]:
    """Each recording, with the average of the run's models that did not train on it."""
    recordings = _folds_holding_out(project, part)
    if not recordings and part == "test":
        raise ModsedError(
            "The project has no test split with events. "
            f"Add one to modsed.toml, or pass {option('split', 'validation')}."
        )
    if not recordings:
        raise ModsedError(
            "No recording with timed labels is held out for validation, so there is nothing to score. "
            f"Label more recordings and run {command('init', source='FOLDER')} again, "
            "or add a test split to modsed.toml."
        )
    known = FileHashes(project.work)
    models = {each: run.only(_never_heard(each, folds, known.of(each.path))) for each, folds in recordings.items()}
    if heard := [each.name for each, model in models.items() if model is None]:
        raise ModsedError(
            f"The run trained on {len(heard)} {part} recording(s): {some(heard)}. Train it again without them."
        )
    return {each: model for each, model in models.items() if model}
