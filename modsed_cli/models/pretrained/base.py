"""The base class and the layers that all families of pretrained audio models share."""

import re
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from modsed_cli.config.architecture import LayerShape
from modsed_cli.core.errors import ModsedError
from modsed_cli.models.pretrained.sources import ModelSource

ATTENTION_INPUTS = r"q_proj|query", r"k_proj|key", r"v_proj|value"
RATE = 16_000


class Layer(nn.Module):
    """A plain transformer layer, into which a pretrained model's layer can be copied."""

    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        self.attention_in, self.attention_out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, shape.inner), nn.Linear(shape.inner, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width, shape.epsilon) for _ in range(2))

    @classmethod
    def copy_of(cls, original: nn.Module, heads: int, norm_first: bool) -> Self:
        """Returns a frozen copy of a pretrained transformer layer.

        Its parts are found by type and order, since their names differ between families and versions.
        """
        linears = {name: module for name, module in original.named_modules() if isinstance(module, nn.Linear)}
        norms = [module for module in original.modules() if isinstance(module, nn.LayerNorm)]
        inputs = [linears.pop(name) for kind in ATTENTION_INPUTS for name in list(linears) if re.search(kind, name)]
        if (len(inputs), len(linears), len(norms)) != (3, 3, 2):
            raise ModsedError(f"A {type(original).__name__} is not a plain transformer layer, and cannot be finetuned.")
        out, widen, narrow = linears.values()
        sizes = {"width": widen.in_features, "inner": widen.out_features, "epsilon": norms[0].eps}
        layer = cls(LayerShape(heads=heads, norm_first=norm_first, **sizes)).requires_grad_(False)
        layer.attention_in.weight.copy_(torch.cat(tuple(each.weight for each in inputs)))
        biases = [torch.zeros(each.out_features) if each.bias is None else each.bias for each in inputs]
        layer.attention_in.bias.copy_(torch.cat(tuple(biases)))
        ours = layer.attention_out, layer.widen, layer.narrow, *layer.norms
        for own, theirs in zip(ours, (out, widen, narrow, *norms), strict=True):
            own.load_state_dict(theirs.state_dict())
        return layer

    def _attend(self, x: Tensor) -> Tensor:
        query, key, value = self.attention_in(x).unflatten(-1, (3, self.shape.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.attention_out(functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))

    def _feed(self, x: Tensor) -> Tensor:
        return self.narrow(functional.gelu(self.widen(x)))

    def forward(self, x: Tensor) -> Tensor:
        for norm, part in zip(self.norms, (self._attend, self._feed), strict=True):
            x = x + part(norm(x)) if self.shape.norm_first else norm(x + part(x))
        return x


class AudioModel(nn.Module):
    """A pretrained audio encoder. It takes up to `most_steps` steps of `hop` samples at 16 kHz, with no padding."""

    hop: int
    most_steps: int
    depth: int  # the number of transformer layers
    width: int
    weights: str  # the digest of its weights

    def __init__(self, source: ModelSource) -> None:
        super().__init__()

    def forward(self, wave: Tensor, depth: int) -> list[Tensor]:
        """Returns a waveform's [step, width] states before the first layer and after each of the lowest `depth`."""
        raise NotImplementedError

    def layer(self, index: int) -> Layer:
        raise NotImplementedError


class MelPower(nn.Module):
    """Turns a waveform into a [band, frame] mel power spectrogram.

    It uses only a convolution and a matrix product, which any ONNX runtime has.
    """

    basis: Tensor
    filters: Tensor

    def __init__(self, to_frame: np.ndarray, fft_length: int, hop: int, filters: np.ndarray) -> None:
        """Builds the Fourier basis. `to_frame` is the linear map, such as a window, that each frame passes first."""
        super().__init__()
        spectra, self.hop = np.fft.rfft(to_frame, fft_length, axis=0), hop
        self.register_buffer("basis", torch.tensor(np.concatenate([spectra.real, spectra.imag])[:, None]).float())
        self.register_buffer("filters", torch.tensor(filters.T).float())

    def forward(self, wave: Tensor) -> Tensor:
        with torch.autocast(wave.device.type, enabled=False):
            real, imaginary = functional.conv1d(wave[None, None], self.basis, stride=self.hop)[0].square().chunk(2)
            return self.filters @ (real + imaginary)
