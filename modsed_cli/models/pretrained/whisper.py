"""Whisper's encoder (Radford et al., 2022).

Its position embeddings are cut to the audio's length, so the audio is not padded to 30 s.
"""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from modsed_cli.models.pretrained.base import RATE, AudioModel, Layer, MelPower
from modsed_cli.models.pretrained.sources import ModelSource, library, load_transformers, weights_digest

WINDOW, MEL_HOP = 400, 160


class Whisper(AudioModel):
    def __init__(self, source: ModelSource) -> None:
        super().__init__(source)
        encoder = load_transformers(source)[0].encoder
        config, self.weights = encoder.config, weights_digest(encoder.parameters())
        filters = library("transformers.audio_utils").mel_filter_bank(
            WINDOW // 2 + 1, config.num_mel_bins, 0, RATE / 2, RATE, norm="slaney", mel_scale="slaney"
        )
        self.mels = MelPower(np.diag(np.hanning(WINDOW + 1)[:-1]), WINDOW, MEL_HOP, filters)
        self.stem = nn.Sequential(encoder.conv1, nn.GELU(), encoder.conv2, nn.GELU())
        self.positions = encoder.embed_positions.weight
        heads = config.encoder_attention_heads
        self.layers = nn.ModuleList(Layer.copy_of(layer, heads, norm_first=True) for layer in encoder.layers)
        self.hop, self.most_steps = 2 * MEL_HOP, len(self.positions)
        self.depth, self.width = len(self.layers), config.d_model

    def forward(self, wave: Tensor, depth: int) -> list[Tensor]:
        padded = functional.pad(wave[None], (WINDOW // 2, WINDOW // 2 - MEL_HOP), "reflect")[0]
        bels = self.mels(padded).clamp(min=1e-10).log10()
        steps = self.stem((torch.maximum(bels, bels.amax((0, 1)) - 8)[None] + 4) / 4).mT
        states = [steps + self.positions[torch.arange(steps.shape[1], device=wave.device)]]
        for layer in self.layers[:depth]:
            states.append(layer(states[-1]))
        return [state[0] for state in states]

    def layer(self, index: int) -> Layer:
        return cast(Layer, self.layers[index])
