"""Encoders of the waveform in the manner of wav2vec 2.0 (Baevski et al., 2020): also HuBERT, WavLM and data2vec."""

import math

from torch import Tensor
from torch.nn import functional

from modsed_cli.models.pretrained.base import AudioModel, Layer
from modsed_cli.models.pretrained.sources import ModelSource, load_transformers, weights_digest


class Wav2Vec2(AudioModel):
    def __init__(self, source: ModelSource) -> None:
        super().__init__(source)
        self.model = load_transformers(source)[0]
        config = self.model.config
        # The mask's embedding is only for pretraining, and is random where a checkpoint lacks it.
        self.weights = weights_digest(value for name, value in self.model.named_parameters() if "masked" not in name)
        self.hop, self.most_steps = math.prod(config.conv_stride), 1500
        self.depth, self.width = config.num_hidden_layers, config.hidden_size
        reach = 1 + sum((taps - 1) * math.prod(config.conv_stride[:at]) for at, taps in enumerate(config.conv_kernel))
        self.overhang = reach - self.hop

    def forward(self, wave: Tensor, depth: int) -> list[Tensor]:
        unit = wave / (wave.square().mean() + 1e-12).sqrt()
        padded = functional.pad(unit, (self.overhang // 2, self.overhang - self.overhang // 2))
        return [state[0] for state in self.model(padded[None], output_hidden_states=True).hidden_states[: depth + 1]]

    def layer(self, index: int) -> Layer:
        config = self.model.config
        norm_first = getattr(config, "do_stable_layer_norm", False)
        return Layer.copy_of(self.model.encoder.layers[index], config.num_attention_heads, norm_first)
