"""Checks whether the data of a run or an encoder have changed since it was trained."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from modsed_cli.analysis.held_out import as_trained
from modsed_cli.config.project import Project
from modsed_cli.config.settings import Features
from modsed_cli.core.caller import command
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.data.corpus import Corpus
from modsed_cli.data.splits import Recording
from modsed_cli.storage import checkpoints, workspace
from modsed_cli.storage.identity import Identity
from modsed_cli.storage.migration import released_settings
from modsed_cli.training import run_plan


class Staleness:
    """Tells whether the data of a project's own runs and encoders have changed since they were trained."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._opened: dict[Features, tuple[Corpus, list[Recording]]] = {}

    def of(self, model: Path) -> str | None:
        """Return a warning, or None if nothing is known to have changed."""
        project = self.project
        if not model.is_dir() or model.resolve().parent.parent != project.work.resolve():
            return None
        folders = {fold: workspace.in_fold(model, fold) for fold in project.folds}
        if not (trained := as_trained(project, folders[project.folds[0]] / workspace.MODEL)):
            return None
        try:
            if (features := trained.settings.features) not in self._opened:
                self._opened[features] = Corpus.open_in_part(trained)
            corpus, lacking = self._opened[features]
            return _stale_data(corpus.under(trained), lacking, model.name, folders)
        except (ModsedError, OSError, ValueError):  # a run can be scored where its training audio is absent
            return None


def _stale_data(corpus: Corpus, lacking: list[Recording], name: str, folders: Mapping[int | None, Path]) -> str | None:
    project, settings = corpus.project, corpus.project.settings.finetune
    unused_roles = {"test", "pretrain"} if settings.batch_unlabeled else {"test", "pretrain", "unlabeled"}
    if lacking := [each for each in lacking if each.role not in unused_roles]:
        if changed := [each.name for each in lacking if corpus.store.status(each.path).state == "stale"]:
            return f"The run {name} is stale: {some(changed, 3)} changed after it was trained. {_remedy()}"
        new = some([each.name for each in lacking], 3)
        warning = f"The run {name} may be stale: there are no features for {new}. "
        warning += f"Run {command('features')} to find out."
        return warning if corpus.recordings else None
    for fold, folder in folders.items():
        header = checkpoints.header_of(folder / workspace.MODEL)
        stored, recorded = Identity.in_header(header), header.get("started_from")
        if checkpoints.is_encoder(folder / workspace.MODEL):
            if stored.data != corpus.divide(fold).digest(labels=False):
                return f"The encoder {name} is stale: its recordings changed after it was trained."
            continue
        encoders = _own_encoders(project, fold) if recorded is None else recorded
        if encoders is None:
            return None
        if not _has_same_data(corpus, fold, stored.data, encoders):
            what = "labels, recordings or encoders" if encoders and not recorded else "labels or recordings"
            return f"The run {name} is stale: its {what} changed after it was trained. {_remedy()}"
    return None


def _has_same_data(corpus: Corpus, fold: int | None, stored: str, encoders: Sequence[Identity]) -> bool:
    """Return whether the data digest that a model has `stored` is that of the project's recordings and labels."""
    splits, settings = run_plan.detector_splits(corpus, fold), corpus.project.settings
    candidates = [splits]
    if corpus.project.recipe.revision and settings == released_settings(settings):  # 0.2 could leave audio out
        candidates.append(splits.without_unlabelled())
    return any(run_plan.data_digest(each, encoders) == stored for each in candidates)


def _own_encoders(project: Project, fold: int | None) -> Sequence[Identity] | None:
    """Return the project's encoders, for a version 1 run that does not name its own. None if one is missing."""
    settings = project.settings.finetune
    cutoffs = () if settings.init == "random" else settings.fc or ()
    folders = [workspace.in_fold(workspace.encoder_folder(project, settings.init, fc), fold) for fc in cutoffs]
    found = [identity for folder in folders if (identity := checkpoints.identity_of(folder / workspace.MODEL))]
    return found if len(found) == len(folders) else None


def _remedy() -> str:
    return f"It is scored as it is; {command('finetune')} trains on the project as it is now."
