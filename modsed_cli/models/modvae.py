"""The modulation VAE (ModVAE) of Kothinti and Elhilali, and its zero-phase filters."""

import copy
from typing import Literal

import numpy as np
import scipy
import torch
from torch import Tensor, nn

from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.settings import Pretrain
from modsed_cli.models.convolution import gated_stack
from modsed_cli.models.encoder import Encoder, states_of
from modsed_cli.models.front import Front
from modsed_cli.models.losses import gaussian_kl, masked_mean

ORDER, RIPPLE_DB, STOP_DB = 8, 0.1, 60


def zero_phase_matrix(kind: Literal["lowpass", "highpass"], cutoff: float, rate: float, frames: int) -> np.ndarray:
    """Returns M such that M @ x is x filtered forward and backward, with Gustafsson's (1996) initial states.

    As (b, a) coefficients these filters are unstable in float32, and at low cutoffs even in float64. They are linear,
    so each is worked out once from second-order sections in float64, and applied as a single product.
    """
    sections = scipy.signal.ellip(ORDER, RIPPLE_DB, STOP_DB, cutoff, kind, fs=rate, output="sos")
    forward = scipy.signal.sosfilt(sections, np.eye(frames), axis=0)
    backward = forward[::-1, ::-1]
    unit_states = np.eye(ORDER).reshape(len(sections), 2, ORDER)
    ringing = scipy.linalg.orth(scipy.signal.sosfilt(sections, np.zeros((frames, ORDER)), axis=0, zi=unit_states)[0])
    # Choose both passes' initial states such that their order matters least.
    start, end = ringing, ringing[::-1]
    effect = np.hstack([backward @ start - start, end - forward @ end])
    states = scipy.linalg.lstsq(effect, forward @ backward - backward @ forward)[0]
    return backward @ forward + np.hstack([backward @ start, end]) @ states


class PretrainedEncoder(nn.Module):
    """The part of a ModVAE that pretraining keeps. It maps log-mels in dB to unfiltered latent means."""

    def __init__(self, grid: FrameGrid) -> None:
        super().__init__()
        self.front = Front(grid)
        self.encoder = Encoder(gated_stack(1, grid.features.n_mels, grid.sizes, dropout=0), grid.sizes)

    def forward(self, decibels: Tensor) -> Tensor:
        (state,) = states_of([self.encoder], self.front(decibels))
        return self.encoder.means(state)


class ModVae(nn.Module):
    filters: Tensor

    def __init__(self, grid: FrameGrid, settings: Pretrain, cutoff: float) -> None:
        super().__init__()
        self.online = PretrainedEncoder(grid)
        self.average = copy.deepcopy(self.online).requires_grad_(False)
        latent = 2 * grid.sizes.latent
        self.log_variances = nn.Linear(2 * grid.sizes.cells, latent)
        # Noise of unit variance at the start would drown the weak fast detail, and the high half would never learn.
        nn.init.constant_(self.log_variances.bias, -4)
        # Each frame is decoded alone, so all temporal structure has to come through the latent.
        self.decoder = nn.Sequential(
            nn.Linear(latent, settings.decoder_width),
            nn.SiLU(),
            nn.Linear(settings.decoder_width, grid.pool * grid.features.n_mels),
        )
        self.modulation_prior = settings.prior == "modulation"
        self.filter_means = self.modulation_prior and settings.objective == "filtered"
        if self.modulation_prior:
            low = zero_phase_matrix("lowpass", cutoff, grid.rate, grid.clip_frames)
            high = zero_phase_matrix("highpass", cutoff, grid.rate, grid.clip_frames)
            self.register_buffer("filters", torch.tensor(np.stack([low, high]), dtype=torch.float32), persistent=False)

    def _filtered(self, means: Tensor) -> Tensor:
        with torch.autocast(means.device.type, enabled=False):
            low, high = means.float().chunk(2, -1)
            return torch.cat([self.filters[0] @ low, self.filters[1] @ high], -1)

    def forward(self, decibels: Tensor, valid: Tensor, random: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
        """Returns the squared error and KL divergence, each summed within a frame and averaged over valid frames.

        With `random`, a CPU generator, the noise is the same on every device.
        """
        target = self.online.front(decibels)
        (state,) = states_of([self.online.encoder], target)
        means, log_variances = self.online.encoder.means(state).float(), self.log_variances(state).float()
        with torch.no_grad():
            # The average is what is saved. A plain VAE runs it too, or its batch norms would never see the data.
            averaged = self.average(decibels)
            prior = self._filtered(averaged) if self.modulation_prior else torch.zeros_like(means)
        centre = self._filtered(means) if self.filter_means else means
        noise = torch.randn(means.shape, generator=random).to(means) if random else torch.randn_like(means)
        rebuilt = self.decoder(centre + noise * (log_variances / 2).exp()).float()
        error = (rebuilt - target.reshape(rebuilt.shape)).square().sum(-1)
        return masked_mean(error, valid), masked_mean(gaussian_kl(means, log_variances, prior).sum(-1), valid)
