"""Self-training: an average of the network labels unlabelled crops, and the network learns those as they are varied."""

import copy
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from modsed_cli.config.settings import Finetune
from modsed_cli.data.clips import Batch
from modsed_cli.data.corpus import Splits
from modsed_cli.data.splits import StoredRecording
from modsed_cli.models.detector import Detector
from modsed_cli.models.heads import Prediction
from modsed_cli.training.crop_task import CropTask
from modsed_cli.training.crops import Crop, CropSampler
from modsed_cli.training.job import Job
from modsed_cli.training.validation import Validator

START = 0.25  # the share of the run before which the network's labels are not worth learning
SURELY_OFF, SURELY_ON = 0.3, 0.5
EXAMPLES_PER_CLASS = 20


def is_worthwhile(training: Sequence[StoredRecording]) -> bool:
    """A little unlabelled audio does not repay a step that is twice as long.

    With few examples of each class, the network takes most of what it has not met for background, and would learn that.
    """
    unlabelled = sum(each.entry.seconds for each in training if each.role == "unlabeled")
    examples = Counter(label for each in training for label in each.annotation.examples())
    enough_audio = 2 * unlabelled >= sum(each.entry.seconds for each in training)
    return enough_audio and examples.total() >= EXAMPLES_PER_CLASS * len(examples)


def model_labels(outputs: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Targets, and the frames in which the network is sure enough of every class."""
    scores, others = outputs[..., :classes], outputs[..., classes:]
    on = scores > SURELY_ON
    sure = (scores.sum(-1) - (scores * on).sum(-1)) < SURELY_OFF
    return torch.cat([on.float(), others * on if others.shape[-1] else others], -1), sure


class SelfTrainingTask(CropTask):
    def __init__(self, student: Detector, settings: Finetune, validator: Validator, splits: Splits, job: Job) -> None:
        super().__init__(student, settings, validator, splits, job)
        self.unlabelled = CropSampler(self.reader, splits.of("unlabeled"), self.classes, settings.time_stretch)
        self.teacher = copy.deepcopy(student).requires_grad_(False)

    def draw(self, step: int, random: np.random.Generator) -> list[Crop]:
        count = -(-self.settings.batch_unlabeled // self.job.options.distributed.size) * (step >= START * self.steps)
        return super().draw(step, random) + [self.unlabelled.draw(random) for _ in range(count)]

    def labelled(self, batch: Batch) -> Batch:
        if len(batch["mels"]) == self.batch:
            return batch
        for own, followed in zip(self.teacher.buffers(), self.student.buffers(), strict=True):
            own.copy_(followed)
        rows = slice(self.batch, None)
        with torch.no_grad(), self.runtime.autocast():
            embeddings = batch["embeddings"][rows] if "embeddings" in batch else None
            targets, sure = model_labels(
                self.teacher.eval().outputs(batch["mels"][rows], embeddings), len(self.classes)
            )
        return batch | {
            "targets": torch.cat([batch["targets"][: self.batch], targets]),
            "valid": torch.cat([batch["valid"][: self.batch], batch["valid"][rows] * sure]),
        }

    def supervised_terms(self, output: Prediction, batch: Batch) -> dict[str, Tensor]:
        terms, rows = super().supervised_terms(output, batch), slice(self.batch, None)
        if len(batch["mels"]) > self.batch:
            loss = self.student.head.loss(output.of(rows), batch["targets"][rows], batch["valid"][rows], soft=False)
            terms["model_labels"] = self.settings.consistency * loss
        return terms

    def averaged(self) -> tuple[nn.Module, nn.Module]:
        return self.teacher, self.student
