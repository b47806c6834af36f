"""Saves and loads encoders and detectors as checkpoint files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import torch
from pydantic import Field
from torch import nn

from modsed_cli.config import limits
from modsed_cli.config.architecture import Architecture
from modsed_cli.config.decoding import Decoding
from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.schema import StrictModel, parse
from modsed_cli.config.settings import Amount, Features, Pretrain, Sizes
from modsed_cli.core.errors import ModsedError
from modsed_cli.models.detector import Detector, require_plugins
from modsed_cli.models.modvae import PretrainedEncoder
from modsed_cli.storage.checkpoints import Tensors, load, prefixed, save, under
from modsed_cli.storage.identity import Identity

M = TypeVar("M", bound=nn.Module)


def build_within_limit(build: Callable[[], M], source: object) -> M:
    """Builds a network, unless it has too many parameters. They are counted before any memory is allocated."""
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in build().parameters())
    if count > limits.PARAMETERS:
        raise ModsedError(f"{source}: a model of {count:,} parameters; the limit is {limits.PARAMETERS:,}.")
    return build()


def _restore(path: Path, build: Callable[[], M], tensors: Tensors) -> M:
    network = build_within_limit(build, path)
    try:
        network.load_state_dict(under("weights", tensors))
    except RuntimeError as error:
        raise ModsedError(f"{path} is damaged: its weights do not fit the model that it describes.") from error
    return network


class EncoderHeader(StrictModel):
    job: str  # digest of the settings
    data: str  # digest of the recordings
    features: Features
    sizes: Sizes
    pretrain: Pretrain
    fc: float

    @property
    def grid(self) -> FrameGrid:
        return FrameGrid(self.features, self.sizes)


@dataclass
class EncoderCheckpoint:
    header: EncoderHeader
    network: PretrainedEncoder
    trained_on: set[int]  # the file hashes of its recordings

    def save(self, path: Path) -> None:
        _save_model(path, "encoder", self.header, self.network, self.trained_on)

    @classmethod
    def load(cls, path: Path) -> Self:
        raw, tensors = load(path, "encoder")
        header = parse(EncoderHeader, raw, path)
        return cls(header, _restore(path, lambda: PretrainedEncoder(header.grid), tensors), _trained_on(tensors))


class DetectorHeader(StrictModel):
    job: str
    data: str
    architecture: Architecture
    decoding: Decoding
    fold: int | None = None
    started_from: tuple[Identity, ...] | None = None  # the pretrained encoders; None in version 1 checkpoints
    bands: dict[str, tuple[Amount, Amount]] = Field(default_factory=dict)  # in Hz, for the classes where it is known
    trained_in_bf16: bool = False  # detection may use bfloat16 only if training did


class FamiliarSounds(NamedTuple):
    """What a detector's training audio was like."""

    descriptions: torch.Tensor  # [clip, value]
    radius: torch.Tensor  # a clip that lies further than this from all of them is unfamiliar


@dataclass
class DetectorCheckpoint:
    header: DetectorHeader
    network: Detector
    trained_on: set[int]
    familiar: FamiliarSounds | None = None  # None before modsed 0.3

    def save(self, path: Path) -> None:
        familiar = prefixed("familiar", self.familiar._asdict()) if self.familiar else {}
        _save_model(path, "detector", self.header, self.network, self.trained_on, **familiar)

    @classmethod
    def load(cls, path: Path) -> Self:
        raw, tensors = load(path, "detector")
        header = parse(DetectorHeader, raw, path)
        if len(header.decoding.classes) != len(header.architecture.classes):
            raise ModsedError(f"{path} is damaged: its thresholds do not fit its classes.")
        require_plugins(header.architecture, path)
        network, familiar = _restore(path, lambda: Detector(header.architecture), tensors), under("familiar", tensors)
        return cls(header, network, _trained_on(tensors), FamiliarSounds(**familiar) if familiar else None)


def _save_model(
    path: Path, kind: str, header: StrictModel, network: nn.Module, trained_on: set[int], **more: torch.Tensor
) -> None:
    seen = {"trained_on": torch.tensor(sorted(trained_on), dtype=torch.int64)}
    save(path, kind, header.model_dump(mode="json"), prefixed("weights", network.state_dict()) | seen | more)


def _trained_on(tensors: Tensors) -> set[int]:
    return set(tensors.get("trained_on", torch.empty(0)).tolist())
