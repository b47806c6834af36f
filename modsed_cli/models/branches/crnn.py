"""The CNNs of DCASE's baselines, and Kothinti and Elhilali's encoders, which are built on one of them."""

from typing import cast

import torch
from torch import nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches import BRANCHES, Branch, BranchOutput, StackBranch
from modsed_cli.models.branches.strfnet import strf_cnn
from modsed_cli.models.convolution import ConvStack, ReluBlock, gated_stack
from modsed_cli.models.encoder import Encoder, states_of
from modsed_cli.models.front import Inputs, channels_of

TASK4B_DROPOUT = 0.2
TASK4B_BAND_POOLS = (5, 2, 2)


def gated_cnn(architecture: Architecture) -> ConvStack:
    inputs = channels_of(architecture.compression)
    return gated_stack(
        inputs, architecture.features.n_mels, architecture.sizes, architecture.dropout, architecture.dynamic_conv
    )


@BRANCHES.register("gated")
class Gated(StackBranch):
    USES = "channels", "strided", "dynamic_conv", "pcen"

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(gated_cnn(architecture))


@BRANCHES.register("encoders")
class Encoders(Branch):
    USES = "channels", "cells", "latent", "band", "strided", "dynamic_conv", "pcen"

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        cnns = [gated_cnn(architecture) for _ in range(architecture.encoders)]
        if architecture.strf:
            cnns.append(strf_cnn(architecture))
        self.members = nn.ModuleList(Encoder(cnn, architecture.sizes) for cnn in cnns)
        first, last = {"both": (0, 2), "low": (0, 1), "high": (1, 2)}[architecture.band]
        self.band = slice(first * architecture.sizes.latent, last * architecture.sizes.latent)
        self.widths = {1: len(cnns) * (last - first) * architecture.sizes.latent}

    def forward(self, inputs: Inputs) -> BranchOutput:
        encoders = cast(list[Encoder], list(self.members))
        states = states_of(encoders, inputs.standardised)
        means = [encoder.means(state)[..., self.band] for encoder, state in zip(encoders, states, strict=True)]
        return BranchOutput({1: torch.cat(means, -1)}, tuple(states))


@BRANCHES.register("task4b")
class Task4b(StackBranch):
    USES = "task4b_channels", "dynamic_conv", "pcen"

    def __init__(self, architecture: Architecture) -> None:
        sizes, bands, dynamic = architecture.sizes, architecture.features.n_mels, architecture.dynamic_conv
        channels = (channels_of(architecture.compression), *[sizes.task4b_channels] * len(TASK4B_BAND_POOLS))
        super().__init__(
            ConvStack(ReluBlock, channels, bands, sizes, TASK4B_DROPOUT, band_pools=TASK4B_BAND_POOLS, dynamic=dynamic)
        )
