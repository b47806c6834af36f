"""The `finetune` stage."""

from collections.abc import Mapping
from pathlib import Path

from modsed_cli.config.project import Project, ProjectLike
from modsed_cli.config.recipes import merge
from modsed_cli.config.schema import Tables
from modsed_cli.core.logs import Hook, reports_progress
from modsed_cli.training.configuration import configured, refuse_unused
from modsed_cli.training.finetune import train_run
from modsed_cli.training.job import JobOptions, restoring_globals


@reports_progress
@restoring_globals()
def finetune(
    project: ProjectLike = ".",
    *,
    name: str | None = None,
    encoders: Mapping[float, Path] | None = None,
    settings: Tables | None = None,
    memory: float | None = None,
    plain: bool = False,
    force: bool = False,
    device: str | None = None,
    progress: Hook | None = None,
    **choices: object,
) -> Path:
    """Trains a detector on each fold, and returns the run's folder.

    `choices` are keys of [finetune], such as `steps=500`. `encoders` replace the project's own, by cutoff.
    """
    project = Project.given(project, settings, {"finetune": choices})
    settled = configured(project)
    refuse_unused(settled, merge(*project.flags))
    return train_run(settled, JobOptions.here(plain, force, memory, device), name, encoders)
