"""Trains a run: one detector, or one for each fold."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from modsed_cli.annotations.events import Annotation
from modsed_cli.config.architecture import Architecture, Embedding
from modsed_cli.config.decoding import Decoding, untuned
from modsed_cli.config.project import LABELLED, Project
from modsed_cli.config.recipes import RECIPES, distinguishing, resolve
from modsed_cli.config.settings import Settings
from modsed_cli.core import files
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, UsageError, in_words, some
from modsed_cli.core.hashes import digest
from modsed_cli.core.logs import if_slow, log
from modsed_cli.data.class_bands import class_bands
from modsed_cli.data.clips import ClipReader
from modsed_cli.data.corpus import Corpus, Splits
from modsed_cli.data.reviewed import rejections_once
from modsed_cli.data.splits import hold_out
from modsed_cli.inference.novelty import familiar_sounds
from modsed_cli.models.checkpoints import DetectorCheckpoint, DetectorHeader, EncoderCheckpoint, build_within_limit
from modsed_cli.models.detector import Detector
from modsed_cli.postprocess import post_processor
from modsed_cli.storage import workspace
from modsed_cli.storage.checkpoints import Tensors
from modsed_cli.storage.identity import Identity
from modsed_cli.storage.migration import RELEASED_GROWTH, RELEASED_SIZES, released_settings
from modsed_cli.training.configuration import architecture_of, pretrain_command, with_commas
from modsed_cli.training.detector_task import DetectorTask
from modsed_cli.training.embeddings import prepare_embedding
from modsed_cli.training.fusion import fit_fusion
from modsed_cli.training.job import Job, JobOptions, Superseded
from modsed_cli.training.pretrain import ENCODER_SIZES
from modsed_cli.training.prevalence import find_common_classes
from modsed_cli.training.sanity_check import failure_of
from modsed_cli.training.schedules import GROWTH
from modsed_cli.training.trainer import Trainer
from modsed_cli.training.validation import Validator

FEW_EXAMPLES, MEMBERS = 300, 3
ByFold = Mapping[int | None, Identity]


@dataclass(frozen=True)
class FoldTraining:
    """The recordings and pretrained encoders of one fold. `fold` is None in a project without folds."""

    fold: int | None
    splits: Splits
    encoders: list[EncoderCheckpoint]

    @property
    def started_from(self) -> tuple[Identity, ...]:
        return tuple(Identity(each.header.job, each.header.data) for each in self.encoders)


def settings_digest(settings: Settings, architecture: Architecture, as_released: bool = False) -> str:
    """Returns the digest of everything that determines a training, except its data.

    `[pretrain]` is left out, since the encoders count as data. A plug-in counts by its code and settings.
    """
    if architecture.embedding and architecture.embedding.window:  # a model file counts by its digest, wherever it lies
        unplaced = architecture.embedding.model_copy(update={"source": ""})
        architecture = architecture.model_copy(update={"embedding": unplaced})
        settings = settings.model_copy(update={"finetune": settings.finetune.model_copy(update={"embeddings": None})})
    parts: list[object] = [
        distinguishing(released_settings(settings) if as_released else settings, exclude={"pretrain", "plugins"}),
        architecture.chosen(exclude={"members": True, "cleans_input": True, "plugins": {"__all__": {"plugin"}}}),
    ]
    if (revision := RECIPES[settings.finetune.recipe].revision) and not as_released:
        parts.append(revision)
    return digest(parts)


def data_digest(splits: Splits, encoders: Sequence[Identity]) -> str:
    return digest([splits.digest(labels=True), encoders])


def identities_of(settings: Settings, architecture: Architecture, folds: Sequence[FoldTraining]) -> ByFold:
    of_settings = settings_digest(settings, architecture)
    return {fold.fold: Identity(of_settings, data_digest(fold.splits, fold.started_from)) for fold in folds}


def default_folder(project: Project, architecture: Architecture, identities: ByFold) -> Path:
    """Names a run by its settings and data, so that the same command finds its run and any other gets a new one."""
    kind = project.settings.finetune.init if architecture.encoders else architecture.model
    content = [identities[project.folds[0]].settings, [each.data for each in identities.values()]]
    return workspace.run_folder(project, f"{kind}-{digest(content)[:6]}")


def _as_released(project: Project, architecture: Architecture) -> tuple[Settings, Architecture]:
    """Returns the settings and architecture with the sizes that modsed 0.2 took for the same command."""
    layers = {"model": RELEASED_SIZES}, project.file.overrides, *project.flags
    settings = resolve(project.file.preset, *layers, source=project.folder)
    return settings, architecture.model_copy(update={"sizes": settings.model})


def superseded(project: Project, architecture: Architecture, fold: FoldTraining) -> Superseded | None:
    """Returns the identities that modsed 0.2 may have given this training, if its recipe has changed since."""
    if not project.recipe.revision:
        return None
    released = settings_digest(*_as_released(project, architecture), as_released=True)
    data = [data_digest(splits, fold.started_from) for splits in (fold.splits, fold.splits.without_unlabelled())]
    flaw = "did not train its encoders" if fold.encoders else "did not learn to reject other sounds"
    return Superseded([Identity(released, each) for each in data], flaw)


def train_run(
    project: Project, options: JobOptions, name: str | None = None, encoders: Mapping[float, Path] | None = None
) -> Path:
    """Trains the unfinished folds of a configured project's run, and returns the run's folder.

    `encoders` maps cutoffs to encoder folders, which are used in place of the project's own.
    """
    settings, is_main = project.settings, options.distributed.is_main
    folder = workspace.run_folder(project, name) if name else None
    corpus = Corpus.open(project)
    folds = fold_trainings(corpus, encoders)
    recordings = [each for fold in folds for each in fold.splits.training + fold.splits.validation]
    embedding = options.distributed.from_main(lambda: prepare_embedding(corpus, recordings, options.runtime))
    architecture = architecture_for(corpus, folds[0].splits, embedding)

    identities = identities_of(settings, architecture, folds)
    folder = folder or default_folder(project, architecture, identities)
    if (leftovers := workspace.other_folds(folder, project.folds)) and not options.force:
        raise ModsedError(
            f"{folder} holds a training with other folds than the project's ({some(each.name for each in leftovers)}). "
            f"Pass {option('force', True)} to train it anew, or choose another {option('name')}."
        )
    if is_main:  # with all its folds' folders there, a run cannot look finished after the first
        for fold in folds:
            workspace.in_fold(folder, fold.fold).mkdir(parents=True, exist_ok=True)

    for fold in folds:
        target = workspace.in_fold(folder, fold.fold)
        title = target.relative_to(folder.parent).as_posix()
        identity, earlier = identities[fold.fold], superseded(project, architecture, fold)
        job = Job(target, title, identity, settings.finetune.seed, options, earlier)
        with job.claimed("detector", settings) as needed:
            if needed:
                if job.identity.data != identity.data:  # an earlier release began it, and left the unlabelled audio out
                    fold = replace(fold, splits=fold.splits.without_unlabelled())
                as_begun = _as_released(project, architecture)[1] if job.begun_earlier else architecture
                job.run(partial(train_fold, corpus, fold, as_begun, job))
                if is_main:  # before the new model takes its place, so that a crash leaves nothing stale
                    workspace.remove_results(project, folder)
    if is_main:
        workspace.remove(leftovers)
    if failure := workspace.failure_of(folder):
        raise ModsedError(f"{folder.name} learned nothing, and does not become the default run. {failure}")
    if is_main:
        files.write(folder.parent / workspace.LATEST, folder.name)
    return folder


def fold_trainings(corpus: Corpus, encoders: Mapping[float, Path] | None = None) -> list[FoldTraining]:
    return [
        FoldTraining(fold, detector_splits(corpus, fold), _load_encoders(corpus.project, fold, encoders))
        for fold in corpus.project.folds
    ]


def detector_splits(corpus: Corpus, fold: int | None) -> Splits:
    """Returns the recordings that a detector trains and validates on, under the project's settings."""
    settings, splits = corpus.project.settings.finetune, corpus.with_verdicts().divide(fold)
    if not corpus.classes or not splits.of(*LABELLED):
        raise ModsedError("There are no labels to train on. Add a strong, soft or weak split to modsed.toml.")
    if settings.lags and not splits.of("strong", "soft"):
        raise UsageError(
            f"{option('lags')} needs labels with times, and this project has only weak ones. Leave it out."
        )
    training = splits.of(*LABELLED, "reviewed", "unlabeled")
    if settings.strong_share < 1:  # the other strong recordings stay, without their labels
        kept = hold_out({each.name: each.annotation.labels() for each in splits.of("strong")}, settings.strong_share)
        training = [
            replace(each, role="unlabeled", annotation=Annotation(each.name, "", timed=False))
            if each.role == "strong" and kept and each.name not in kept
            else each
            for each in training
        ]
    splits = Splits(training, splits.validation)
    return (
        Splits(rejections_once(training), splits.validation)
        if settings.batch_unlabeled
        else splits.without_unlabelled()
    )


