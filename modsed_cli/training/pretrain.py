"""The `pretrain` stage."""

from collections.abc import Mapping
from pathlib import Path

import torch

from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.project import Project, ProjectLike
from modsed_cli.config.schema import Tables
from modsed_cli.core.caller import option
from modsed_cli.core.errors import UsageError
from modsed_cli.core.hashes import digest, short_hash
from modsed_cli.core.logs import Hook, if_slow, log, reports_progress
from modsed_cli.data.clips import ClipReader
from modsed_cli.data.corpus import Corpus, Splits
from modsed_cli.data.splits import hold_out
from modsed_cli.models.checkpoints import EncoderCheckpoint, EncoderHeader, build_within_limit
from modsed_cli.models.modvae import ModVae, PretrainedEncoder
from modsed_cli.storage import workspace
from modsed_cli.storage.identity import Identity
from modsed_cli.training.job import Job, Options, restoring_globals, stored_identity
from modsed_cli.training.loop import Loop
from modsed_cli.training.modvae_task import ModVaeTask

VALIDATION_SHARE = 0.1
ENCODER_SIZES = {"time_pool", "channels", "strided", "cells", "latent"}


def require_under_nyquist(cutoffs: tuple[float, ...], grid: FrameGrid) -> None:
    if max(cutoffs) >= grid.rate / 2:
        raise UsageError(
            f"A cutoff of {max(cutoffs):g} Hz is not under the Nyquist rate of {grid.rate / 2:g} Hz "
            f"({grid.rate:g} frames a second). Choose a lower {option('fc')}, or a shorter hop_length."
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
    chosen, options = project.settings.pretrain, Options.here(plain, force, memory, device)
    if chosen.prior == "modulation":
        require_under_nyquist(chosen.fc, project.grid)
    corpus = Corpus.open(project)
    kind = workspace.ENCODER_KINDS[chosen.prior]
    folders = [into[fc] if into else workspace.encoder_folder(project, kind, fc) for fc in chosen.fc]
    for fold in project.folds:
        splits = corpus.divide(fold)
        for fc, folder in zip(chosen.fc, folders, strict=True):
            _pretrain_one(corpus, splits, fc, workspace.in_fold(folder, fold), options)
    return folders


@if_slow("Preparing the clips and the network.")
def build_task(corpus: Corpus, splits: Splits, fc: float, job: Job) -> ModVaeTask:
    settings, grid, recordings = corpus.project.settings.pretrain, corpus.project.grid, splits.training
    held = hold_out({str(each.entry.content): () for each in recordings}, VALIDATION_SHARE)
    training = [each for each in recordings if str(each.entry.content) not in held]
    validation = [each for each in recordings if str(each.entry.content) in held] or training
    reader, device = ClipReader(grid, corpus.store, recordings, needs_labels=False), job.options.runtime.device
    job.options.place(reader)
    torch.manual_seed(job.seed)
    vae = build_within_limit(lambda: ModVae(grid, settings, fc), "[model]").to(device)
    vae.online.front.fit(reader.sample_mels(training, device))
    vae.average.load_state_dict(vae.online.state_dict())
    job.options = job.options.proven_for(vae)
    return ModVaeTask(vae, settings, reader, training, validation, job)


def identity_of(project: Project, splits: Splits, fc: float, as_first_released: bool = False) -> Identity:
    """The first release saved plain VAEs with untrained batch norms, so today's have another identity."""
    settings, grid = project.settings.pretrain.model_copy(update={"fc": (fc,)}), project.grid
    sizes, chosen = grid.sizes.chosen(include={*ENCODER_SIZES, "clip_seconds"}), settings.chosen()
    if settings.prior == "standard" and not as_first_released:
        chosen = settings.chosen(exclude={"objective"}) | {"batch_norms": "trained"}
    return Identity(digest([grid.features.chosen(), sizes, chosen]), splits.digest(labels=False))


def _pretrain_one(corpus: Corpus, splits: Splits, fc: float, folder: Path, options: Options) -> None:
    project, title = corpus.project, folder.relative_to(corpus.project.work / "encoders").as_posix()
    settings, grid = project.settings.pretrain.model_copy(update={"fc": (fc,)}), project.grid
    identity, earlier = identity_of(project, splits, fc), identity_of(project, splits, fc, as_first_released=True)
    if earlier != identity and not options.force and stored_identity(folder) == earlier:
        log.warning(
            f"{title} is from an earlier modsed, which left its batch norms untrained. "
            f"{option('force', True)} mends that."
        )
        identity = earlier
    # The cutoff is part of the seed, so that plain VAEs differ from one another too.
    seed = short_hash(f"{settings.seed} {fc:g}".encode()) % 2**32
    job = Job(folder, title, identity, seed, options)
    with job.claimed("encoder", project.settings.model_copy(update={"pretrain": settings})) as needed:
        if not needed:
            return
        best = Loop(build_task(corpus, splits, fc, job), job).run()
        if options.distributed.is_main:
            network = PretrainedEncoder(grid)
            network.load_state_dict(best)
            header = EncoderHeader(
                **identity.as_header(), features=grid.features, sizes=grid.sizes, pretrain=settings, fc=fc
            )
            heard = {mark for each in splits.training for mark in each.marks(each.entry.file_hash)}
            EncoderCheckpoint(header, network, heard).save(job.folder / workspace.MODEL)
