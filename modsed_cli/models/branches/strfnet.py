"""The two branches of TB-STRFNet, which differ in their first layer."""

from torch import nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.config.grid import bands_per_octave
from modsed_cli.models.branches.base import StackBranch
from modsed_cli.models.convolution import ConvStack, ReluBlock
from modsed_cli.models.front import channels_of
from modsed_cli.models.strf import StrfConv


def _stack(design: Architecture, first: nn.Module) -> ConvStack:
    """Mel frames are averaged into output frames first, which keeps the STRFs short."""
    sizes, bands = design.sizes, design.features.n_mels
    stem = nn.Sequential(nn.AvgPool2d((sizes.time_pool, 1)), first)
    channels = (2 * sizes.strf_pairs, *sizes.strf_channels)
    return ConvStack(ReluBlock, channels, bands, sizes, 0, stem=stem, time_pool=1, dynamic=design.dynamic_conv)


def strf_cnn(design: Architecture) -> ConvStack:
    pairs, features = design.sizes.strf_pairs, design.features
    return _stack(design, StrfConv(pairs, design.grid.rate, features.n_mels, bands_per_octave(features)))


class Strf(StackBranch):
    def __init__(self, design: Architecture) -> None:
        super().__init__(strf_cnn(design))


class Plain(StackBranch):
    def __init__(self, design: Architecture) -> None:
        first = nn.Conv2d(channels_of(design.compression), 2 * design.sizes.strf_pairs, 3, padding=1)
        super().__init__(_stack(design, first))