def architecture_for(corpus: Corpus, splits: Splits, embedding: Embedding | None = None) -> Architecture:
    soft_only = not splits.of("strong", "weak", "reviewed", "unlabeled")
    return architecture_of(corpus.project.settings, corpus.classes, soft_only, embedding)


def _load_encoders(project: Project, fold: int | None, folders: Mapping[float, Path] | None) -> list[EncoderCheckpoint]:
    settings = project.settings.finetune
    if settings.init == "random" or not settings.fc:
        return []
    folders = folders or {fc: workspace.encoder_folder(project, settings.init, fc) for fc in settings.fc}
    paths = {fc: workspace.in_fold(folder, fold) / workspace.MODEL for fc, folder in folders.items()}
    if missing := [fc for fc, path in paths.items() if not path.exists()]:
        raise ModsedError(
            f"There is no pretrained {settings.init} encoder for fc {with_commas(missing)}. "
            f"Run {pretrain_command(settings.init, missing)}, or pass {option('init', 'random')}."
        )
    encoders = [EncoderCheckpoint.load(paths[fc]) for fc in settings.fc]
    wanted = project.settings.features.model_dump() | project.settings.model.model_dump(include=ENCODER_SIZES)
    for fc, encoder in zip(settings.fc, encoders, strict=True):
        made = encoder.header.features.model_dump() | encoder.header.sizes.model_dump()
        if changes := [f"{key} {made[key]}, now {value}" for key, value in wanted.items() if made[key] != value]:
            raise ModsedError(
                f"The encoder {settings.init}-{fc:g} was made with another front end or size ({'; '.join(changes)}). "
                f"Restore those settings, or run {pretrain_command(settings.init, settings.fc, force=True)}."
            )
    return encoders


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
