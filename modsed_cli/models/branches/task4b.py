"""The CNN of DCASE's task 4b baseline."""

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches.base import StackBranch
from modsed_cli.models.convolution import ConvStack, ReluBlock
from modsed_cli.models.front import channels_of

DROPOUT = 0.2
BAND_POOLS = (5, 2, 2)


class Task4b(StackBranch):
    def __init__(self, design: Architecture) -> None:
        sizes, bands, dynamic = design.sizes, design.features.n_mels, design.dynamic_conv
        channels = (channels_of(design.compression), *[sizes.task4b_channels] * len(BAND_POOLS))
        super().__init__(ConvStack(ReluBlock, channels, bands, sizes, DROPOUT, band_pools=BAND_POOLS, dynamic=dynamic))
