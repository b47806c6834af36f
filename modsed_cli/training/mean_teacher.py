"""Finetuning a detector: as a mean teacher on hard labels, or by squared error on soft ones."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from modsed_cli.config.project import Role
from modsed_cli.config.settings import Finetune
from modsed_cli.data.clips import Batch, ClipReader
from modsed_cli.data.corpus import Division
from modsed_cli.models.detector import Detector
from modsed_cli.models.heads.base import Output
from modsed_cli.models.losses import cross_entropy, masked_mean, temporal_contrastive
from modsed_cli.training import augment
from modsed_cli.training.job import Job
from modsed_cli.training.task import Task, Validation, schedule
from modsed_cli.training.tiles import TileSampler
from modsed_cli.training.validation import Validator

MIXUP_BETA = 0.2


class MeanTeacherTask(Task):
    """A batch holds the clips of each role in turn. Every term of the loss is there only if its role is."""

    def __init__(
        self,
        student: Detector,
        tuning: Finetune,
        validator: Validator,
        division: Division,
        job: Job,
    ) -> None:
        super().__init__()
        self.settings, self.validator, reader = tuning, validator, validator.reader
        self.classes, self.reader, self.job, self.runtime = validator.classes, reader, job, job.options.runtime
        # Soft labels alone are Min, Nam and Park's recipe, which has no teacher, no warm-up and no mix-up.
        self.soft_only = not division.of("strong", "weak", "unlabeled")
        self.student = student
        self.teacher = None if self.soft_only else copy.deepcopy(student).requires_grad_(False)
        sizes: dict[Role, int] = {
            "strong": tuning.batch_strong,
            "soft": tuning.batch_soft,
            "weak": tuning.batch_weak,
            "unlabeled": tuning.batch_unlabeled,
        }
        sizes = {role: size for role, size in sizes.items() if size and division.of(role)}
        labelled = [role for role in sizes if role != "unlabeled"]
        if labelled in (["strong"], ["weak"]):  # alone, either takes the other's share too
            sizes[labelled[0]] = tuning.batch_strong + tuning.batch_weak
        self.weak_weight = 1 if labelled == ["weak"] else tuning.weak_weight
        team = job.options.team
        self.samplers = {
            role: TileSampler(reader, division.of(role), size, [job.seed, number], team.rank, team.size)
            for number, (role, size) in enumerate(sizes.items())
        }
        stops = np.cumsum([sampler.size for sampler in self.samplers.values()]).tolist()
        self.rows = {
            role: slice(stop - self.samplers[role].size, stop) for role, stop in zip(sizes, stops, strict=True)
        }
        self.steps_per_epoch = min(sampler.steps_per_pass for sampler in self.samplers.values())
        self.steps = tuning.steps or tuning.epochs * self.steps_per_epoch
        self.validate_every = -(-self.steps // tuning.validations)

    def plan(self, step: int, merits: Sequence[float]) -> Batch:
        settings, classes = self.settings, self.classes
        clips = [clip for sampler in self.samplers.values() for clip in sampler.clips(step, self.steps_per_epoch)]
        head, grid = self.student.head, self.reader.grid
        targets = np.zeros((len(clips), grid.clip_frames, head.PLANES * len(classes)), np.float32)
        tags = np.zeros((len(clips), len(classes)), np.float32)
        for row, clip in enumerate(clips):
            if clip.recording.listing.timed:
                events = self.reader.events(clip.recording, classes, clip.start, clip.start + grid.clip_frames)
                targets[row] = head.targets(grid, events, clip.start, len(classes))
            tags[row, [classes.index(tag) for tag in clip.recording.listing.tags or ()]] = 1

        partner, share = np.arange(len(clips)), np.ones(len(clips), np.float32)
        random = np.random.default_rng([self.job.seed, step, self.job.options.team.rank, 2])
        if random.random() < settings.mixup:
            for rows in (self.rows[role] for role in ("strong", "weak") if role in self.rows):
                partner[rows], share[rows] = random.permutation(partner[rows]), random.beta(MIXUP_BETA, MIXUP_BETA)

        warmup = 0 if self.soft_only else settings.warmup * self.steps
        ramp = math.exp(-5 * (1 - step / warmup) ** 2) if step < warmup else 1
        left = (self.steps - step) / (settings.decay * self.steps) if settings.decay else 1
        rate = settings.learning_rate * ramp * math.sin(math.pi / 2 * min(left, 1)) ** 2
        arrays = {"targets": targets, "tags": tags, "partner": partner, "share": share}
        scalars = schedule(step, rate, settings.ema, consistency=settings.consistency * ramp)
        return self.reader.request(clips) | {name: torch.from_numpy(each) for name, each in arrays.items()} | scalars

    def _augmented_output(self, network: Detector, batch: Batch) -> Output:
        mels = augment.in_frequency(batch["mels"], self.settings)
        with self.runtime.autocast():
            return network(mels, batch.get("embeddings"))

    def forward(self, plan: Batch) -> dict[str, Tensor]:
        settings = self.settings
        batch = augment.in_time(augment.mix_up(self.reader.fill(plan)), settings, self.reader.grid.pool)
        targets, valid = batch["targets"], batch["valid"]
        output = self._augmented_output(self.student, batch)
        frames, clips = output.frames, output.clips(valid)
        terms = {}
        for role, rows in self.rows.items():
            if role in ("strong", "soft"):
                terms[role] = self.student.head.loss(output.of(rows), targets[rows], valid[rows], soft=role == "soft")
        if rows := self.rows.get("weak"):
            terms["weak"] = self.weak_weight * cross_entropy(clips[rows], batch["tags"][rows]).mean()
        if settings.lags:
            timed = slice(self.rows.get("soft", self.rows.get("strong", slice(0))).stop)
            labels = targets[timed, :, : len(self.classes)]
            terms["tcl"] = torch.stack(
                [
                    temporal_contrastive(states[timed], labels, valid[timed], lag, settings.tcl_alphas)
                    for states, lag in zip(output.states, settings.lags, strict=False)  # an STRF encoder has no lag
                ]
            ).sum()
        if self.teacher:
            with torch.no_grad():
                taught = self._augmented_output(self.teacher, batch)
            disagreement = masked_mean((frames - taught.frames).square().mean(-1), valid)
            terms["consistency"] = plan["consistency"] * (disagreement + (clips - taught.clips(valid)).square().mean())
        # Distributed training needs a gradient for every parameter, even the attention's where nothing uses it.
        return {"loss": torch.stack(list(terms.values())).sum() + 0 * clips.sum(), **terms}

    def averaged(self) -> tuple[nn.Module, nn.Module] | None:
        return (self.teacher, self.student) if self.teacher else None

    def validate(self, step: int) -> Validation:
        """The better of student and teacher. With nothing to validate on, the last student wins."""
        networks = {"student": self.student} | ({"teacher": self.teacher} if self.teacher else {})
        results = {name: self.validator.figures(network) for name, network in networks.items()}
        winner = max(results, key=lambda name: sum(results[name].values()))
        figures = {f"{name}_{figure}": value for name in results for figure, value in results[name].items()}
        return Validation(sum(results[winner].values()), figures, networks[winner])
