"""Crops as another animal, microphone or place might have given them. Log-mels are [clip, mel frame, band] in dB."""

import torch
from torch import Tensor

from modsed_cli.config.settings import Finetune
from modsed_cli.data.clips import Batch
from modsed_cli.models.front import NEPERS_PER_DB, levelled
from modsed_cli.training import augment

CONTRAST = 0.15
OVERLAY_DB = 6
NOISE_DB = -12, 8  # of added noise, against the crop's own background
NOISE_DEVIATION_DB = 3.5


def _between(low: float, high: float, like: Tensor) -> Tensor:
    return low + (high - low) * torch.rand(len(like), 1, 1, device=like.device)


def _power(decibels: Tensor) -> Tensor:
    return torch.exp(decibels * (2 * NEPERS_PER_DB))


def varied(batch: Batch, settings: Finetune) -> Batch:
    """A crop whose `partner` is another has that one laid over it, labels and all."""
    partner = batch["partner"]
    mels, background = levelled(batch["mels"])
    level = (batch["mels"].amax((1, 2)) - mels.amax((1, 2)))[:, None, None]
    mels = augment.in_frequency(torch.lerp(background, mels, _between(1 - CONTRAST, 1 + CONTRAST, mels)), settings)
    overlaid = (partner != torch.arange(len(partner), device=partner.device))[:, None, None]
    power = _power(mels)
    power = power + power[partner] * (overlaid * _power(_between(-OVERLAY_DB, OVERLAY_DB, mels)))
    if settings.noise:
        coloured = background.roll(2, 0) + _between(*NOISE_DB, mels)  # as in another crop
        hiss = background.amin(-1, keepdim=True) * _between(0, 1, mels)  # as a low gain leaves in the quiet bands
        noise = torch.where(_between(0, 1, mels) < 0.5, coloured, hiss) + NOISE_DEVIATION_DB * torch.randn_like(mels)
        power = power + (_between(0, 1, mels) < settings.noise) * _power(noise)
    changed = {name: torch.maximum(batch[name], batch[name][partner]) for name in ("targets", "tags")}
    if "embeddings" in batch:
        changed["embeddings"] = (batch["embeddings"] + batch["embeddings"][partner]) / 2
    batch = batch | changed | {"mels": power.log() / (2 * NEPERS_PER_DB)}
    batch["valid"] = batch["valid"] * batch["valid"][partner]
    if "donor" in batch:
        batch = spliced(batch)
    return batch | {"mels": batch["mels"] + level}


def spliced(batch: Batch) -> Batch:
    """Replaces a span of each tagged crop with its donor's sound, in which the donor's missing tags are `absent`.

    Tags alone let an event spread over all the quiet around it. The span shows that same context without the event.
    """
    donor, inside = batch["donor"], batch["spliced"]
    frames, changed = inside.shape[1], {}
    for name in batch.keys() & {"mels", "embeddings"}:
        steps = batch[name].shape[1]
        at_steps = inside[:, torch.arange(steps, device=inside.device) * frames // steps, None]
        changed[name] = torch.where(at_steps, batch[name][donor], batch[name])
    changed["absent"] = (inside * batch["valid"][donor])[..., None] * (1 - batch["tags"][donor, None])
    return batch | changed | {"valid": batch["valid"] * ~inside}
