"""Spectro-temporal receptive fields (Chi et al.) as a layer with learnable rates and scales."""

import math

import numpy as np
import scipy
import torch
from torch import Tensor, nn
from torch.nn import functional

KERNEL_SECONDS = 3.2
MOST_TAPS = 64
PEAK_CYCLES = 2 / 3.5  # where the temporal seed's envelope is highest


def _analytic(samples: int) -> Tensor:
    """Returns [2, samples, samples]: the maps from a real signal to its analytic signal's real and imaginary part."""
    response = scipy.signal.hilbert(np.eye(samples), N=8 * samples)[:, :samples]
    return torch.tensor(np.stack([response.real, response.imag]), dtype=torch.float32)


class StrfConv(nn.Module):
    """A convolution with two STRF kernels for each (rate, scale) pair: first all downward ones, then all upward ones.

    A kernel is the real part of a temporal times a spectral analytic signal. It therefore has rank 2, and is
    applied along time and then along frequency. Each has its envelope's peak at the middle tap, so that
    fast and slow ones alike respond to a sound when it happens.
    """

    seconds: Tensor
    octaves: Tensor
    analytic_in_time: Tensor
    analytic_in_frequency: Tensor
    placement: Tensor

    def __init__(self, pairs: int, frame_rate: float, bands: int, bands_per_octave: float) -> None:
        super().__init__()
        self.top_rate, self.top_scale = frame_rate / 2, bands_per_octave / 2
        taps, reach = min(max(round(KERNEL_SECONDS * frame_rate), 8), MOST_TAPS), max(round(bands_per_octave), 2)
        offsets = torch.arange(-reach, reach + 1)
        distance = torch.arange(bands)[None, :] - torch.arange(bands)[:, None]
        for name, constant in {
            "seconds": (torch.arange(taps) - taps // 2) / frame_rate,
            "octaves": offsets / bands_per_octave,
            "analytic_in_time": _analytic(taps),
            "analytic_in_frequency": _analytic(len(offsets)),
            "placement": (distance == offsets[:, None, None]).float(),
        }.items():
            self.register_buffer(name, constant, persistent=False)

        # A log-spaced grid, from what fits into the kernel up to 70% of Nyquist.
        scale_count = max(round(math.sqrt(pairs / 2)), 1)
        rate_count = math.ceil(pairs / scale_count)
        rates = np.repeat(np.geomspace(3 / taps, 0.7, rate_count), scale_count)[:pairs]
        scales = np.tile(np.geomspace(1 / reach, 0.7, scale_count), rate_count)[:pairs]
        self.rate_logits = nn.Parameter(torch.tensor(rates, dtype=torch.float32).logit())
        self.scale_logits = nn.Parameter(torch.tensor(scales, dtype=torch.float32).logit())

    @property
    def rates(self) -> Tensor:
        """The temporal modulation rates in Hz, always between 0 and Nyquist."""
        return self.top_rate * self.rate_logits.sigmoid()

    @property
    def scales(self) -> Tensor:
        """The spectral modulation scales in cycles per octave."""
        return self.top_scale * self.scale_logits.sigmoid()

    def factors(self) -> tuple[Tensor, Tensor]:
        """Returns temporal and spectral factors of unit energy, each [real or imaginary, pair, tap]."""
        cycles = (self.rates[:, None] * self.seconds + PEAK_CYCLES).clamp(min=0)
        temporal = cycles**2 * torch.exp(-3.5 * cycles) * torch.sin(2 * math.pi * cycles)
        u = math.sqrt(2) * math.pi * self.scales[:, None] * self.octaves
        spectral = (1 - u**2) * torch.exp(-(u**2) / 2)
        temporal, spectral = temporal @ self.analytic_in_time, spectral @ self.analytic_in_frequency
        return (
            temporal / (temporal.square().sum((0, 2), keepdim=True) + 1e-12).sqrt(),
            spectral / (spectral.square().sum((0, 2), keepdim=True) + 1e-12).sqrt(),
        )

    def kernels(self) -> Tensor:
        """The dense impulse responses, [kernel, tap in time, tap in frequency]."""
        temporal, spectral = self.factors()
        real, imaginary = temporal[..., None] * spectral[:, :, None]
        return torch.cat([real - imaginary, real + imaginary])

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            temporal, spectral = self.factors()
            toeplitz = torch.einsum("rps,sfg->rpfg", spectral, self.placement).flatten(0, 1)
        taps = temporal.shape[-1]
        padded = functional.pad(x[:, :1], (0, 0, taps - 1 - taps // 2, taps // 2))
        in_time = functional.conv2d(padded, temporal.flatten(0, 1).flip(-1)[:, None, :, None])
        real, imaginary = torch.einsum("bktf,kfg->bktg", in_time, toeplitz).chunk(2, 1)
        return torch.cat([real - imaginary, real + imaginary], 1)
