"""Networks and losses against independent answers."""

import librosa
import numpy as np
import pytest
import torch
from scipy import signal
from torch.distributions import Normal, kl_divergence
from torch.nn import functional

from modsed_cli.config.architecture import Architecture, Embedding
from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.settings import Features, Sizes
from modsed_cli.models.detector import Detector
from modsed_cli.models.encoder import states_of
from modsed_cli.models.front import PCEN_SECONDS, Front, MultiRatePcen
from modsed_cli.models.losses import gaussian_kl, temporal_contrastive
from modsed_cli.models.modvae import PretrainedEncoder, zero_phase_matrix
from modsed_cli.models.strf import StrfConv

FRAME_RATE = 15.625
MAESTRO = {
    "features": Features(sample_rate=44100, window_length=17640, hop_length=8820, n_mels=64),
    "sizes": Sizes(time_pool=1, clip_seconds=40),
    "classes": tuple("abcdefghijklmnopq"),
}
DESED = {"features": Features(), "sizes": Sizes(), "classes": tuple("abcdefghij")}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("kind", ["lowpass", "highpass"])
@pytest.mark.parametrize("cutoff", [0.8, 1.6, 2.4, 3.2, 4, 4.8, 5.6, 6.4, 7.2])
def test_filters_match_scipy(kind, cutoff):
    x = np.random.default_rng(0).normal(size=(156, 5))
    expected = signal.filtfilt(*signal.ellip(8, 0.1, 60, cutoff, kind, fs=FRAME_RATE), x, axis=0, method="gust")
    matrix = zero_phase_matrix(kind, cutoff, FRAME_RATE, 156).astype(np.float32)
    # So near Nyquist, scipy's own (b, a) arithmetic is good to only two or three digits.
    np.testing.assert_allclose(matrix @ x.astype(np.float32), expected, atol=1e-2 if cutoff > 7 else 1e-4)


@pytest.mark.parametrize("kind", ["lowpass", "highpass"])
@pytest.mark.parametrize("cutoff", [0.02, 0.1, 0.3, 7.7, 7.8])
def test_filters_stay_bounded_at_extreme_cutoffs(kind, cutoff):
    assert np.linalg.norm(zero_phase_matrix(kind, cutoff, FRAME_RATE, 156), 2) < 5


def test_kl_matches_torch_distributions():
    means, log_variances, prior = torch.randn(3, 20)
    expected = kl_divergence(Normal(means, (log_variances / 2).exp()), Normal(prior, 1))
    torch.testing.assert_close(gaussian_kl(means, log_variances, prior), expected)


def test_tcl_on_mixed_labels():
    labels = torch.tensor([[[0.0, 0], [0.3, 0], [0, 1e-7], [0.3, 0.7], [1, 1]]])
    states = torch.tensor([[[0.0, 0], [1, 1], [2, 4], [5, 7], [99, 99]]])
    valid = torch.tensor([[1.0, 1, 1, 1, 0]])
    # Frames 0 and 2 agree but for rounding, and move by 3. Frames 1 and 3 differ by 0.7, and move by 5.
    expected = (0.5 * 3 - 2 * 0.7 * 5) / 2
    assert temporal_contrastive(states, labels, valid, 2, (2, 0.5)).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("architecture", "count", "tolerance"),
    [
        (Architecture(**DESED, model="baseline"), 1_112_420, 0),
        (Architecture(**DESED), 3.15e6, 1e4),
        (Architecture(**MAESTRO, model="task4b-baseline"), 380_113, 0),
        (Architecture(**MAESTRO, model="tb-strfnet"), 3.56e6, 5e3),
        (
            Architecture(
                **MAESTRO, model="tb-strfnet", embedding=Embedding(source="", kind="ast", width=768, row_seconds=10)
            ),
            3.85e6,
            5e3,
        ),
    ],
)
def test_parameter_counts(architecture, count, tolerance):
    assert abs(sum(parameter.numel() for parameter in Detector(architecture).parameters()) - count) <= tolerance


