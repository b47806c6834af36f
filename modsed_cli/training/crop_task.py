"""The `auto` recipe's training: balanced crops, varied as other recordings would be, for as long as the data needs."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from modsed_cli.config.project import LABELLED
from modsed_cli.config.settings import Finetune
from modsed_cli.data.clips import Batch
from modsed_cli.data.corpus import Splits
from modsed_cli.models.detector import Detector
from modsed_cli.models.layers import ConvUnit
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.training import crops, schedules, variation
from modsed_cli.training.detector_task import DetectorTask
from modsed_cli.training.job import Job
from modsed_cli.training.muon import Muon
from modsed_cli.training.task import schedule
from modsed_cli.training.validation import Validator

MUON_RATE = 20 / 3  # as a multiple of the learning rate
WEIGHT_DECAY = 0.05
# In F1. While the rate is high, weights swing between classes, and a small validation set can flatter them.
LATENESS_BONUS = 0.15


class CropTask(DetectorTask):
    def __init__(self, student: Detector, settings: Finetune, validator: Validator, splits: Splits, job: Job) -> None:
        sizes = {"strong": settings.batch_strong, "soft": settings.batch_soft, "weak": settings.batch_weak}
        roles = [role for role in LABELLED if splits.of(role)]
        sizes["weak"] += settings.batch_strong * (roles == ["weak"])
        ranks = job.options.distributed.size
        super().__init__(student, settings, validator, job, {role: -(-sizes[role] // ranks) for role in roles})
        self.samplers = {
            role: crops.CropSampler(self.reader, splits.of(role), self.classes, settings.time_stretch) for role in roles
        }
        annotations = [each.annotation for each in splits.of(*roles)]
        pass_steps = -(-sum(len(each.tiles) for each in self.samplers.values()) // (self.batch * ranks))
        by_epochs = settings.epochs * pass_steps if "epochs" in settings.model_fields_set else None
        self.steps = settings.steps or by_epochs or schedules.steps_for(annotations, len(self.classes), pass_steps)
        self.validate_every = -(-self.steps // settings.validations)
        self.lateness_bonus = 0 if validator.timed and validator.soft else LATENESS_BONUS
        seconds = sum(len(each.tiles) for each in self.samplers.values()) * self.reader.grid.sizes.clip_seconds
        timed = {event.label for annotation in annotations for event in annotation.events}
        self.splices = any(tag not in timed for annotation in annotations for tag in annotation.tags or ())
        self.overlay = schedules.overlay_for(annotations, seconds) if settings.overlay is None else settings.overlay

    def draw(self, step: int, random: np.random.Generator) -> list[crops.Crop]:
        return [
            self.samplers[role].draw(random) for role, rows in self.rows.items() for _ in range(rows.start, rows.stop)
        ]

    def plan(self, step: int, validation_scores: Sequence[float]) -> Batch:
        settings, grid, head = self.settings, self.reader.grid, self.student.head
        random = np.random.default_rng([self.job.seed, step, self.job.options.distributed.rank])
        drawn = self.draw(step, random)
        targets = np.zeros((len(drawn), grid.clip_frames, head.CHANNELS * len(self.classes)), np.float32)
        for row, crop in enumerate(drawn):
            if crop.segment.recording.annotation.timed:
                targets[row] = head.targets(grid, crop.events(self.reader, self.classes), 0, len(self.classes))
        partner = np.arange(len(drawn))
        for rows in (*self.rows.values(), slice(self.batch, len(drawn))):
            overlaid = random.random(rows.stop - rows.start) < self.overlay
            partner[rows] = np.where(overlaid, np.roll(partner[rows], 1), partner[rows])
        arrays = {"targets": targets, "tags": self.tags([crop.segment.recording for crop in drawn]), "partner": partner}
        if self.splices:
            arrays |= crops.draw_splices(random, len(drawn), self.rows["weak"], grid.clip_frames)
        rising = (step + 1) / max(settings.warmup * self.steps, 1)
        falling = (self.steps - step) / max(settings.decay * self.steps, 1)
        return (
            crops.request(self.reader, drawn, settings.time_stretch)
            | {name: torch.from_numpy(each) for name, each in arrays.items()}
            | schedule(step, settings.learning_rate * min(rising, 1, falling), settings.ema)
        )

    def labelled(self, batch: Batch) -> Batch:
        """Where crops without labels get theirs, before they are varied."""
        return batch

    def forward(self, plan: Batch) -> dict[str, Tensor]:
        batch = self.reader.fill(plan)
        batch = self.labelled(batch | {"mels": crops.stretched(batch["mels"], batch["places"])})
        batch = variation.varied(batch, self.settings)
        with self.runtime.autocast():
            output = self.student(batch["mels"], batch.get("embeddings"))
        return self.total(self.supervised_terms(output, batch), output)

    def optimizers(self, runtime: Runtime, capturable: bool) -> list[torch.optim.Optimizer]:
        units = [module.conv for module in self.student.modules() if isinstance(module, ConvUnit)]
        hidden = {conv.weight: None for conv in units if conv.in_channels > 8}  # not the layer that reads the mels
        adam = torch.optim.AdamW(
            self.parameter_groups(leave_out=hidden), weight_decay=WEIGHT_DECAY, fused=runtime.fuses
        )
        dtype = torch.bfloat16 if runtime.bf16 != "off" else torch.float32
        return [adam, *([Muon([{"params": list(hidden), "scale": MUON_RATE}], WEIGHT_DECAY, dtype)] if hidden else [])]
