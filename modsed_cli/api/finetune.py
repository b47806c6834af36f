"""The `finetune` stage."""

from collections.abc import Mapping
from pathlib import Path

from modsed_cli.config.project import Project, ProjectLike
from modsed_cli.config.schema import Tables
from modsed_cli.core import files
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.hashes import digest
from modsed_cli.core.logs import Hook, reports_progress
from modsed_cli.data.corpus import Corpus
from modsed_cli.storage import workspace
from modsed_cli.storage.identity import Identity
from modsed_cli.training import initialisation
from modsed_cli.training.embeddings import prepare_embedding
from modsed_cli.training.finetune import FoldTraining, _splits, _train, architecture_for, data_digest, settings_digest
from modsed_cli.training.job import Job, JobOptions, restoring_globals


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
    options = JobOptions.here(plain, force, memory, device)
    project = initialisation.with_cutoffs(project)
    chosen, named = project.settings, name and workspace.run_folder(project, name)
    corpus = Corpus.open(project)
    parts = [
        FoldTraining(fold, _splits(corpus, fold), initialisation.load_encoders(project, fold, encoders))
        for fold in project.folds
    ]
    heard = [each for part in parts for each in part.splits.training + part.splits.validation]
    pretrained = options.distributed.from_main(lambda: prepare_embedding(corpus, heard, options.runtime))
    architecture = architecture_for(corpus, parts[0].splits, pretrained)
    job_digest, data = settings_digest(chosen, architecture), [data_digest(p.splits, p.started_from) for p in parts]
    # A default name stands for its settings and data: the same command finds its run, and any other gets a new one.
    kind = chosen.finetune.init if architecture.encoders else architecture.model
    folder = named or workspace.run_folder(project, f"{kind}-{digest([job_digest, data])[:6]}")
    if options.distributed.is_main:  # with all its folds' folders there, a run cannot look finished after the first
        for part in parts:
            workspace.in_fold(folder, part.fold).mkdir(parents=True, exist_ok=True)
    for part, its_data in zip(parts, data, strict=True):
        target = workspace.in_fold(folder, part.fold)
        title = target.relative_to(folder.parent).as_posix()
        job = Job(target, title, Identity(job_digest, its_data), chosen.finetune.seed, options)
        with job.claimed("detector", chosen) as needed:
            if needed:
                _train(corpus, part, architecture, job)
                if options.distributed.is_main:  # before the new model takes its place, so a crash leaves nothing stale
                    workspace.remove_results(project, folder)
    if failure := workspace.failure_of(folder):
        raise ModsedError(f"{folder.name} learned nothing, and does not become the default run. {failure}")
    if options.distributed.is_main:
        files.write(folder.parent / workspace.LATEST, folder.name)
    return folder
