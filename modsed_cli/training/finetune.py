"""The `finetune` stage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from modsed_cli.annotations.events import Annotation
from modsed_cli.config.architecture import Architecture, Embedding
from modsed_cli.config.decoding import Decoding, untuned
from modsed_cli.config.project import LABELLED, Project, ProjectLike
from modsed_cli.config.schema import Tables
from modsed_cli.config.settings import Settings
from modsed_cli.core import files
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, UsageError
from modsed_cli.core.hashes import digest
from modsed_cli.core.logs import Hook, if_slow, log, reports_progress
from modsed_cli.data.class_bands import class_bands
from modsed_cli.data.clips import ClipReader
from modsed_cli.data.corpus import Corpus, Splits
from modsed_cli.data.splits import hold_out
from modsed_cli.data.store import FeatureStore
from modsed_cli.models.checkpoints import DetectorCheckpoint, DetectorHeader, EncoderCheckpoint, build_within_limit
from modsed_cli.models.detector import Detector
from modsed_cli.storage import workspace
from modsed_cli.storage.checkpoints import Tensors
from modsed_cli.storage.identity import Identity
from modsed_cli.training import embedding, initialisation, verdict
from modsed_cli.training.crop_task import CropTask
from modsed_cli.training.detector_task import DetectorTask
from modsed_cli.training.job import Job, Options, restoring_globals
from modsed_cli.training.loop import Loop
from modsed_cli.training.mean_teacher import MeanTeacherTask
from modsed_cli.training.self_training import SelfTrainingTask, is_worthwhile
from modsed_cli.training.validation import Validator


@dataclass(frozen=True)
class FoldTraining:
    """One fold's training, or a run's only one."""

    fold: int | None
    splits: Splits
    encoders: list[EncoderCheckpoint]

    @property
    def started_from(self) -> tuple[Identity, ...]:
        return tuple(Identity(each.header.job, each.header.data) for each in self.encoders)


def settings_digest(settings: Settings, architecture: Architecture) -> str:
    """`[pretrain]` counts through the encoders, which are part of a run's data."""
    return digest([settings.chosen(exclude={"pretrain"}), architecture.chosen()])


def data_digest(splits: Splits, encoders: Sequence[Identity]) -> str:
    return digest([splits.digest(labels=True), encoders])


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
    options = Options.here(plain, force, memory, device)
    project = initialisation.with_cutoffs(project)
    chosen, named = project.settings, name and workspace.run_folder(project, name)
    corpus = Corpus.open(project)
    parts = [
        FoldTraining(fold, _splits(corpus, fold), initialisation.load_encoders(project, fold, encoders))
        for fold in project.folds
    ]
    heard = [each for part in parts for each in part.splits.training + part.splits.validation]
    pretrained = options.distributed.from_main(lambda: embedding.prepare(corpus, heard, options.runtime))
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


def _splits(corpus: Corpus, fold: int | None) -> Splits:
    settings, splits = corpus.project.settings.finetune, corpus.divide(fold)
    if not corpus.classes or not splits.of(*LABELLED):
        raise ModsedError("There are no labels to train on. Add a strong, soft or weak split to modsed.toml.")
    if settings.lags and not splits.of("strong", "soft"):
        raise UsageError(
            f"{option('lags')} needs labels with times, and this project has only weak ones. Leave it out."
        )
    training = splits.of(*LABELLED, "unlabeled")
    if settings.strong_share < 1:  # the other strong recordings stay, without their labels
        kept = hold_out({each.name: each.annotation.labels() for each in splits.of("strong")}, settings.strong_share)
        training = [
            replace(each, role="unlabeled", annotation=Annotation(each.name, "", timed=False))
            if each.role == "strong" and kept and each.name not in kept
            else each
            for each in training
        ]
    if not settings.batch_unlabeled or (settings.recipe == "auto" and not is_worthwhile(training)):
        training = [each for each in training if each.role != "unlabeled"]
    if not splits.validation:
        log.warning("Nothing is held out for validation, so the last weights are kept, with default thresholds.")
    return Splits(training, splits.validation)


