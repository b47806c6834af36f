"""Pretraining one ModVAE or plain VAE."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from modsed_cli.config.settings import Pretrain
from modsed_cli.data.clips import Batch, ClipReader
from modsed_cli.data.splits import StoredRecording
from modsed_cli.models.modvae import ModVae
from modsed_cli.training.job import Job
from modsed_cli.training.task import Task, Validation, schedule
from modsed_cli.training.tiles import TileSampler


class ModVaeTask(Task):
    capturable = True

    def __init__(
        self,
        vae: ModVae,
        settings: Pretrain,
        reader: ClipReader,
        training: Sequence[StoredRecording],
        validation: Sequence[StoredRecording],
        job: Job,
    ) -> None:
        super().__init__()
        self.vae, self.settings, self.reader, self.runtime = vae, settings, reader, job.options.runtime
        distributed = job.options.distributed
        self.sampler = TileSampler(reader, training, settings.batch, [job.seed], distributed.rank, distributed.size)
        self.steps = settings.steps or settings.epochs * self.sampler.steps_per_pass
        self.validate_every = -(-self.steps // settings.epochs)
        clips = reader.tiles(validation)
        most = max(self.validate_every * settings.batch // 9, settings.batch)  # keeps the 9:1 when epochs are short
        self.validation_clips = clips[:: max(len(clips) // most, 1)]

    def learning_rate(self, validation_scores: Sequence[float]) -> float:
        """Halves every `halve_epochs`, and after each epoch that did not improve on the best."""
        halvings = sum(
            epoch % self.settings.halve_epochs == 0 or (epoch > 1 and score <= max(validation_scores[: epoch - 1]))
            for epoch, score in enumerate(validation_scores, 1)
        )
        return self.settings.learning_rate / 2**halvings

    def plan(self, step: int, validation_scores: Sequence[float]) -> Batch:
        settings = self.settings
        annealed = min((step // self.validate_every + 1) / settings.anneal_epochs, 1)
        kl_weight = settings.kl_weight * annealed**settings.anneal_power
        clips = self.reader.request(self.sampler.clips(step, self.sampler.steps_per_pass))
        return clips | schedule(step, self.learning_rate(validation_scores), settings.ema, kl_weight=kl_weight)

    def forward(self, plan: Batch) -> dict[str, Tensor]:
        with self.runtime.autocast():
            error, kl = self.vae(self.reader.fill(plan)["mels"], plan["valid"])
        return {"loss": error + plan["kl_weight"] * kl, "reconstruction": error, "kl": kl}

    def averaged(self) -> tuple[nn.Module, nn.Module]:
        return self.vae.average, self.vae.online

    def validate(self, step: int) -> Validation:
        """At the full KL weight, so that epochs compare while it is annealed."""
        random = torch.Generator().manual_seed(0)
        totals = torch.zeros(3, device=self.runtime.device)
        for batch in self.reader.batches(self.validation_clips, self.settings.batch, self.runtime.device):
            with self.runtime.validating():
                error, kl = self.vae(batch["mels"], batch["valid"], random)
            totals += torch.stack([error, kl, torch.ones_like(kl)]) * batch["valid"].sum()
        error_mean, kl_mean, _ = (totals / totals[2]).tolist()
        loss = error_mean + self.settings.kl_weight * kl_mean
        return Validation(-loss, {"loss": loss, "reconstruction": error_mean, "kl": kl_mean}, self.vae.average)
