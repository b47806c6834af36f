"""Kothinti and Elhilali's encoders, with STRF as one more. They are one branch, so that their GRUs share a scan."""

from typing import cast

import torch
from torch import nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches.base import Branch, Encoded
from modsed_cli.models.branches.gated import gated_cnn
from modsed_cli.models.branches.strfnet import strf_cnn
from modsed_cli.models.encoder import Encoder, states_of
from modsed_cli.models.front import Heard


class Encoders(Branch):
    def __init__(self, design: Architecture) -> None:
        super().__init__()
        cnns = [gated_cnn(design) for _ in range(design.encoders)] + ([strf_cnn(design)] if design.strf else [])
        self.members = nn.ModuleList(Encoder(cnn, design.sizes) for cnn in cnns)
        first, last = {"both": (0, 2), "low": (0, 1), "high": (1, 2)}[design.band]
        self.band = slice(first * design.sizes.latent, last * design.sizes.latent)
        self.widths = {1: len(cnns) * (last - first) * design.sizes.latent}

    def forward(self, heard: Heard) -> Encoded:
        encoders = cast(list[Encoder], list(self.members))
        states = states_of(encoders, heard.standardised)
        means = [encoder.means(state)[..., self.band] for encoder, state in zip(encoders, states, strict=True)]
        return Encoded({1: torch.cat(means, -1)}, tuple(states))
