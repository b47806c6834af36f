"""The branches of a detector, which turn its inputs into feature maps."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor, nn

from modsed_cli.models.convolution import ConvStack
from modsed_cli.models.front import Inputs
from modsed_cli.models.layers import Maps, Widths


class BranchOutput(NamedTuple):
    maps: Maps
    states: tuple[Tensor, ...] = ()  # what the temporal contrastive loss acts on


class Branch(nn.Module):
    """Built from an `Architecture`. `widths` says which maps it gives."""

    widths: Widths

    def forward(self, inputs: Inputs) -> BranchOutput:
        raise NotImplementedError

    def load_pretrained(self) -> None:
        """Before training, takes the weights of the pretrained model that it is made of, if there is one."""

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        """Those that learn at a lower rate."""
        return iter(())


class StackBranch(Branch):
    """A convolution stack alone."""

    def __init__(self, cnn: ConvStack) -> None:
        super().__init__()
        self.cnn, self.widths = cnn, {1: cnn.width}

    def forward(self, inputs: Inputs) -> BranchOutput:
        return BranchOutput({1: self.cnn(inputs.standardised)})
