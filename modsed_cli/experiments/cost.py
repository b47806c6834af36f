"""Estimates how long a training will take on this machine, by timing a few real steps. Nothing is kept."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from modsed_cli.audio.sound import Sound
from modsed_cli.config.project import Project
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.logs import if_slow
from modsed_cli.data.corpus import Corpus
from modsed_cli.data.splits import StoredRecording
from modsed_cli.data.store import Extractor, FeatureStore
from modsed_cli.experiments.plan import Training
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.storage import checkpoints, workspace
from modsed_cli.storage.identity import Identity
from modsed_cli.training import finetune, pretrain, run_plan
from modsed_cli.training.embeddings import open_embedding
from modsed_cli.training.job import Job, JobOptions, status_of
from modsed_cli.training.task import Task
from modsed_cli.training.train_step import EAGER_STEPS, TrainStep

MOST_STEPS, TIMED_SECONDS = 30, 2  # a training is timed until it reaches either
GRID_SECONDS = 30  # after so long, a grid's further trainings are not timed


class Preview(NamedTuple):
    """What a command would train."""

    folder: Path
    text: str  # what is trained, from which weights, on which audio
    steps: int  # those that are left, over all folds; 0 if it is finished
    seconds: float  # without validation
    embedding_seconds: float = 0  # for the embeddings that are not cached yet


def seconds_per_step(task: Task, job: Job, steps: int, enough_seconds: float = np.inf) -> float:
    """Returns the mean time of a step, after the warm-up steps that compile and capture the CUDA graph.

    The steps are from the middle of the training, where unlabelled audio has joined.
    """
    train_step = TrainStep(task, job.options.runtime, job.options.distributed)
    began = time.perf_counter()
    for step in range(EAGER_STEPS + 1):
        train_step(task.batch(task.steps // 2 + step, []))
        if not train_step.graphed and time.perf_counter() - began > enough_seconds:
            break
    float(train_step.outputs["loss"])  # waits for the device
    began, taken = time.perf_counter(), 0
    while not taken or (taken < steps and time.perf_counter() - began < enough_seconds):
        train_step(task.batch(task.steps // 2 + taken, []))
        taken += 1
    float(train_step.outputs["loss"])
    return (time.perf_counter() - began) / taken


def untrained_task(corpus: Corpus, stage: str, job: Job) -> Task:
    """Returns the first fold's task for timing, with random encoders."""
    splits = corpus.divide(corpus.project.folds[0])
    if stage == "pretrain":
        return pretrain.build_task(corpus, splits, corpus.project.settings.pretrain.fc[0], job)
    embedding, _ = open_embedding(corpus, splits.training, job.options.runtime)
    architecture = run_plan.architecture_for(corpus, splits, embedding)
    return finetune.build_task(corpus, run_plan.FoldTraining(None, splits, []), architecture, job)


@contextmanager
def _dry_job(title: str, options: JobOptions) -> Iterator[Job]:
    with TemporaryDirectory() as scratch, if_slow(f"{title}: timing a few steps."):
        yield Job(Path(scratch), title, Identity("", ""), 0, replace(options, dry=True))


def _is_kept(folder: Path, wanted: run_plan.ByFold, options: JobOptions) -> bool:
    found = status_of(folder, wanted)
    if found.state == "stale" and not options.force:
        raise ModsedError(f"{folder} holds a training with {found.difference}. {option('force', True)} replaces it.")
    return found.state == "there" and not options.force


def _steps_left(task: Task, folder: Path, project: Project, options: JobOptions) -> int:
    """Returns the steps of all folds, without those that an interrupted training has saved."""
    left = 0
    for place in (workspace.in_fold(folder, fold) for fold in project.folds):
        if options.force or not (place / workspace.MODEL).exists():
            saved = {} if options.force else checkpoints.header_of(place / workspace.STATE)
            left += max(task.steps - saved.get("record", {}).get("step", 0), 1)
    return left


