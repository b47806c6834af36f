"""The DCASE baseline's CNN."""

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches.base import StackBranch
from modsed_cli.models.convolution import ConvStack, gated_stack
from modsed_cli.models.front import channels_of


def gated_cnn(design: Architecture) -> ConvStack:
    inputs = channels_of(design.compression)
    return gated_stack(inputs, design.features.n_mels, design.sizes, design.dropout, design.dynamic_conv)


class Gated(StackBranch):
    def __init__(self, design: Architecture) -> None:
        super().__init__(gated_cnn(design))
