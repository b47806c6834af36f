"""The `finetune` stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from modsed_cli.annotations.events import Annotation
from modsed_cli.config.architecture import MODELS, Architecture, Embedding
from modsed_cli.config.decoding import Decoding, untuned
from modsed_cli.config.project import LABELLED
from modsed_cli.config.settings import Settings
from modsed_cli.core import files
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, UsageError
from modsed_cli.core.hashes import digest
from modsed_cli.core.logs import if_slow, log
from modsed_cli.data.class_bands import class_bands
from modsed_cli.data.clips import ClipReader
from modsed_cli.data.corpus import Corpus, Splits
from modsed_cli.data.splits import hold_out
from modsed_cli.data.store import FeatureStore
from modsed_cli.models.checkpoints import DetectorCheckpoint, DetectorHeader, EncoderCheckpoint, build_within_limit
from modsed_cli.models.detector import Detector
from modsed_cli.postprocess import post_processor
from modsed_cli.storage import workspace
from modsed_cli.storage.checkpoints import Tensors
from modsed_cli.storage.identity import Identity
from modsed_cli.training import initialisation
from modsed_cli.training.crop_task import CropTask
from modsed_cli.training.detector_task import DetectorTask
from modsed_cli.training.job import Job
from modsed_cli.training.mean_teacher import MeanTeacherTask
from modsed_cli.training.sanity_check import failure_of
from modsed_cli.training.self_training import SelfTrainingTask, is_worthwhile
from modsed_cli.training.trainer import Trainer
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
        linear_output=MODELS[settings.finetune.model].linear_on_soft_labels
        and not splits.of("strong", "weak", "unlabeled"),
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
    job.options = job.options.self_tested(student, settings.finetune.recipe == "auto")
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
            trained_in_bf16=task.runtime.bf16 != "off",
        )
        DetectorCheckpoint(header, kept, trained_on).save(job.folder / name)

    defaults = task.validator.untuned
    best = Trainer(task, job, on_best=lambda weights: save(workspace.BEST_SO_FAR, weights, defaults)).run()
    if job.options.distributed.is_main:
        task.student.load_state_dict(best)
        with if_slow(f"{job.title}: tuning the thresholds."):
            scored = task.validator.scored(task.student.eval())
            decoding = defaults
            for method in kept.head.METHODS:
                decoding = post_processor(method).tune(scored, decoding)
            failure = failure_of(task, part.splits, scored, decoding, stands_out=bool(bands))
        if failure:
            files.write(job.folder / workspace.LEARNED_NOTHING, failure + "\n")
        else:
            (job.folder / workspace.LEARNED_NOTHING).unlink(missing_ok=True)
        save(workspace.MODEL, best, decoding)
