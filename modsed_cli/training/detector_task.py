"""What every way of training a detector shares: the losses on its labels, and its validation."""

from collections.abc import Container, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from modsed_cli.config.project import Role
from modsed_cli.config.settings import Finetune
from modsed_cli.data.clips import Batch
from modsed_cli.data.splits import StoredRecording
from modsed_cli.models.detector import Detector
from modsed_cli.models.heads import Prediction
from modsed_cli.models.losses import cross_entropy, localised_tag_loss, temporal_contrastive
from modsed_cli.training.job import Job
from modsed_cli.training.task import Task, Validation
from modsed_cli.training.validation import Validator


class DetectorTask(Task):
    """A batch holds the clips of each role in turn. Every term of the loss is there only if its role is."""

    def __init__(
        self, student: Detector, settings: Finetune, validator: Validator, job: Job, sizes: Mapping[Role, int]
    ) -> None:
        super().__init__()
        self.student, self.settings, self.validator, self.job = student, settings, validator, job
        self.classes, self.reader, self.runtime = validator.classes, validator.reader, job.options.runtime
        stops = accumulate(sizes.values())
        self.rows = {role: slice(stop - sizes[role], stop) for role, stop in zip(sizes, stops, strict=True)}
        self.batch = sum(sizes.values())
        self.weak_weight = settings.weak_weight if {"strong", "soft"} & sizes.keys() else 1

    def tags(self, recordings: Sequence[StoredRecording]) -> np.ndarray:
        tags = np.zeros((len(recordings), len(self.classes)), np.float32)
        for row, recording in enumerate(recordings):
            tags[row, [self.classes.index(tag) for tag in recording.annotation.tags or ()]] = 1
        return tags

    def supervised_terms(self, output: Prediction, batch: Batch) -> dict[str, Tensor]:
        settings, targets, valid = self.settings, batch["targets"], batch["valid"]
        terms: dict[str, Tensor] = {}
        for role, rows in self.rows.items():
            if role in ("strong", "soft"):
                terms[role] = self.student.head.loss(output.of(rows), targets[rows], valid[rows], soft=role == "soft")
            elif role == "weak" and "absent" in batch:
                loss = localised_tag_loss(output.frames[rows], batch["tags"][rows], valid[rows], batch["absent"][rows])
                terms[role] = self.weak_weight * loss
            elif role == "weak":
                clips = output.of(rows).clips(valid[rows])
                terms[role] = self.weak_weight * cross_entropy(clips, batch["tags"][rows]).mean()
        if settings.lags:
            timed = slice(self.rows.get("soft", self.rows.get("strong", slice(0))).stop)
            labels = targets[timed, :, : len(self.classes)]
            terms["tcl"] = torch.stack(
                [
                    temporal_contrastive(states[timed], labels, valid[timed], lag, settings.tcl_alphas)
                    for states, lag in zip(output.states, settings.lags, strict=False)  # an STRF encoder has no lag
                ]
            ).sum()
        return terms

    @staticmethod
    def total(terms: dict[str, Tensor], output: Prediction) -> dict[str, Tensor]:
        """Every parameter needs a gradient, even one of an output that no term uses."""
        unused = torch.stack([each[0, 0, 0] for each in (output.attention, *output.logits)]).sum()
        return {"loss": torch.stack(list(terms.values())).sum() + 0 * unused, **terms}

    def parameter_groups(self, leave_out: Container[Tensor] = frozenset()) -> list[dict[str, Any]]:
        learning = [each for each in self.student.parameters() if each.requires_grad and each not in leave_out]
        pretrained = {each for branch in self.student.each_branch() for each in branch.pretrained_parameters()}
        new, tuned = ([each for each in learning if (each in pretrained) == wanted] for wanted in (False, True))
        return [{"params": new}, *([{"params": tuned, "scale": self.settings.tune_rate}] if tuned else [])]

    def networks(self) -> dict[str, Detector]:
        return {"student": self.student}

    def validate(self, step: int) -> Validation:
        """The best of the networks. With nothing to validate on, the last student wins."""
        networks = self.networks()
        results = {name: self.validator.figures(network) for name, network in networks.items()}
        winner = max(results, key=lambda name: sum(results[name].values()))
        figures = {f"{name}_{figure}": value for name in results for figure, value in results[name].items()}
        return Validation(sum(results[winner].values()), figures, networks[winner])
