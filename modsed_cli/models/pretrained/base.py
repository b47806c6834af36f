"""What every family of pretrained audio models gives."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from modsed_cli.models.pretrained.layer import Layer
from modsed_cli.models.pretrained.sources import Source

RATE = 16_000


class AudioModel(nn.Module):
    """Hears up to `most_steps` steps of `hop` samples at 16 kHz, with no padding."""

    hop: int
    most_steps: int
    depth: int  # its transformer layers
    width: int
    weights: str  # their digest

    def __init__(self, source: Source) -> None:
        super().__init__()

    def forward(self, wave: Tensor, depth: int) -> list[Tensor]:
        """From [sample], [step, width] before the first layer and after each of the lowest `depth`."""
        raise NotImplementedError

    def layer(self, index: int) -> Layer:
        raise NotImplementedError


class MelPower(nn.Module):
    """[sample] to [band, frame], as one convolution and one product, which any ONNX runtime has."""

    basis: Tensor
    filters: Tensor

    def __init__(self, to_frame: np.ndarray, fft_length: int, hop: int, filters: np.ndarray) -> None:
        """`to_frame` is the linear map from a frame's samples to what is transformed."""
        super().__init__()
        spectra, self.hop = np.fft.rfft(to_frame, fft_length, axis=0), hop
        self.register_buffer("basis", torch.tensor(np.concatenate([spectra.real, spectra.imag])[:, None]).float())
        self.register_buffer("filters", torch.tensor(filters.T).float())

    def forward(self, wave: Tensor) -> Tensor:
        with torch.autocast(wave.device.type, enabled=False):
            real, imaginary = functional.conv1d(wave[None, None], self.basis, stride=self.hop)[0].square().chunk(2)
            return self.filters @ (real + imaginary)
