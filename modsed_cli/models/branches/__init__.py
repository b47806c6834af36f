"""The branches of a detector, which turn its inputs into feature maps."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from modsed_cli.core.registry import Registry
from modsed_cli.models.convolution import ConvStack
from modsed_cli.models.front import Inputs
from modsed_cli.models.layers import Maps, Widths


class BranchOutput(NamedTuple):
    maps: Maps
    states: tuple[Tensor, ...] = ()  # what the temporal contrastive loss acts on


class Branch(nn.Module):
    """Turns a detector's inputs into feature maps. A subclass is built from an `Architecture`, and sets `widths`."""

    widths: Widths
    USES: ClassVar[tuple[str, ...]] = ()  # the optional keys of [model] and [finetune] that it reads

    def forward(self, inputs: Inputs) -> BranchOutput:
        raise NotImplementedError

    def load_pretrained(self) -> None:
        """Loads the weights of the pretrained model that the branch is built on, if there is one."""

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        """Returns the parameters that learn at the lower `tune_rate`."""
        return iter(())


class StackBranch(Branch):
    """A branch that consists of one convolution stack."""

    def __init__(self, cnn: ConvStack) -> None:
        super().__init__()
        self.cnn, self.widths = cnn, {1: cnn.width}

    def forward(self, inputs: Inputs) -> BranchOutput:
        return BranchOutput({1: self.cnn(inputs.standardised)})


BRANCHES: Registry[type[Branch]] = Registry("branch", __name__)
