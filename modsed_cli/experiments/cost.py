"""Estimates how long a training will take on this machine, by timing a few real steps. Nothing is written."""

import time
from typing import NamedTuple

from modsed_cli.data.corpus import Corpus
from modsed_cli.experiments.plan import Training
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.storage.identity import Identity
from modsed_cli.training import finetune, pretrain
from modsed_cli.training.job import Job, JobOptions
from modsed_cli.training.task import Task
from modsed_cli.training.train_step import EAGER_STEPS, TrainStep


class Cost(NamedTuple):
    steps: int  # over all folds
    seconds: float


def seconds_per_step(task: Task, job: Job, steps: int) -> float:
    """Returns the mean time of a training step, after the warm-up steps that compile and capture the CUDA graph."""
    train_step = TrainStep(task, job.options.runtime, job.options.distributed)
    warm_up = EAGER_STEPS + 1 if train_step.graphed else 1
    for step in range(warm_up + steps):
        if step == warm_up:
            float(train_step.outputs["loss"])  # waits for the device
            began = time.perf_counter()
        train_step(task.batch(step, []))
    float(train_step.outputs["loss"])
    return (time.perf_counter() - began) / steps


def untrained_task(corpus: Corpus, stage: str, job: Job) -> Task:
    """Returns the first fold's task for timing, with random encoders and without embeddings."""
    splits = corpus.divide(corpus.project.folds[0])
    if stage == "pretrain":
        return pretrain.build_task(corpus, splits, corpus.project.settings.pretrain.fc[0], job)
    return finetune.build_task(
        corpus, finetune.FoldTraining(None, splits, []), finetune.architecture_for(corpus, splits), job
    )


def measure(corpus: Corpus, training: Training, runtime: Runtime) -> Cost:
    own = corpus.under(training.project)
    job = Job(training.folder, "", Identity("", ""), 0, JobOptions(runtime))
    task = untrained_task(own, training.stage, job)
    steps = task.steps * len(training.project.folds)
    return Cost(steps, steps * seconds_per_step(task, job, 20 if runtime.fast_gpu else 2))
