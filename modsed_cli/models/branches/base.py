"""What every branch takes and gives."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor, nn

from modsed_cli.models.convolution import ConvStack
from modsed_cli.models.front import Heard
from modsed_cli.models.maps import Maps, Widths


class Encoded(NamedTuple):
    maps: Maps
    states: tuple[Tensor, ...] = ()  # what the temporal contrastive loss acts on


class Branch(nn.Module):
    """Built from an `Architecture`. `widths` says which maps it gives."""

    widths: Widths

    def forward(self, heard: Heard) -> Encoded:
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

    def forward(self, heard: Heard) -> Encoded:
        return Encoded({1: self.cnn(heard.standardised)})
