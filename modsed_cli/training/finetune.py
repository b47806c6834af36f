"""Trains a run: one detector, or one for each fold."""

import copy
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import torch

from modsed_cli.config.architecture import Architecture
from modsed_cli.config.decoding import Decoding, untuned
from modsed_cli.config.project import Project
from modsed_cli.core import files
from modsed_cli.core.errors import ModsedError, in_words
from modsed_cli.core.logs import if_slow, log
from modsed_cli.data.class_bands import class_bands
from modsed_cli.data.clips import ClipReader
from modsed_cli.data.corpus import Corpus, Splits
from modsed_cli.inference.novelty import familiar_sounds
from modsed_cli.models.checkpoints import DetectorCheckpoint, DetectorHeader, EncoderCheckpoint, build_within_limit
from modsed_cli.models.detector import Detector
from modsed_cli.postprocess import post_processor
from modsed_cli.storage import workspace
from modsed_cli.storage.checkpoints import Tensors
from modsed_cli.storage.migration import RELEASED_GROWTH
from modsed_cli.training.configuration import with_commas
from modsed_cli.training.detector_task import DetectorTask
from modsed_cli.training.embeddings import prepare_embedding
from modsed_cli.training.fusion import fit_fusion
from modsed_cli.training.job import Job, JobOptions
from modsed_cli.training.prevalence import find_common_classes
from modsed_cli.training.run_plan import FoldTraining, fold_trainings, plan_run, recordings_of
from modsed_cli.training.sanity_check import failure_of
from modsed_cli.training.schedules import GROWTH
from modsed_cli.training.trainer import Trainer
from modsed_cli.training.validation import Validator

FEW_EXAMPLES, MEMBERS = 300, 3


def train_run(
    project: Project, options: JobOptions, name: str | None = None, encoders: Mapping[float, Path] | None = None
) -> Path:
    """Trains the unfinished folds of a configured project's run, and returns the run's folder.

    `encoders` maps cutoffs to encoder folders, which are used in place of the project's own.
    """
    folder = workspace.run_folder(project, name) if name else None
    folds, is_main = fold_trainings(corpus := Corpus.open(project), encoders), options.distributed.is_main
    embedding = options.distributed.from_main(lambda: prepare_embedding(corpus, recordings_of(folds), options.runtime))
    plan = plan_run(corpus, folds, embedding, folder, options.force)
    folder, jobs = plan.folder, [plan.job(fold, options) for fold in folds]
    if is_main:  # with all its folds' folders there, a run cannot look finished after the first
        for job in jobs:
            job.folder.mkdir(parents=True, exist_ok=True)

    for fold, job in zip(folds, jobs, strict=True):
        with job.claimed("detector", project.settings) as needed:
            if needed:
                job.run(partial(train_fold, corpus, *plan.as_begun(fold, job), job))
                if is_main:  # before the new model takes its place, so that a crash leaves nothing stale
                    workspace.remove_results(project, folder)
    if is_main:
        workspace.remove(plan.leftovers)
    if failure := workspace.failure_of(folder):
        raise ModsedError(f"{folder.name} learned nothing, and does not become the default run. {failure}")
    if is_main:
        files.write(folder.parent / workspace.LATEST, folder.name)
    return folder


def _take_pretrained_weights(detector: Detector, encoders: list[EncoderCheckpoint]) -> None:
    """Loads the pretrained parts. Encoders also bring the log-mel statistics that they were trained with."""
    for encoder, pretrained in zip(detector.encoders, encoders, strict=False):
        encoder.adopt(pretrained.network.encoder)
    for branch in detector.each_branch():
        branch.load_pretrained()
    if encoders:
        detector.front.mean[:1] = encoders[0].network.front.mean
        detector.front.deviation[:1] = encoders[0].network.front.deviation


@if_slow("Preparing the clips and the network.")
def build_task(corpus: Corpus, fold: FoldTraining, architecture: Architecture, job: Job) -> DetectorTask:
    splits, settings, device = fold.splits, corpus.project.settings, job.options.runtime.device
    recordings = splits.training + splits.validation
    reader = ClipReader(architecture.grid, corpus.store, recordings)
    if cached := architecture.cached_embedding:
        reader.add_embeddings(cached, blank=job.options.dry)
    job.options.place(reader)

    torch.manual_seed(job.seed)
    student = build_within_limit(lambda: Detector(architecture), "[model]").to(device)
    student.front.fit(reader.sample_mels(splits.training, device, job.options.clips_to_normalise))
    for member in student.members:
        member.front.load_state_dict(student.front.state_dict())
        _take_pretrained_weights(member, fold.encoders)
    job.options = job.options.self_tested(student, corpus.project.recipe.whole_in_bf16)

    lengths: dict[str, list[float]] = {label: [] for label in architecture.classes}
    for recording in splits.training:
        for event in recording.annotation.counted_events():
            lengths[event.label].append((event.offset - event.onset) * architecture.grid.rate)
    defaults = untuned(list(lengths.values()), settings.postprocess)
    validator = Validator(reader, splits.validation, architecture.classes, defaults, job.options.runtime)
    growth = RELEASED_GROWTH if job.begun_earlier else GROWTH
    return DetectorTask(student, architecture, settings.finetune, splits, validator, job.options, growth)