def test_strf_equals_the_dense_convolution():
    layer, x = StrfConv(32, 5, 64, 10.0), torch.randn(2, 1, 50, 64)
    kernels = layer.kernels().detach().numpy()
    assert len(kernels) == 64
    taps, reach = kernels.shape[1] // 2, kernels.shape[2] // 2
    dense = [signal.convolve2d(x[1, 0], kernel)[taps : taps + 50, reach : reach + 64] for kernel in kernels]
    np.testing.assert_allclose(layer(x)[1].detach(), dense, atol=1e-5)


def test_each_strf_kernel_answers_most_to_its_own_ripple():
    layer = StrfConv(32, 5, 64, 10.0).requires_grad_(False)
    time, octaves = torch.arange(120)[:, None] / 5, torch.arange(64) / 10
    pairs = list(zip(layer.rates, layer.scales, strict=True))
    # The crests of sin(rate t + scale x) move down in frequency.
    ripples = [
        torch.sin(2 * torch.pi * (rate * time + way * scale * octaves)) for way in (1, -1) for rate, scale in pairs
    ]
    energy = layer(torch.stack(ripples)[:, None])[:, :, 16:-16, 12:-12].square().mean((2, 3))
    assert energy.argmax(0).tolist() == list(range(64))


def test_each_strf_kernel_answers_to_a_click_when_it_happens():
    layer, click = StrfConv(8, FRAME_RATE, 32, 6.0).requires_grad_(False), torch.zeros(1, 1, 100, 32)
    click[..., 40, 16] = 1
    frames_off = layer(click)[0].square().sum(-1).argmax(-1) - 40
    assert (frames_off.abs() / FRAME_RATE * layer.rates.repeat(2)).max() < 0.2  # in cycles


def test_gradients_reach_rates_and_scales_which_stay_under_nyquist():
    layer = StrfConv(8, 5, 32, 6.0)
    functional.mse_loss(layer(torch.randn(2, 1, 40, 32)), torch.randn(2, 16, 40, 32)).backward()
    assert layer.rate_logits.grad.abs().min() > 0 and layer.scale_logits.grad.abs().min() > 0
    layer.rate_logits.data = torch.linspace(-12, 12, 8)
    assert layer.rates.min() > 0 and layer.rates.max() < 2.5


def test_pcen_matches_librosa():
    energy = torch.rand(1, 1, 200, 6) + 0.01
    ours, x = MultiRatePcen(200, 62.5)(energy)[0], energy[0, 0].numpy().T
    for channel, seconds in zip(ours, PCEN_SECONDS, strict=True):
        frames = seconds * 62.5
        settled = (1 - (np.sqrt(1 + 4 * frames**2) - 1) / (2 * frames**2)) * x[:, :1]
        expected = librosa.pcen(x, sr=16000, hop_length=256, time_constant=seconds, zi=settled)
        np.testing.assert_allclose(channel.T, expected, atol=1e-4)


def test_a_constant_band_stays_in_range():
    front, mels = Front(FrameGrid(Features(), Sizes())), 10 * torch.randn(4, 624, 128)
    mels[..., -1] = -50
    front.fit([mels])
    assert front(mels)[..., 0].std().item() == pytest.approx(1, abs=0.01)
    assert front(torch.zeros(1, 624, 128)).abs().max() < 100


def test_an_adopted_encoder_computes_the_same_with_pcen_and_dynamic_convolution():
    sizes = Sizes(channels=(4, 8, 8), clip_seconds=2)
    architecture = Architecture(**DESED | {"sizes": sizes}, encoders=1, pcen=True, dynamic_conv=True)
    pretrained, detector, mels = (
        PretrainedEncoder(architecture.grid).eval(),
        Detector(architecture).eval(),
        torch.randn(2, 124, 128),
    )
    (encoder,) = detector.encoders
    encoder.adopt(pretrained.encoder)
    torch.testing.assert_close(encoder.means(states_of([encoder], detector.front(mels))[0]), pretrained(mels))


@pytest.mark.parametrize(("band", "unused"), [("low", slice(100, 200)), ("high", slice(0, 100))])
def test_a_single_band_ignores_the_other(band, unused):
    detector = Detector(Architecture(**DESED, encoders=1, band=band))
    detector(torch.randn(1, 64, 128)).frames.sum().backward()
    moved = detector.encoders[0].means.bias.grad != 0
    assert not moved[unused].any() and moved.sum() == 100
