"""Augmentation of [clip, mel frame, band] log-mels in dB, on their device and without a host sync."""

import torch
from torch import Tensor

from modsed_cli.config.settings import Finetune
from modsed_cli.data.clips import Batch
from modsed_cli.models.front import NEPERS_PER_DB, magnitudes

FILTER_KNOTS = 6


def mix_up(batch: Batch) -> Batch:
    """Mixes each clip with its `partner` by its `share`: mel magnitudes (not dB), and labels alike."""
    partner, share = batch["partner"], batch["share"][:, None, None]

    def mixed(values: Tensor) -> Tensor:
        return torch.lerp(values[partner], values, share)

    changed: Batch = {name: mixed(batch[name]) for name in ("targets", "embeddings") if name in batch}
    changed["mels"] = mixed(magnitudes(batch["mels"])).log() / NEPERS_PER_DB
    changed["tags"] = mixed(batch["tags"][:, None])[:, 0]
    # Padding has sound but no labels, so a frame counts only where both clips are real.
    changed["valid"] = batch["valid"] * batch["valid"][partner]
    return batch | changed


def _spans(clips: int, length: int, most: float, device: torch.device) -> Tensor:
    """[clip, length]: True within one random span of up to `most` of the length."""
    from torchaudio.functional import mask_along_axis_iid  # it loads compiled code that no other training needs

    return mask_along_axis_iid(torch.zeros(clips, 1, length, device=device), round(most * length), 1, axis=2)[:, 0] > 0


def _interpolated(values: Tensor, position: Tensor) -> Tensor:
    """[clip, row, band] values, read at each clip's own fractional bands."""
    bands = torch.arange(values.shape[-1], device=values.device)[:, None]
    weights = (1 - (position.clamp(0, len(bands) - 1)[:, None] - bands).abs()).clamp(min=0)
    return values @ weights


def in_time(batch: Batch, settings: Finetune, pool: int) -> Batch:
    """Shifts and masks whole output frames, so that the labels follow exactly."""
    batch = dict(batch)
    (clips, frames), device = batch["valid"].shape, batch["valid"].device
    framed = batch["mels"].unflatten(1, (frames, pool))
    if settings.time_shift:
        shift = ((2 * torch.rand(clips, 1, device=device) - 1) * settings.time_shift * frames).round().long()
        source = torch.arange(clips, device=device)[:, None], (torch.arange(frames, device=device) - shift) % frames
        framed = framed[source]
        batch |= {name: batch[name][source] for name in ("targets", "valid")}
        if "embeddings" in batch:
            steps = batch["embeddings"].shape[1]
            moved = (torch.arange(steps, device=device) - (shift * steps / frames).round().long()) % steps
            batch["embeddings"] = batch["embeddings"][source[0], moved]
    if settings.time_mask:
        masked = _spans(clips, frames, settings.time_mask, device)
        framed = torch.where(masked[..., None, None], framed.mean((1, 2), keepdim=True), framed)
        batch["valid"] = batch["valid"] * ~masked
    return batch | {"mels": framed.flatten(1, 2)}


def in_frequency(mels: Tensor, settings: Finetune) -> Tensor:
    """Changes that keep the labels. Student and teacher each get their own draw."""
    (clips, _, bands), device = mels.shape, mels.device
    band = torch.arange(bands, device=device)
    if settings.frequency_warp:
        stretch, move = (2 * torch.rand(2, clips, 1, device=device) - 1) * settings.frequency_warp
        mels = _interpolated(mels, band * (1 + stretch) + move * bands / 4)
    if settings.frequency_shift:
        move = (2 * torch.rand(clips, 1, device=device) - 1) * settings.frequency_shift
        mels = _interpolated(mels, band + move * bands)
    if settings.filter_augment_db:  # Nam et al. (2022), linear type: gains at random knots, joined by lines
        gains = (2 * torch.rand(clips, 1, FILTER_KNOTS, device=device) - 1) * settings.filter_augment_db
        widths = 0.2 + torch.rand(clips, FILTER_KNOTS - 1, 1, device=device)
        widths = widths / widths.sum(1, keepdim=True) * (bands - 1)
        mels = mels + _interpolated(gains, ((band - widths.cumsum(1) + widths) / widths).clamp(0, 1).sum(1))
    if settings.frequency_mask:
        masked = _spans(clips, bands, settings.frequency_mask, device)
        mels = torch.where(masked[:, None], mels.mean(1, keepdim=True), mels)
    return mels
