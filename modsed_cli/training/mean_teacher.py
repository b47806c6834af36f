"""The papers' trainings: a mean teacher on hard labels, or a student alone on soft ones."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from modsed_cli.config.project import Role
from modsed_cli.config.settings import Finetune
from modsed_cli.data.clips import Batch
from modsed_cli.data.corpus import Splits
from modsed_cli.models.detector import Detector
from modsed_cli.models.heads import Prediction
from modsed_cli.models.losses import masked_mean
from modsed_cli.training import augment
from modsed_cli.training.detector_task import DetectorTask
from modsed_cli.training.job import Job
from modsed_cli.training.task import schedule
from modsed_cli.training.tiles import TileSampler
from modsed_cli.training.validation import Validator

MIXUP_BETA = 0.2


def _batch_sizes(settings: Finetune, splits: Splits) -> dict[Role, int]:
    sizes: dict[Role, int] = {
        "strong": settings.batch_strong,
        "soft": settings.batch_soft,
        "weak": settings.batch_weak,
        "unlabeled": settings.batch_unlabeled,
    }
    sizes = {role: size for role, size in sizes.items() if size and splits.of(role)}
    labelled = [role for role in sizes if role != "unlabeled"]
    if labelled in (["strong"], ["weak"]):  # alone, either takes the other's share too
        sizes[labelled[0]] = settings.batch_strong + settings.batch_weak
    return sizes


class MeanTeacherTask(DetectorTask):
    capturable = True

    def __init__(self, student: Detector, settings: Finetune, validator: Validator, splits: Splits, job: Job) -> None:
        distributed = job.options.distributed
        self.samplers = {
            role: TileSampler(
                validator.reader, splits.of(role), size, [job.seed, number], distributed.rank, distributed.size
            )
            for number, (role, size) in enumerate(_batch_sizes(settings, splits).items())
        }
        super().__init__(student, settings, validator, job, {role: each.size for role, each in self.samplers.items()})
        # Soft labels alone are Min, Nam and Park's recipe, which has no teacher, no warm-up and no mix-up.
        self.soft_only = not splits.of("strong", "weak", "unlabeled")
        self.teacher = None if self.soft_only else copy.deepcopy(student).requires_grad_(False)
        self.steps_per_epoch = min(sampler.steps_per_pass for sampler in self.samplers.values())
        self.steps = settings.steps or settings.epochs * self.steps_per_epoch
        self.validate_every = -(-self.steps // settings.validations)

    def plan(self, step: int, validation_scores: Sequence[float]) -> Batch:
        settings, classes, head, grid = self.settings, self.classes, self.student.head, self.reader.grid
        clips = [clip for sampler in self.samplers.values() for clip in sampler.clips(step, self.steps_per_epoch)]
        targets = np.zeros((len(clips), grid.clip_frames, head.CHANNELS * len(classes)), np.float32)
        for row, clip in enumerate(clips):
            if clip.recording.annotation.timed:
                events = self.reader.events(clip.recording, classes, clip.start, clip.start + grid.clip_frames)
                targets[row] = head.targets(grid, events, clip.start, len(classes))

        partner, share = np.arange(len(clips)), np.ones(len(clips), np.float32)
        random = np.random.default_rng([self.job.seed, step, self.job.options.distributed.rank, 2])
        if random.random() < settings.mixup:
            for rows in (self.rows[role] for role in ("strong", "weak") if role in self.rows):
                partner[rows], share[rows] = random.permutation(partner[rows]), random.beta(MIXUP_BETA, MIXUP_BETA)

        warmup = 0 if self.soft_only else settings.warmup * self.steps
        ramp = math.exp(-5 * (1 - step / warmup) ** 2) if step < warmup else 1
        left = (self.steps - step) / (settings.decay * self.steps) if settings.decay else 1
        rate = settings.learning_rate * ramp * math.sin(math.pi / 2 * min(left, 1)) ** 2
        tags = self.tags([clip.recording for clip in clips])
        arrays = {"targets": targets, "tags": tags, "partner": partner, "share": share}
        scalars = schedule(step, rate, settings.ema, consistency=settings.consistency * ramp)
        return self.reader.request(clips) | {name: torch.from_numpy(each) for name, each in arrays.items()} | scalars

    def _augmented_output(self, network: Detector, batch: Batch) -> Prediction:
        mels = augment.in_frequency(batch["mels"], self.settings)
        with self.runtime.autocast():
            return network(mels, batch.get("embeddings"))

    def forward(self, plan: Batch) -> dict[str, Tensor]:
        batch = augment.in_time(augment.mix_up(self.reader.fill(plan)), self.settings, self.reader.grid.pool)
        output, valid = self._augmented_output(self.student, batch), batch["valid"]
        terms = self.supervised_terms(output, batch)
        if self.teacher:
            with torch.no_grad():
                taught = self._augmented_output(self.teacher, batch)
            in_frames = masked_mean((output.frames - taught.frames).square().mean(-1), valid)
            in_clips = (output.clips(valid) - taught.clips(valid)).square().mean()
            terms["consistency"] = plan["consistency"] * (in_frames + in_clips)
        return self.total(terms, output)

    def averaged(self) -> tuple[nn.Module, nn.Module] | None:
        return (self.teacher, self.student) if self.teacher else None

    def networks(self) -> dict[str, Detector]:
        return {"student": self.student} | ({"teacher": self.teacher} if self.teacher else {})
