"""The audio spectrogram transformer (Gong et al., 2021). A step is a column of patches, averaged over frequency."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from modsed_cli.models.pretrained.base import RATE, AudioModel, Layer, MelPower
from modsed_cli.models.pretrained.sources import ModelSource, library, load_transformers, weights_digest

WINDOW, MEL_HOP, FFT_LENGTH, EMPHASIS = 400, 160, 512, 0.97


def _kaldi_frame() -> np.ndarray:
    """Returns the matrix that prepares a frame as Kaldi does: mean removal, pre-emphasis and a Hann window."""
    emphasis = np.eye(WINDOW) - EMPHASIS * np.eye(WINDOW, k=-1)
    emphasis[0, 0] -= EMPHASIS
    return np.hanning(WINDOW)[:, None] * (emphasis @ (np.eye(WINDOW) - 1 / WINDOW))


class Ast(AudioModel):
    def __init__(self, source: ModelSource) -> None:
        super().__init__(source)
        model, folder = load_transformers(source)
        config = model.config
        extractor = library("transformers").ASTFeatureExtractor
        self.weights = weights_digest(model.parameters())
        scaling = extractor.from_pretrained(folder) if (folder / "preprocessor_config.json").exists() else extractor()
        self.mean: float = scaling.mean if scaling.do_normalize else 0
        self.deviation: float = 2 * scaling.std if scaling.do_normalize else 1
        filters = library("transformers.audio_utils").mel_filter_bank(
            FFT_LENGTH // 2 + 1, config.num_mel_bins, 20, RATE / 2, RATE, None, "kaldi", triangularize_in_mel_space=True
        )
        self.mels, embeddings = MelPower(_kaldi_frame(), FFT_LENGTH, MEL_HOP, filters), model.embeddings
        self.patches, positions = embeddings.patch_embeddings.projection, embeddings.position_embeddings[0]
        self.rows = (config.num_mel_bins - config.patch_size) // config.frequency_stride + 1
        tokens = torch.cat([embeddings.cls_token, embeddings.distillation_token], 1) + positions[:2]
        self.tokens, self.positions = nn.Buffer(tokens), nn.Buffer(positions[2:].unflatten(0, (self.rows, -1)))
        layers = next(module for module in model.modules() if isinstance(module, nn.ModuleList))
        self.layers = nn.ModuleList(Layer.copy_of(each, config.num_attention_heads, norm_first=True) for each in layers)
        self.hop, self.most_steps = MEL_HOP * config.time_stride, self.positions.shape[1]
        self.depth, self.width = len(self.layers), config.hidden_size
        self.overhang = (config.patch_size - 1) * MEL_HOP + WINDOW - self.hop  # what a patch spans beyond its step

    def forward(self, wave: Tensor, depth: int) -> list[Tensor]:
        mels = self.mels(functional.pad(wave, (self.overhang // 2, self.overhang - self.overhang // 2)))
        image = (mels.clamp(min=torch.finfo(torch.float32).eps).log() - self.mean) / self.deviation
        patches = self.patches(image[None, None])[0].permute(1, 2, 0)
        patches = patches + self.positions[:, torch.arange(patches.shape[1], device=wave.device)]
        states = [torch.cat([self.tokens, patches.flatten(0, 1)[None]], 1)]
        for layer in self.layers[:depth]:
            states.append(layer(states[-1]))
        return [state[0, 2:].reshape(patches.shape).mean(0) for state in states]

    def layer(self, index: int) -> Layer:
        return cast(Layer, self.layers[index])
