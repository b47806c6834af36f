"""Finds out which classes are common in the unlabelled audio, by a short positive-unlabelled training.

A probe network learns the labelled events against the unlabelled audio, as if that held none. Where it does hold many,
the probe cannot tell them from the labelled ones, and scores both alike. Their rate follows from the share of each that
passes a high threshold, as in Garg et al. (2021).
"""

import copy
import json
from dataclasses import replace

import numpy as np
import torch

from modsed_cli.config.architecture import Architecture
from modsed_cli.core import files
from modsed_cli.core.errors import some
from modsed_cli.core.logs import log, progress
from modsed_cli.data.corpus import Splits
from modsed_cli.runtime.distributed import Distributed
from modsed_cli.runtime.turns import turn
from modsed_cli.storage.workspace import COMMON_CLASSES
from modsed_cli.training.detector_task import DetectorTask
from modsed_cli.training.job import Job
from modsed_cli.training.train_step import TrainStep

PROBE_STEPS = 120  # enough to learn the classes roughly, and too few to learn their examples by heart
PROBE_BATCH = 8
COMMON = 0.2  # a class is common if unlabelled crops hold it at least this often, for each time in labelled ones


def relative_rate(labelled: np.ndarray, on: np.ndarray, unlabelled: np.ndarray) -> float:
    """Returns how often a sound is on in unlabelled frames, over how often it is `on` in labelled ones.

    Half of the sound's frames score above the median of its labelled ones, so twice that many unlabelled ones hold it.
    """
    return float(2 * np.mean(unlabelled >= np.median(labelled[on])) / on.mean())


def common_classes(labelled: np.ndarray, on: np.ndarray, unlabelled: np.ndarray) -> list[bool]:
    """Returns whether each class is common, from [frame, class] scores and from where the labels say `on`."""
    if not on.any():
        return [True] * on.shape[1]
    pooled = relative_rate(labelled.sum(1), on.max(1), unlabelled.sum(1))
    columns = zip(labelled.T, on.T, unlabelled.T, strict=True)
    rates = np.array([relative_rate(*column) if column[1].any() else pooled for column in columns])
    # One class has few examples to go by, so its rate is drawn towards that of all classes together.
    return (np.sqrt(rates * pooled) >= COMMON).tolist()


def _probe(task: DetectorTask, title: str) -> list[bool]:
    """Trains a task that takes its unlabelled audio as background, and returns whether each class is common there."""
    train_step, device, rows = TrainStep(task, task.runtime, Distributed()), task.runtime.device, task.sampler.rows
    measured, batches = [], -(-task.steps // 4)
    with progress(title, task.steps + batches) as advance, turn(device):
        for step in range(task.steps):
            with turn(device):
                train_step(task.batch(step, []))
            advance()
        for step in range(task.steps, task.steps + batches):
            batch = task.sampler.draw(step, unlabelled=True)
            batch = task.sampler.fill({name: value.to(device) for name, value in batch.items()})
            with torch.no_grad(), turn(device), task.runtime.autocast():
                scores = task.student.eval()(batch["mels"], batch.get("embeddings")).frames
            measured.append([scores.float(), batch["targets"][..., : scores.shape[-1]] > 0.5, batch["valid"] > 0])
            advance()
    all_scores, on, valid = (torch.stack(each).cpu().numpy() for each in zip(*measured, strict=True))
    place = np.arange(valid.shape[1])[:, None]
    timed = valid & (place < min(rows[role].start for role in ("weak", "unlabeled") if role in rows))
    return common_classes(all_scores[timed], on[timed], all_scores[valid & (place >= rows["unlabeled"].start)])


def find_common_classes(task: DetectorTask, architecture: Architecture, splits: Splits, job: Job) -> list[bool]:
    """Returns whether each class is common in the unlabelled audio, and says so. The task itself is not trained."""

    def probed() -> list[bool]:
        if job.resumes and (job.folder / COMMON_CLASSES).exists():  # another probe could decide otherwise
            return list(json.loads(files.read_text(job.folder / COMMON_CLASSES)))
        changes = dict.fromkeys(["batch_strong", "batch_soft", "batch_unlabeled"], PROBE_BATCH)
        settings = task.settings.model_copy(update=changes | {"steps": min(PROBE_STEPS, task.steps), "distractors": 0})
        alone = replace(job.options, distributed=Distributed())
        # Verdicts mark the sounds that are most like a class. Crops around them would make it seem common.
        unreviewed = replace(splits, training=[each for each in splits.training if each.role != "reviewed"])
        probe = DetectorTask(copy.deepcopy(task.student), architecture, settings, unreviewed, task.validator, alone)
        probe.sampler.ignore_rejections()
        probe.common = [False] * len(task.classes)
        torch.manual_seed(job.seed)
        found = _probe(probe, f"{job.title}: unlabelled audio")
        files.write(job.folder / COMMON_CLASSES, json.dumps(found))
        return found

    common = job.options.distributed.from_main(probed)
    if names := [label for label, is_common in zip(task.classes, common, strict=True) if is_common]:
        use = "but their examples are too few to label it, so only its pauses count" if task.few else "and teaches them"
        log.info(f"The unlabelled audio is full of {some(names, 10)}, {use}.")
    if names := [label for label, is_common in zip(task.classes, common, strict=True) if not is_common]:
        log.info(f"The unlabelled audio holds little of {some(names, 10)}, and is their background.")
    return common
