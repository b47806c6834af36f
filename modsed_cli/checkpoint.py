"""Weights on disk: safetensors with a versioned JSON header and a checksum. Nothing is unpickled."""

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import safetensors.torch
import torch
from pydantic import Field
from torch import Tensor, nn

from modsed_cli import files
from modsed_cli.config import limits
from modsed_cli.config.architecture import Architecture
from modsed_cli.config.decoding import Decoding
from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.schema import StrictModel, parse
from modsed_cli.config.settings import Amount, Features, Pretrain, Sizes
from modsed_cli.errors import ModsedError
from modsed_cli.identity import Identity
from modsed_cli.migration import renamed_from_version_1
from modsed_cli.models.detector import Detector
from modsed_cli.models.modvae import Pretrained

VERSION = 2
Tensors = dict[str, Tensor]
M = TypeVar("M", bound=nn.Module)


def _checksum(header: str, tensors: Mapping[str, Tensor]) -> str:
    crc = zlib.crc32(header.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].numpy().tobytes(), zlib.crc32(name.encode(), crc))
    return f"{crc:08x}"


def save(path: Path, kind: str, header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    text = json.dumps(header)
    metadata = {"format": f"modsed-{kind}", "version": str(VERSION), "header": text, "crc32": _checksum(text, plain)}
    files.write(path, safetensors.torch.save(plain, metadata))


def load(path: Path, kind: str) -> tuple[dict[str, Any], Tensors]:
    if path.stat().st_size > 24 * limits.PARAMETERS:  # a training state holds six copies of the weights
        raise ModsedError(f"{path} is too large for a model of at most {limits.PARAMETERS:,} parameters.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != f"modsed-{kind}":
                raise ModsedError(f"{path} is not a modsed {kind} checkpoint.")
            if int(metadata["version"]) > VERSION:
                raise ModsedError(f"{path} has format version {metadata['version']}, from a newer modsed. Upgrade.")
            # Copies, since Windows cannot replace a file while tensors are mapped from it.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if _checksum(metadata["header"], tensors) != metadata["crc32"]:
            raise ValueError("its checksum is wrong")
        if metadata["version"] == "1":
            tensors = renamed_from_version_1(tensors)
        return json.loads(metadata["header"]), tensors
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError) as error:
        raise ModsedError(f"{path} is damaged, or not a modsed checkpoint ({error}).") from error


def header_of(path: Path) -> dict[str, Any]:
    """Without the weights, and so unchecked. It is empty if the file cannot be read."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            return json.loads(file.metadata()["header"])
    except (safetensors.SafetensorError, OSError, KeyError, ValueError, TypeError):
        return {}


def identity_of(path: Path) -> Identity | None:
    return Identity.in_header(header_of(path)) if path.exists() else None


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}


def build_within_limit(build: Callable[[], M], source: object) -> M:
    """Sizes a network up before any memory is spent on it."""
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
    network: Pretrained
    trained_on: set[int]  # fingerprints of audio files

    def save(self, path: Path) -> None:
        _save_model(path, "encoder", self.header, self.network, self.trained_on)

    @classmethod
    def load(cls, path: Path) -> Self:
        raw, tensors = load(path, "encoder")
        header = parse(EncoderHeader, raw, path)
        return cls(header, _restore(path, lambda: Pretrained(header.grid), tensors), _trained_on(tensors))


class DetectorHeader(StrictModel):
    job: str
    data: str
    architecture: Architecture
    decoding: Decoding
    fold: int | None = None
    started_from: tuple[Identity, ...] | None = None  # the pretrained encoders; version 1 does not say
    bands: dict[str, tuple[Amount, Amount]] = Field(default_factory=dict)  # in Hz, for the classes where it is known
    trained_in_bf16: bool = False  # only then may detection use it


@dataclass
class DetectorCheckpoint:
    header: DetectorHeader
    network: Detector
    trained_on: set[int]

    def save(self, path: Path) -> None:
        _save_model(path, "detector", self.header, self.network, self.trained_on)

    @classmethod
    def load(cls, path: Path) -> Self:
        raw, tensors = load(path, "detector")
        header = parse(DetectorHeader, raw, path)
        if len(header.decoding.classes) != len(header.architecture.classes):
            raise ModsedError(f"{path} is damaged: its thresholds do not fit its classes.")
        return cls(header, _restore(path, lambda: Detector(header.architecture), tensors), _trained_on(tensors))


def _save_model(path: Path, kind: str, header: StrictModel, network: nn.Module, trained_on: set[int]) -> None:
    seen = {"trained_on": torch.tensor(sorted(trained_on), dtype=torch.int64)}
    save(path, kind, header.model_dump(mode="json"), prefixed("weights", network.state_dict()) | seen)


def _trained_on(tensors: Tensors) -> set[int]:
    return set(tensors.get("trained_on", torch.empty(0)).tolist())