def architecture_for(corpus: Corpus, splits: Splits, pretrained: Embedding | None = None) -> Architecture:
    settings = corpus.project.settings
    chosen = settings.finetune.model_dump(include={"model", "head", "band", "strf", "dynamic_conv", "pcen", "dropout"})
    return Architecture(
        features=settings.features,
        sizes=settings.model,
        classes=corpus.classes,
        encoders=len(settings.finetune.fc or ()),
        embedding=pretrained,
        embeddings_only=settings.finetune.embeddings_only,
        linear_output=settings.finetune.model == "task4b-baseline" and not splits.of("strong", "weak", "unlabeled"),
        **chosen,
    )


@if_slow("Preparing the clips and the network.")
def build_task(corpus: Corpus, part: FoldTraining, architecture: Architecture, job: Job) -> DetectorTask:
    splits, settings, runtime = part.splits, corpus.project.settings, job.options.runtime
    training = splits.training
    reader = ClipReader(architecture.grid, corpus.store, training + splits.validation)
    if cached := architecture.cached_embedding:
        store = FeatureStore(corpus.store.folder, cached.identity)
        entries = {each: entry for each in training + splits.validation if (entry := store.find(each.path))}
        reader.add_embeddings(cached, store, entries)
    job.options.place(reader)
    torch.manual_seed(job.seed)
    student = build_within_limit(lambda: Detector(architecture), "[model]").to(runtime.device)
    student.front.fit(reader.sample_mels(training, runtime.device))
    initialisation.adopt(student, part.encoders)
    for encoder in student.encoders[: len(part.encoders)]:
        encoder.requires_grad_(settings.finetune.recipe != "auto")  # there, finetuning them only costs time
    lengths: dict[str, list[float]] = {label: [] for label in architecture.classes}
    for annotation in (each.annotation for each in training):
        for event in annotation.counted_events():
            lengths[event.label].append((event.offset - event.onset) * architecture.grid.rate)
    defaults = untuned(list(lengths.values()), settings.postprocess)
    job.options = job.options.proven_for(student, cpu_bf16=settings.finetune.recipe == "auto")
    validator = Validator(reader, splits.validation, architecture.classes, defaults, job.options.runtime)
    auto = SelfTrainingTask if splits.of("unlabeled") else CropTask
    task = auto if settings.finetune.recipe == "auto" else MeanTeacherTask
    return task(student, settings.finetune, validator, splits, job)


def _train(corpus: Corpus, part: FoldTraining, architecture: Architecture, job: Job) -> None:
    task, training = build_task(corpus, part, architecture, job), part.splits.training
    trained_on = {mark for each in training for mark in each.marks(each.entry.file_hash)}
    trained_on = trained_on.union(*(encoder.trained_on for encoder in part.encoders))
    kept, bands = Detector(architecture), class_bands(corpus.store, architecture.features, training)

    def save(name: str, weights: Tensors, decoding: Decoding) -> None:
        kept.load_state_dict(weights)
        header = DetectorHeader(
            **job.identity.as_header(),
            architecture=architecture,
            decoding=decoding,
            fold=part.fold,
            started_from=part.started_from,
            bands=bands,
            trained_in_bf16=task.runtime.bf16 or task.runtime.cpu_bf16,
        )
        DetectorCheckpoint(header, kept, trained_on).save(job.folder / name)

    defaults = task.validator.untuned
    best = Loop(task, job, on_best=lambda weights: save(workspace.BEST_SO_FAR, weights, defaults)).run()
    if job.options.distributed.is_main:
        task.student.load_state_dict(best)
        with if_slow(f"{job.title}: tuning the thresholds."):
            scored = task.validator.scored(task.student.eval())
            decoding = kept.head.tune(scored, architecture.classes, defaults)
            failure = verdict.judge(task, part.splits, scored, decoding, stands_out=bool(bands))
        if failure:
            files.write(job.folder / workspace.LEARNED_NOTHING, failure + "\n")
        else:
            (job.folder / workspace.LEARNED_NOTHING).unlink(missing_ok=True)
        save(workspace.MODEL, best, decoding)
