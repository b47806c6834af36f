"""Finds what there is to probe: a project's pretrained encoders, and a run's encoders and STRF kernels."""

import copy
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from modsed_cli.config.project import Project
from modsed_cli.evaluation.ripples import Response, probe, probe_pretrained, untrained_control
from modsed_cli.models.checkpoints import DetectorCheckpoint, EncoderCheckpoint
from modsed_cli.models.detector import Detector
from modsed_cli.models.encoder import Encoder, states_of
from modsed_cli.models.strf import StrfConv
from modsed_cli.runtime.devices import CPU
from modsed_cli.storage import workspace


class Probed(NamedTuple):
    encoders: list[Response]
    controls: list[Response]  # plain VAEs, and an untrained encoder


def load_pretrained(project: Project) -> dict[str, EncoderCheckpoint]:
    """With cross-validation, the first fold's."""
    folders = [
        workspace.encoder_folder(project, kind, fc)
        for kind in workspace.ENCODER_KINDS.values()
        for fc in workspace.pretrained_cutoffs(project, kind)
    ]
    return {
        folder.name: EncoderCheckpoint.load(workspace.in_fold(folder, project.folds[0]) / workspace.MODEL)
        for folder in folders
    }


def probe_all(pretrained: dict[str, EncoderCheckpoint], device: torch.device = CPU) -> Probed:
    probed = Probed([], [])
    for name, each in pretrained.items():
        each.network.to(device)
        if each.header.pretrain.prior == "modulation":
            probed.encoders.append(probe_pretrained(name, each.header.fc, each.network, each.header.grid))
        else:
            probed.controls.append(probe_pretrained(name, None, each.network, each.header.grid))
    if first := next(iter(pretrained.values()), None):
        probed.controls.append(untrained_control(first.network, first.header.grid))
    return probed


def probe_finetuned(member: DetectorCheckpoint, device: torch.device = CPU) -> list[Response]:
    """The run's encoders as finetuning left them."""
    network, architecture = copy.deepcopy(member.network).eval().to(device), member.header.architecture

    def means(encoder: Encoder, decibels: Tensor) -> Tensor:
        return encoder.means(states_of([encoder], network.front(decibels))[0])

    level = float(network.front.mean[0].mean())
    return [
        probe(f"finetuned encoder {number}", None, partial(means, encoder), level, architecture.grid, device)
        for number, encoder in enumerate(network.encoders[: architecture.encoders], 1)
    ]


def strf_before_and_after(member: DetectorCheckpoint) -> tuple[StrfConv, StrfConv] | None:
    """Rates and scales start on a fixed grid, so a new network shows where training began."""
    layers = [
        layer
        for network in (Detector(member.header.architecture), member.network)
        for layer in network.modules()
        if isinstance(layer, StrfConv)
    ]
    return (layers[0], layers[1]) if layers else None
