"""Loads image networks from timm. Their input is modsed's own spectrogram, so they work in any frequency range."""

from typing import Any

import safetensors.torch
import torch
from torch import nn

from modsed_cli.config.architecture import Embedding
from modsed_cli.core.errors import ModsedError
from modsed_cli.models.pretrained.sources import ModelSource, library, weights_digest

REDUCTIONS = (4, 8, 16)  # deeper stages are slow, and too coarse in time


def stages(architecture: str, folder: str | None = None) -> Any:
    """Builds the network up to its last used stage. It takes a grey image, and returns each used stage's output."""
    timm = library("timm")
    try:
        with torch.device("meta"):
            reductions = timm.create_model(architecture, features_only=True).feature_info.reduction()
        indices = [reductions.index(reduction) for reduction in REDUCTIONS]
        weights = {"pretrained": True, "pretrained_cfg_overlay": {"file": folder}} if folder else {}
        return timm.create_model(architecture, features_only=True, out_indices=indices, in_chans=1, **weights)
    except ValueError as error:
        raise ModsedError(
            f"{architecture} does not shrink its image in stages. Choose a convolutional network."
        ) from error
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise ModsedError(f"Cannot load the timm network {architecture}: {str(error).splitlines()[0]}") from error


def pretrained_stages(source: ModelSource) -> nn.Module:
    return stages(str(source.config["architecture"]), str(source.folder() / "model.safetensors"))


def describe(source: ModelSource, tuned: int) -> Embedding:
    if tuned > len(REDUCTIONS):
        raise ModsedError(f"{source.name} has {len(REDUCTIONS)} stages in use, so {tuned} cannot be finetuned.")
    weights = weights_digest(pretrained_stages(source).parameters())
    return Embedding(
        source=source.name,
        kind="timm",
        revision=source.revision,
        weights=weights,
        network=source.config["architecture"],
        tuned=tuned,
    )
