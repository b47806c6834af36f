"""Which recordings a run is scored on, by which of its models, and whether its training data have changed."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from modsed_cli.config.project import Project
from modsed_cli.config.schema import parse
from modsed_cli.config.settings import Settings
from modsed_cli.core import files
from modsed_cli.core.caller import command, option
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.logs import log
from modsed_cli.data.corpus import Corpus
from modsed_cli.data.splits import Recording, read_fold, read_splits
from modsed_cli.inference.run import Run
from modsed_cli.models.checkpoints import DetectorCheckpoint
from modsed_cli.storage import checkpoints, workspace
from modsed_cli.storage.file_hashes import FileHashes
from modsed_cli.storage.identity import Identity, status
from modsed_cli.training import finetune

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


def staleness(project: Project, run: Path) -> str | None:
    """What to say about one of the project's own runs. It is judged by the settings that it was trained with."""
    if not run.is_dir() or run.resolve().parent != (project.work / "runs").resolve():
        return None
    folders = {fold: workspace.in_fold(run, fold) for fold in project.folds}
    try:
        path = folders[project.folds[0]] / workspace.SETTINGS
        settings = parse(Settings, json.loads(files.read_text(path)), path)
        return _judge(replace(project, settings=settings), run.name, folders)
    except (ModsedError, OSError, ValueError):  # a run can be scored where its training audio or settings are absent
        return None


def _judge(project: Project, name: str, folders: Mapping[int | None, Path]) -> str | None:
    corpus, lacking = Corpus.open_in_part(project)
    settings = project.settings.finetune
    unheard = {"test", "pretrain"} if settings.batch_unlabeled else {"test", "pretrain", "unlabeled"}
    if lacking := [each for each in lacking if each.role not in unheard]:
        if changed := [each.name for each in lacking if corpus.store.status(each.path).state == "stale"]:
            return f"The run {name} is stale: {some(changed, 3)} changed after it was trained. {_remedy()}"
        new = some([each.name for each in lacking], 3)
        doubt = f"The run {name} may be stale: there are no features for {new}. "
        doubt += f"Run {command('features')} to find out."
        return doubt if corpus.recordings else None
    for fold, folder in folders.items():
        header = checkpoints.header_of(folder / workspace.MODEL)
        stored, recorded = Identity.in_header(header), header.get("started_from")
        encoders = _own_encoders(project, fold) if recorded is None else recorded
        if encoders is None:
            return None
        wanted = stored._replace(data=finetune.data_digest(finetune.detector_splits(corpus, fold), encoders))
        if status(stored, wanted).state == "stale":
            what = "labels, recordings or encoders" if encoders and not recorded else "labels or recordings"
            return f"The run {name} is stale: its {what} changed after it was trained. {_remedy()}"
    return None


def _own_encoders(project: Project, fold: int | None) -> Sequence[Identity] | None:
    """A run of version 1 does not name its encoders, which were the project's own. None if one is gone."""
    settings = project.settings.finetune
    cutoffs = () if settings.init == "random" else settings.fc or ()
    folders = [workspace.in_fold(workspace.encoder_folder(project, settings.init, fc), fold) for fc in cutoffs]
    found = [identity for folder in folders if (identity := checkpoints.identity_of(folder / workspace.MODEL))]
    return found if len(found) == len(folders) else None


def _remedy() -> str:
    return f"It is scored as it is; {command('finetune')} trains on the project as it is now."
