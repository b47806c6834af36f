"""The augmentations of a detector's training batches.

Each takes a batch on its device and returns the entries that it changes, without waiting for the device.
A batch's `mels` are [clip, mel frame, band] in dB. Whatever moves or mixes them does the same to the labels.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from modsed_cli.config.settings import Finetune
from modsed_cli.data.clips import Batch
from modsed_cli.models.front import NEPERS_PER_DB, levelled, magnitudes

FILTER_KNOTS = 6
CONTRAST = 0.15
OVERLAY_DB = 6
NOISE_DB = -12, 8  # the range of the added noise's level, relative to the crop's own background
NOISE_DEVIATION_DB = 3.5


def mixup(batch: Batch, settings: Finetune) -> Batch:
    """Mixes each clip with its `partner` by its `share`: mel magnitudes (not dB), and labels alike."""
    partner, share = batch["partner"], batch["share"][:, None, None]

    def mixed(values: Tensor) -> Tensor:
        return torch.lerp(values[partner], values, share)

    changed: Batch = {name: mixed(batch[name]) for name in ("targets", "embeddings") if name in batch}
    changed["mels"] = mixed(magnitudes(batch["mels"])).log() / NEPERS_PER_DB
    changed["tags"] = mixed(batch["tags"][:, None])[:, 0]
    # Padding has sound but no labels, so a frame counts only where both clips are real.
    changed["valid"] = batch["valid"] * batch["valid"][partner]
    return changed


def time_shift(batch: Batch, settings: Finetune) -> Batch:
    """Rolls each clip by whole output frames, so that the labels follow exactly."""
    if not settings.time_shift:
        return {}
    (clips, frames), device = batch["valid"].shape, batch["valid"].device
    shift = ((2 * torch.rand(clips, 1, device=device) - 1) * settings.time_shift * frames).round().long()
    source = torch.arange(clips, device=device)[:, None], (torch.arange(frames, device=device) - shift) % frames
    changed = {name: batch[name][source] for name in ("targets", "valid")}
    changed["mels"] = batch["mels"].unflatten(1, (frames, -1))[source].flatten(1, 2)
    if "embeddings" in batch:
        steps = batch["embeddings"].shape[1]
        moved = (torch.arange(steps, device=device) - (shift * steps / frames).round().long()) % steps
        changed["embeddings"] = batch["embeddings"][source[0], moved]
    return changed


def time_mask(batch: Batch, settings: Finetune) -> Batch:
    """Sets a span of frames to the clip's mean, and leaves it out of the losses."""
    if not settings.time_mask:
        return {}
    valid = batch["valid"]
    framed, masked = batch["mels"].unflatten(1, (valid.shape[1], -1)), _spans(valid, settings.time_mask)
    framed = torch.where(masked[..., None, None], framed.mean((1, 2), keepdim=True), framed)
    return {"mels": framed.flatten(1, 2), "valid": valid * ~masked}


def frequency_warp(batch: Batch, settings: Finetune) -> Batch:
    """Scales and shifts each clip's frequency axis at random."""
    if not settings.frequency_warp:
        return {}
    mels = batch["mels"]
    scale, move = (2 * torch.rand(2, len(mels), 1, device=mels.device) - 1) * settings.frequency_warp
    return {"mels": _interpolated(mels, _bands(mels) * (1 + scale) + move * mels.shape[-1] / 4)}


def frequency_shift(batch: Batch, settings: Finetune) -> Batch:
    if not settings.frequency_shift:
        return {}
    mels = batch["mels"]
    move = (2 * torch.rand(len(mels), 1, device=mels.device) - 1) * settings.frequency_shift
    return {"mels": _interpolated(mels, _bands(mels) + move * mels.shape[-1])}


def filter_augment(batch: Batch, settings: Finetune) -> Batch:
    """Applies the linear FilterAugment of Nam et al. (2022): gains at random knots, joined by lines."""
    if not settings.filter_augment_db:
        return {}
    mels = batch["mels"]
    gains = (2 * torch.rand(len(mels), 1, FILTER_KNOTS, device=mels.device) - 1) * settings.filter_augment_db
    widths = 0.2 + torch.rand(len(mels), FILTER_KNOTS - 1, 1, device=mels.device)
    widths = widths / widths.sum(1, keepdim=True) * (mels.shape[-1] - 1)
    knots = ((_bands(mels) - widths.cumsum(1) + widths) / widths).clamp(0, 1).sum(1)
    return {"mels": mels + _interpolated(gains, knots)}


def frequency_mask(batch: Batch, settings: Finetune) -> Batch:
    """Sets a span of bands to their means over time."""
    if not settings.frequency_mask:
        return {}
    mels = batch["mels"]
    return {"mels": torch.where(_spans(mels[:, 0], settings.frequency_mask)[:, None], mels.mean(1, keepdim=True), mels)}


