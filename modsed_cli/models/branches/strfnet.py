"""The two branches of TB-STRFNet, which differ in their first layer."""

from torch import nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.config.grid import bands_per_octave
from modsed_cli.models.branches import BRANCHES, StackBranch
from modsed_cli.models.convolution import ConvStack, ReluBlock
from modsed_cli.models.front import channels_of
from modsed_cli.models.strf import StrfConv


def _stack(architecture: Architecture, first: nn.Module) -> ConvStack:
    """Returns a CNN that starts with `first`. Averaging mel frames into output frames before it keeps STRFs short."""
    sizes, bands = architecture.sizes, architecture.features.n_mels
    stem = nn.Sequential(nn.AvgPool2d((sizes.time_pool, 1)), first)
    channels = (2 * sizes.strf_pairs, *sizes.strf_channels)
    return ConvStack(ReluBlock, channels, bands, sizes, 0, stem=stem, time_pool=1, dynamic=architecture.dynamic_conv)


def strf_cnn(architecture: Architecture) -> ConvStack:
    pairs, features = architecture.sizes.strf_pairs, architecture.features
    return _stack(architecture, StrfConv(pairs, architecture.grid.rate, features.n_mels, bands_per_octave(features)))


@BRANCHES.register("strf")
class Strf(StackBranch):
    USES = "strf_pairs", "strf_channels", "strided", "dynamic_conv"

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(strf_cnn(architecture))


@BRANCHES.register("plain")
class PlainCnn(StackBranch):
    USES = "strf_pairs", "strf_channels", "strided", "dynamic_conv", "pcen"

    def __init__(self, architecture: Architecture) -> None:
        first = nn.Conv2d(channels_of(architecture.compression), 2 * architecture.sizes.strf_pairs, 3, padding=1)
        super().__init__(_stack(architecture, first))