def preview_run(project: Project, options: JobOptions, name: str | None) -> Preview:
    folds = run_plan.fold_trainings(corpus := Corpus.open(project))
    embedding, embedder = open_embedding(corpus, recordings := run_plan.recordings_of(folds), options.runtime)
    named = workspace.run_folder(project, name) if name else None
    plan = run_plan.plan_run(corpus, folds, embedding, named, options.force)
    folder, jobs = plan.folder, {fold.fold: plan.job(fold, options) for fold in folds}
    stored = {fold: job.stored_as() for fold, job in jobs.items()}
    if _is_kept(folder, stored, options):
        return Preview(folder, "", 0, 0)
    with _dry_job(folder.name, options) as job:
        job.identity, job.superseded = stored[folds[0].fold], jobs[folds[0].fold].superseded
        fold, architecture = plan.as_begun(folds[0], job)
        task, architecture = finetune.prepared(corpus, fold, architecture, job)
        text = finetune.announcement(task, architecture, fold.splits)
        steps = _steps_left(task, folder, project, options)
        seconds = steps * seconds_per_step(task, job, MOST_STEPS, TIMED_SECONDS)
        return Preview(
            folder, text, steps, seconds, _embedding_seconds(corpus, embedder, recordings) if embedder else 0
        )


def _embedding_seconds(corpus: Corpus, embedder: Extractor, recordings: Sequence[StoredRecording]) -> float:
    store = FeatureStore(corpus.store.folder, embedder.identity)
    if not (lacking := {each.path: each.entry.seconds for each in recordings if not store.find(each.path)}):
        return 0
    length, rate = min(fmean(lacking.values()), 20), corpus.project.settings.features.sample_rate
    for _ in range(2):  # the first pass loads the model
        began = time.perf_counter()
        list(embedder.rows(Sound(np.random.default_rng(0).normal(0, 0.1, round(length * rate)), rate)))
    return (time.perf_counter() - began) * sum(lacking.values()) / length


def preview_encoders(project: Project, options: JobOptions) -> list[Preview]:
    settings, corpus, timed, previews = project.settings.pretrain, Corpus.open(project), None, []
    if settings.prior == "modulation":
        pretrain.require_under_nyquist(settings.fc, project.grid)
    by_fold = {fold: corpus.divide(fold) for fold in project.folds}
    splits = by_fold[project.folds[0]]
    for fc in settings.fc:
        folder = workspace.encoder_folder(project, workspace.ENCODER_KINDS[settings.prior], fc)
        if _is_kept(folder, {fold: pretrain.identity_of(project, each, fc) for fold, each in by_fold.items()}, options):
            previews.append(Preview(folder, "", 0, 0))
            continue
        if not timed:  # the cutoff does not change the cost
            with _dry_job(folder.name, options) as job:
                task = pretrain.build_task(corpus, splits, fc, job)
                timed = seconds_per_step(task, job, MOST_STEPS, TIMED_SECONDS)
        steps = _steps_left(task, folder, project, options)
        previews.append(Preview(folder, pretrain.announcement(task, splits, fc), steps, steps * timed))
    return previews


class Cost(NamedTuple):
    steps: int  # over all folds
    seconds: float
    is_timed: bool  # or else its steps are taken to be like those of the trainings before it


class GridCosts:
    """Times a grid's trainings for half a minute in all, and each stage at least once."""

    def __init__(self, corpus: Corpus, runtime: Runtime) -> None:
        self.corpus, self.runtime, self.until = corpus, runtime, time.monotonic() + GRID_SECONDS
        self._timed: dict[str, list[float]] = defaultdict(list)

    def of(self, training: Training) -> Cost:
        timed = self._timed[training.stage]
        with _dry_job(training.folder.name, JobOptions(self.runtime)) as job:
            task = untrained_task(self.corpus.under(training.project), training.stage, job)
            # Encoders differ only in their filters.
            if is_timed := not timed or (training.stage == "finetune" and time.monotonic() < self.until):
                timed.append(seconds_per_step(task, job, MOST_STEPS, TIMED_SECONDS / 4))
        steps = task.steps * len(training.project.folds)
        return Cost(steps, steps * (timed[-1] if is_timed else fmean(timed)), is_timed or training.stage == "pretrain")