def announcement(task: DetectorTask, architecture: Architecture, splits: Splits) -> str:
    """Returns the line that says what is trained, from which weights, on which audio."""
    settings, extras, pretrained = task.settings, [], []
    if architecture.members > 1:
        extras.append(f"{architecture.members} members")
    if architecture.encoders:
        extras.append(f"{architecture.encoders} encoder(s)")
    if settings.lags:
        extras.append(f"TCL at lags {with_commas(settings.lags)}")
    extras += [f"the {part.kind} {part.name}" for part in architecture.plugins if part.kind != "model"]
    if settings.init != "random":
        pretrained += [f"{settings.init}-{fc:g}" for fc in settings.fc or ()]
    if architecture.embedding:
        embedding = architecture.embedding
        window = embedding.window
        pretrained.append(
            f"{embedding.network or embedding.source} at {window.rate} Hz" if window else embedding.source
        )
    network = f"{architecture.model} with {in_words(extras)}" if extras else architecture.model
    weights = f"the pretrained {in_words(pretrained)}" if pretrained else "random weights"
    audio = splits.describe_training()
    if splits.unlabelled_left_out:
        audio += "; the unlabelled audio is left out"
    return f"training {network} by the recipe {settings.recipe} for {task.steps} steps, from {weights}, on {audio}."


def prepared(
    corpus: Corpus, fold: FoldTraining, architecture: Architecture, job: Job
) -> tuple[DetectorTask, Architecture]:
    """Returns the task, once it is known what the unlabelled audio holds, and the architecture that follows."""
    splits, members = fold.splits, corpus.project.settings.finetune.members
    architecture = architecture.model_copy(update={"members": members or 1})
    task = build_task(corpus, fold, architecture, job)
    if not job.options.dry:
        log.info(f"{job.title}: {announcement(task, architecture, splits)}")
    if architecture.encoders and not fold.encoders and workspace.pretrained_cutoffs(corpus.project, "modvae"):
        log.info("The project's pretrained encoders are not used, since init is random, not modvae.")
    if job.begun_earlier or not (
        task.teaching.needs_prevalence and splits.of("unlabeled") and splits.of("strong", "soft")
    ):
        return task, architecture

    examples = sum(len(each.annotation.examples()) for each in splits.training)
    may_need_members = members is None and examples < FEW_EXAMPLES
    if job.options.dry and not may_need_members:
        return task, architecture
    common = find_common_classes(task, architecture, splits, job)
    if may_need_members and not any(common):
        log.info(f"One network would learn {examples} examples by heart, so {MEMBERS} are trained and averaged.")
        architecture = architecture.model_copy(update={"members": MEMBERS})
        del task  # frees its features
        task = build_task(corpus, fold, architecture, job)
    task.common = common
    return task, architecture


def train_fold(corpus: Corpus, fold: FoldTraining, architecture: Architecture, job: Job) -> None:
    (task, architecture), training = prepared(corpus, fold, architecture, job), fold.splits.training
    if fusion := task.student.fusion:
        fit_fusion(fusion, task.reader, training, architecture.classes, task.common)
        if task.teacher:
            task.teacher.fusion = copy.deepcopy(fusion)
    trained_on = {key for each in training for key in each.sound_hashes(each.entry.file_hash)}
    trained_on = trained_on.union(*(encoder.trained_on for encoder in fold.encoders))
    kept, bands = Detector(architecture), class_bands(corpus.store, architecture.features, training)
    familiar = familiar_sounds(task.reader, training, task.runtime.device)

    def save(name: str, weights: Tensors, decoding: Decoding) -> None:
        kept.load_state_dict(weights)
        header = DetectorHeader(
            **job.identity.as_header(),
            architecture=architecture,
            decoding=decoding,
            fold=fold.fold,
            started_from=fold.started_from,
            bands=bands,
            trained_in_bf16=task.runtime.bf16 != "off",
        )
        DetectorCheckpoint(header, kept, trained_on, familiar).save(job.folder / name)

    defaults = task.validator.untuned
    best = Trainer(task, job, on_best=lambda weights: save(workspace.BEST_SO_FAR, weights, defaults)).run()
    if not job.options.distributed.is_main:
        return
    task.student.load_state_dict(best)
    with if_slow(f"{job.title}: tuning the thresholds."):
        validation, decoding = task.validator.scored(task.student.eval()), defaults
        for method in kept.head.METHODS:
            decoding = post_processor(method).tune(validation, decoding)
        failure = failure_of(task, fold.splits, validation, decoding, stands_out=bool(bands))
    if failure:
        files.write(job.folder / workspace.LEARNED_NOTHING, failure + "\n")
    else:
        (job.folder / workspace.LEARNED_NOTHING).unlink(missing_ok=True)
    save(workspace.MODEL, best, decoding)
