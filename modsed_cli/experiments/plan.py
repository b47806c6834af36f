"""Works out the trainings that a grid needs, and a folder for each. Stale results are neither used nor replaced."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal

from modsed_cli.config.architecture import Embedding
from modsed_cli.config.project import Project
from modsed_cli.config.recipes import distinguishing
from modsed_cli.config.schema import parse
from modsed_cli.config.settings import Objective
from modsed_cli.core.hashes import digest
from modsed_cli.data.corpus import Corpus, Splits
from modsed_cli.experiments.grid import ExperimentGrid
from modsed_cli.storage import checkpoints, workspace
from modsed_cli.storage.identity import Identity
from modsed_cli.training import pretrain, run_plan
from modsed_cli.training.job import status_of, stored_identity
from modsed_cli.training.run_plan import ByFold

SplitsByFold = Mapping[int | None, Splits]
NO_DATA = Splits([], [])  # for a preview before the features are computed


@dataclass(frozen=True)
class Training:
    stage: Literal["pretrain", "finetune"]
    folder: Path
    project: Project  # with this training's settings
    encoders: Mapping[float, Path] = field(default_factory=dict)  # by cutoff, the folders it writes or starts from

    @property
    def finished(self) -> bool:
        """Whether every fold has a saved model. That is enough, since `plan` never chooses a stale folder."""
        return all((workspace.in_fold(self.folder, fold) / workspace.MODEL).exists() for fold in self.project.folds)

    @property
    def objective(self) -> Objective | None:
        settings = self.project.settings
        return settings.pretrain.objective if self.encoders and settings.finetune.init == "modvae" else None


@dataclass(frozen=True)
class Plan:
    encoders: list[Training]
    runs: list[Training]
    runs_by_row: list[list[Training]]


def plan(project: Project, grid: ExperimentGrid, corpus: Corpus | None) -> Plan:
    """Returns the encoders and runs that a grid needs. Rows and grids with the same settings and data share them."""
    encoders: dict[str, Training] = {}
    by_row = []
    for row, varied in zip(grid.rows, grid.projects(project), strict=True):
        own = corpus.under(varied) if corpus else None
        splits_by_fold = _splits_by_fold(varied, corpus)
        settings, folders, identities = varied.settings.finetune, {}, []
        for prior, kind in workspace.ENCODER_KINDS.items():
            if kind != settings.init:
                continue
            for fc in settings.fc or ():
                one = varied.overridden({"pretrain": {"fc": [fc], "prior": prior}})
                wanted = _encoder_identities(one, splits_by_fold)
                if (key := digest(list(wanted.values()))) not in encoders:
                    folder = _encoder_folder(one, corpus, wanted)
                    encoders[key] = Training("pretrain", folder, one, {fc: folder})
                folders[fc] = encoders[key].folder
                identities.append(wanted)
        used = {fold: run_plan.detector_splits(own, fold) if own else NO_DATA for fold in project.folds}
        data = {fold: run_plan.data_digest(each, [e[fold] for e in identities]) for fold, each in used.items()}
        stem, runs = _run_stem(varied, splits_by_fold), []
        for seed in dict.fromkeys(row.seeds or grid.seeds):
            one = varied.overridden({"finetune": {"seed": seed}})
            folder = workspace.run_folder(one, f"{stem}-seed{seed}")
            if own:
                folder = _unless_stale(folder, partial(_run_identities, own.under(one), used, data))
            runs.append(Training("finetune", folder, one, folders))
        by_row.append(runs)
    distinct = {run.folder: run for runs in by_row for run in runs}
    return Plan(list(encoders.values()), list(distinct.values()), by_row)


def _encoder_folder(project: Project, corpus: Corpus | None, wanted: ByFold) -> Path:
    """Returns the folder for an encoder: the project's usual one if possible, or else a variant of it.

    The usual one is chosen if it holds this encoder, or if it is free and `modsed pretrain` would make this encoder.
    """
    prior, (fc,) = project.settings.pretrain.prior, project.settings.pretrain.fc
    own = workspace.encoder_folder(project, workspace.ENCODER_KINDS[prior], fc)
    variant = workspace.variant_folder(own, digest(list(wanted.values()))[:6])
    state = status_of(own, wanted).state
    if state == "missing" and not variant.exists():
        usual = Project.open(project.folder).overridden({"pretrain": {"fc": [fc], "prior": prior}})
        if wanted == _encoder_identities(usual, _splits_by_fold(usual, corpus)):
            return own
    return own if state == "there" else _unless_stale(variant, lambda _: wanted)


def _splits_by_fold(project: Project, corpus: Corpus | None) -> SplitsByFold:
    return {fold: corpus.under(project).divide(fold) if corpus else NO_DATA for fold in project.folds}


def _encoder_identities(project: Project, splits_by_fold: SplitsByFold) -> ByFold:
    (fc,) = project.settings.pretrain.fc
    return {fold: pretrain.identity_of(project, splits, fc) for fold, splits in splits_by_fold.items()}


def _run_stem(project: Project, splits_by_fold: SplitsByFold) -> str:
    settings = project.settings.finetune
    chosen = distinguishing(project.settings, exclude={"pretrain"} if settings.init == "random" else set())
    chosen["finetune"] = {key: value for key, value in chosen.get("finetune", {}).items() if key != "seed"}
    data = digest([splits.digest(labels=True) for splits in splits_by_fold.values()])
    return f"{settings.init if settings.fc else settings.model}-{digest([chosen, data])[:6]}"


def _run_identities(
    corpus: Corpus, splits_by_fold: SplitsByFold, data: Mapping[int | None, str], folder: Path
) -> ByFold:
    """Returns the identity that each fold of the run in `folder` must have to be reused.

    An embedding model is slow to load, so its description is read from that run's checkpoint.
    """
    settings, first = corpus.project.settings, workspace.in_fold(folder, corpus.project.folds[0])
    described = checkpoints.header_of(first / workspace.MODEL).get("architecture", {}).get("embedding")
    embedding = parse(Embedding, described, first) if described else None
    wanted = run_plan.settings_digest(
        settings, run_plan.architecture_for(corpus, next(iter(splits_by_fold.values())), embedding)
    )
    if settings.finetune.embeddings and not embedding and (unfinished := stored_identity(first)):
        wanted = unfinished.settings  # `finetune` checks these settings when it resumes
    return {fold: Identity(wanted, each) for fold, each in data.items()}


def _unless_stale(folder: Path, wanted: Callable[[Path], ByFold]) -> Path:
    """Returns the first of `folder`, `folder-2`, `folder-3` and so on that holds no stale training."""
    numbered = (folder.with_name(f"{folder.name}-{number}") if number > 1 else folder for number in count(1))
    return next(each for each in numbered if status_of(each, wanted(each)).state != "stale")
