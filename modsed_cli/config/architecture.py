"""The models that `--model` names, and what a checkpoint must hold for its network to be built again."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from modsed_cli.config import limits
from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.schema import StrictModel, Tables
from modsed_cli.config.settings import Features, LatentBand, Positive, Sizes, Width
from modsed_cli.core.registry import Registry

Family = Literal["whisper", "wav2vec2", "ast", "timm", "window"]
Compression = Literal["log", "linear", "pcen"]


@dataclass(frozen=True)
class ModelSpec:
    """A detector's branches and their join, under a name that `--model` takes."""

    branches: tuple[str, ...]
    join: str = "gru"
    losses: tuple[str, ...] = ()  # loss terms that it adds to any recipe's
    join_needs: tuple[str, ...] = ()  # branches that stay when a pretrained model replaces the others
    cells: str | int = "cells"  # the GRU join's cells in each direction: a key of [model], or a number
    layers: int = 1  # of the GRU join
    takes_encoders: bool = False  # whether it takes ModVAE encoders, and an STRF encoder beside them
    linear_mels: bool = False
    attention: bool = False  # DCASE's output layers, in place of the soft-label systems'
    linear_on_soft_labels: bool = False  # with soft labels alone, its scores have no sigmoid

    def cells_for(self, sizes: Sizes) -> int:
        return getattr(sizes, self.cells) if isinstance(self.cells, str) else self.cells


MODELS: Registry[ModelSpec] = Registry("model")
MODELS.add("multi-crnn", ModelSpec((), takes_encoders=True, attention=True))
MODELS.add("baseline", ModelSpec(("gated",), layers=2, attention=True))
MODELS.add("tb-strfnet", ModelSpec(("strf", "plain"), cells="strf_cells", layers=2))
MODELS.add("plain-branch", ModelSpec(("plain",), cells="strf_cells", layers=2))
MODELS.add("task4b-baseline", ModelSpec(("task4b",), cells=32, linear_mels=True, linear_on_soft_labels=True))
MODELS.add(
    "pyramid", ModelSpec(("residual",), "pyramid", join_needs=("spectrum",), takes_encoders=True, attention=True)
)


class PluginPart(StrictModel):
    """A part of a run that a plug-in defines. It is only named here, so opening a checkpoint never runs code."""

    kind: str
    name: str
    plugin: str  # its file or package, for messages
    source: str  # a digest of the plug-in's code
    settings: Tables = Field(default_factory=dict)


class LayerShape(StrictModel):
    width: Width
    inner: Annotated[int, Field(ge=1, le=2**16)]
    heads: Width
    epsilon: Positive
    norm_first: bool


class Window(StrictModel):
    """How a model from an ONNX or TFLite file is run."""

    rate: int = Field(ge=1000, le=2**22)
    top_hz: Positive  # it hears nothing higher
    samples: int = Field(ge=1, le=2**26)
    hop: int = Field(ge=1)  # the samples in the middle of a window that its output stands for
    output: str
    time_axis: int = Field(ge=0, le=1)
    steps: int = Field(ge=1)


class Embedding(StrictModel):
    """A pretrained model that a detector uses as a branch."""

    source: str
    kind: Family
    revision: str = ""  # the hub's commit
    weights: str = ""  # the digest of the weights
    tuned: int = Field(0, ge=0, le=128)  # how many of its top layers are finetuned
    network: str = Field("", pattern=r"^\w*( [\d.]+)?$")  # timm's name for an image network, or a known window model's
    # These describe an audio model's cached embeddings, which have one row for each time step.
    width: int = Field(0, ge=0, le=2**17)
    layers: int = Field(0, ge=0, le=128)  # how many layers a row holds; 0 for the last layer alone
    row_seconds: Positive = 1
    stride: Literal[1, 4, 16] = 1  # the output frames for which the branch reads one row
    layer_shape: LayerShape | None = None  # of the tuned layers
    window: Window | None = None

    @property
    def branch(self) -> str:
        return "image" if self.kind == "timm" else "layer-mix" if self.layers else "last-layer"

    @property
    def identity(self) -> dict[str, Any]:
        """The key of the cached embeddings. It depends on the weights, and not on their name or folder."""
        keys = {"layers", "weights"} if self.weights else {"revision"}  # version 1 kept the digest in `revision`
        keys |= {"window"} if self.window else set()
        return self.model_dump(mode="json", include={"kind", "width", "row_seconds", *keys})

    def rows_at(self, frames: np.ndarray, frame_rate: float) -> np.ndarray:
        """Returns the index of the cached row at the centre of each `stride` of a clip's output frames."""
        return ((frames[..., :: self.stride] + self.stride / 2) / frame_rate / self.row_seconds).astype(np.int64)


class Architecture(StrictModel):
    features: Features
    sizes: Sizes
    classes: Annotated[tuple[str, ...], Field(min_length=1, max_length=limits.CLASSES)]
    model: str = "multi-crnn"
    head: str = "frames"
    encoders: int = Field(3, ge=0, le=16)
    band: LatentBand = "both"
    strf: bool = False
    dynamic_conv: bool = False
    pcen: bool = False
    embedding: Embedding | None = None
    embeddings_only: bool = False
    dropout: float = Field(0.5, ge=0, le=0.9)
    linear_output: bool = False
    members: int = Field(1, ge=1, le=limits.MEMBERS)  # networks of this shape, whose outputs are averaged
    cleans_input: bool = False  # of upsampling and near-silence. Models from before 0.3 do not, and keep their events
    plugins: tuple[PluginPart, ...] = ()

    def settings_of(self, kind: str, name: str) -> Tables:
        """Returns the keyword arguments of a plug-in's part."""
        return next((part.settings for part in self.plugins if (part.kind, part.name) == (kind, name)), {})

    @property
    def grid(self) -> FrameGrid:
        return FrameGrid(self.features, self.sizes)

    @property
    def spec(self) -> ModelSpec:
        return MODELS[self.model]

    @property
    def is_fused(self) -> bool:
        """Whether the pretrained model corrects the network's scores, in place of being one of its branches."""
        return bool(self.embedding and self.embedding.window) and self.head == "events" and not self.embeddings_only

    @property
    def branches(self) -> list[str]:
        """The names of the branches, in the order of their weights."""
        encoders = ["encoders"] if self.spec.takes_encoders and (self.encoders or self.strf) else []
        learned = [] if self.embeddings_only else [*encoders, *self.spec.branches]
        pretrained = [self.embedding.branch] if self.embedding and not self.is_fused else []
        return [*self.spec.join_needs, *learned, *pretrained]

    @property
    def cached_embedding(self) -> Embedding | None:
        """The pretrained model if its input is the audio itself, not the log-mels. Its embeddings are then cached."""
        return self.embedding if self.embedding and self.embedding.width else None

    @property
    def compression(self) -> Compression:
        return "pcen" if self.pcen else "linear" if self.spec.linear_mels else "log"
