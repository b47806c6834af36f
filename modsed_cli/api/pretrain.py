"""The `pretrain` stage."""

from collections.abc import Mapping
from pathlib import Path

from modsed_cli.config.project import Project, ProjectLike
from modsed_cli.config.schema import Tables
from modsed_cli.core.logs import Hook, reports_progress
from modsed_cli.data.corpus import Corpus
from modsed_cli.storage import workspace
from modsed_cli.training.job import JobOptions, restoring_globals
from modsed_cli.training.pretrain import (
    pretrain_encoder,
    require_under_nyquist,
)


@reports_progress
@restoring_globals()
def pretrain(
    project: ProjectLike = ".",
    *,
    into: Mapping[float, Path] | None = None,
    settings: Tables | None = None,
    memory: float | None = None,
    plain: bool = False,
    force: bool = False,
    device: str | None = None,
    progress: Hook | None = None,
    **choices: object,
) -> list[Path]:
    """Trains an encoder for each cutoff and fold, and returns their folders: the project's own, or those of `into`.

    `choices` are keys of [pretrain], such as `fc=[0.8, 2.4]`.
    """
    project = Project.given(project, settings, {"pretrain": choices})
    chosen, options = project.settings.pretrain, JobOptions.here(plain, force, memory, device)
    if chosen.prior == "modulation":
        require_under_nyquist(chosen.fc, project.grid)
    corpus = Corpus.open(project)
    kind = workspace.ENCODER_KINDS[chosen.prior]
    folders = [into[fc] if into else workspace.encoder_folder(project, kind, fc) for fc in chosen.fc]
    for fold in project.folds:
        splits = corpus.divide(fold)
        for fc, folder in zip(chosen.fc, folders, strict=True):
            pretrain_encoder(corpus, splits, fc, workspace.in_fold(folder, fold), options)
    return folders
