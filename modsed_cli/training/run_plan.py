"""Plans a run: each fold's recordings and encoders, the network, and the digests that name it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from modsed_cli.annotations.events import Annotation
from modsed_cli.config.architecture import Architecture, Embedding
from modsed_cli.config.project import LABELLED, Project
from modsed_cli.config.recipes import RECIPES, distinguishing, resolve
from modsed_cli.config.settings import Settings
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, UsageError, some
from modsed_cli.core.hashes import digest
from modsed_cli.data.corpus import Corpus, Splits
from modsed_cli.data.reviewed import rejections_once
from modsed_cli.data.splits import StoredRecording, hold_out
from modsed_cli.models.checkpoints import EncoderCheckpoint
from modsed_cli.storage import workspace
from modsed_cli.storage.identity import Identity
from modsed_cli.storage.migration import RELEASED_SIZES, released_settings
from modsed_cli.training.configuration import architecture_of, pretrain_command, with_commas
from modsed_cli.training.job import Job, JobOptions, Superseded
from modsed_cli.training.pretrain import ENCODER_SIZES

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


def _identities_of(settings: Settings, architecture: Architecture, folds: Sequence[FoldTraining]) -> ByFold:
    of_settings = settings_digest(settings, architecture)
    return {fold.fold: Identity(of_settings, data_digest(fold.splits, fold.started_from)) for fold in folds}


def _default_folder(project: Project, architecture: Architecture, identities: ByFold) -> Path:
    """Names a run by its settings and data, so that the same command finds its run and any other gets a new one."""
    kind = project.settings.finetune.init if architecture.encoders else architecture.model
    content = [identities[project.folds[0]].settings, [each.data for each in identities.values()]]
    return workspace.run_folder(project, f"{kind}-{digest(content)[:6]}")


def _as_released(project: Project, architecture: Architecture) -> tuple[Settings, Architecture]:
    """Returns the settings and architecture with the sizes that modsed 0.2 took for the same command."""
    layers = {"model": RELEASED_SIZES}, project.file.overrides, *project.flags
    settings = resolve(project.file.preset, *layers, source=project.folder)
    return settings, architecture.model_copy(update={"sizes": settings.model})


def _superseded(project: Project, architecture: Architecture, fold: FoldTraining) -> Superseded | None:
    """Returns the identities that modsed 0.2 may have given this training, if its recipe has changed since."""
    if not project.recipe.revision:
        return None
    released = settings_digest(*_as_released(project, architecture), as_released=True)
    data = [data_digest(splits, fold.started_from) for splits in (fold.splits, fold.splits.without_unlabelled())]
    flaw = "did not train its encoders" if fold.encoders else "did not learn to reject other sounds"
    return Superseded([Identity(released, each) for each in data], flaw)


@dataclass(frozen=True)
class RunPlan:
    """What a `finetune` trains, and where."""

    corpus: Corpus
    architecture: Architecture
    identities: ByFold
    folder: Path
    leftovers: Sequence[Path]  # what the folder holds of a training with other folds

    def job(self, fold: FoldTraining, options: JobOptions) -> Job:
        project, target = self.corpus.project, workspace.in_fold(self.folder, fold.fold)
        title = target.relative_to(self.folder.parent).as_posix()
        earlier = _superseded(project, self.architecture, fold)
        return Job(target, title, self.identities[fold.fold], project.settings.finetune.seed, options, earlier)

    def as_begun(self, fold: FoldTraining, job: Job) -> tuple[FoldTraining, Architecture]:
        """Returns the fold and architecture to train. They are modsed 0.2's if that release began the job."""
        if not job.begun_earlier:
            return fold, self.architecture
        if job.identity.data != self.identities[fold.fold].data:
            fold = replace(fold, splits=fold.splits.without_unlabelled())
        return fold, _as_released(self.corpus.project, self.architecture)[1]


def plan_run(
    corpus: Corpus, folds: list[FoldTraining], embedding: Embedding | None, folder: Path | None, force: bool
) -> RunPlan:
    project, architecture = corpus.project, architecture_for(corpus, folds[0].splits, embedding)
    identities = _identities_of(project.settings, architecture, folds)
    folder = folder or _default_folder(project, architecture, identities)
    if (leftovers := workspace.other_folds(folder, project.folds)) and not force:
        raise ModsedError(
            f"{folder} holds a training with other folds than the project's ({some(each.name for each in leftovers)}). "
            f"Pass {option('force', True)} to train it anew, or choose another {option('name')}."
        )
    return RunPlan(corpus, architecture, identities, folder, leftovers)


def recordings_of(folds: Sequence[FoldTraining]) -> list[StoredRecording]:
    return [each for fold in folds for each in fold.splits.training + fold.splits.validation]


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
