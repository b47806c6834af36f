"""Whether a stored run is still what the project's recordings and labels would make."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from modsed_cli.config.project import Project
from modsed_cli.config.schema import parse
from modsed_cli.config.settings import Settings
from modsed_cli.core import files
from modsed_cli.core.caller import command
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.data.corpus import Corpus
from modsed_cli.storage import checkpoints, workspace
from modsed_cli.storage.identity import Identity, status
from modsed_cli.training import finetune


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
        wanted = stored._replace(data=finetune.data_digest(finetune._splits(corpus, fold), encoders))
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