def normalise_gain(batch: Batch, settings: Finetune) -> Batch:
    """Brings the mean of each clip's `background` to 0 dB, so that clips can be mixed. `restore_gain` undoes it."""
    mels, background = levelled(batch["mels"])
    gain = (batch["mels"].amax((1, 2)) - mels.amax((1, 2)))[:, None, None]
    return {"mels": mels, "background": background, "gain": gain}


def restore_gain(batch: Batch, settings: Finetune) -> Batch:
    return {"mels": batch["mels"] + batch["gain"]}


def contrast(batch: Batch, settings: Finetune) -> Batch:
    """Scales how far sounds rise above the background."""
    return {"mels": torch.lerp(batch["background"], batch["mels"], _between(1 - CONTRAST, 1 + CONTRAST, batch["mels"]))}


def overlay_and_noise(batch: Batch, settings: Finetune) -> Batch:
    """Adds to each clip its `partner`, if that is another clip, with its labels. Some clips also get noise."""
    mels, partner, background = batch["mels"], batch["partner"], batch["background"]
    overlaid = (partner != torch.arange(len(partner), device=partner.device))[:, None, None]
    power = _power(mels)
    power = power + power[partner] * (overlaid * _power(_between(-OVERLAY_DB, OVERLAY_DB, mels)))
    if settings.noise:
        coloured = background.roll(2, 0) + _between(*NOISE_DB, mels)  # shaped like another clip's background
        hiss = background.amin(-1, keepdim=True) * _between(0, 1, mels)  # flat, like a noise floor at low gain
        noise = torch.where(_between(0, 1, mels) < 0.5, coloured, hiss) + NOISE_DEVIATION_DB * torch.randn_like(mels)
        power = power + (_between(0, 1, mels) < settings.noise) * _power(noise)

    changed = {name: torch.maximum(batch[name], batch[name][partner]) for name in ("targets", "tags")}
    if "embeddings" in batch:
        changed["embeddings"] = (batch["embeddings"] + batch["embeddings"][partner]) / 2
    return changed | {"mels": power.log() / (2 * NEPERS_PER_DB), "valid": batch["valid"] * batch["valid"][partner]}


class Augmentation(NamedTuple):
    apply: Callable[[Batch, Finetune], Batch]
    uses: tuple[str, ...] = ()  # the keys of [finetune] that set it


AUGMENTATIONS = {
    "mixup": Augmentation(mixup, ("mixup",)),
    "time_shift": Augmentation(time_shift, ("time_shift",)),
    "time_mask": Augmentation(time_mask, ("time_mask",)),
    "frequency_warp": Augmentation(frequency_warp, ("frequency_warp",)),
    "frequency_shift": Augmentation(frequency_shift, ("frequency_shift",)),
    "filter_augment": Augmentation(filter_augment, ("filter_augment_db",)),
    "frequency_mask": Augmentation(frequency_mask, ("frequency_mask",)),
    "normalise_gain": Augmentation(normalise_gain),
    "restore_gain": Augmentation(restore_gain),
    "contrast": Augmentation(contrast),
    "overlay_and_noise": Augmentation(overlay_and_noise, ("overlay", "noise")),
}


def augmented(batch: Batch, names: Sequence[str], settings: Finetune) -> Batch:
    """Returns the batch after the named augmentations, applied in order."""
    for name in names:
        batch = batch | AUGMENTATIONS[name].apply(batch, settings)
    return batch


def _spans(like: Tensor, most: float) -> Tensor:
    """Returns a mask shaped as `like`, with one random span in each row that covers at most the share `most`."""
    from torchaudio.functional import mask_along_axis_iid  # it loads compiled code that no other training needs

    return mask_along_axis_iid(torch.zeros_like(like)[:, None], round(most * like.shape[1]), 1, axis=2)[:, 0] > 0


def _bands(values: Tensor) -> Tensor:
    return torch.arange(values.shape[-1], device=values.device)


def _interpolated(values: Tensor, position: Tensor) -> Tensor:
    """Returns [clip, row, band] values, interpolated linearly at each clip's fractional band positions."""
    distance = position.clamp(0, values.shape[-1] - 1)[:, None] - _bands(values)[:, None]
    return values @ (1 - distance.abs()).clamp(min=0)


def _between(low: float, high: float, like: Tensor) -> Tensor:
    return low + (high - low) * torch.rand(len(like), 1, 1, device=like.device)


def _power(decibels: Tensor) -> Tensor:
    return torch.exp(decibels * (2 * NEPERS_PER_DB))
