"""What a checkpoint must say for its network to be built again."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from modsed_cli.config import limits
from modsed_cli.config.blueprints import BLUEPRINTS, Blueprint
from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.schema import Table
from modsed_cli.config.settings import Band, Features, HeadName, ModelName, Positive, Sizes, Width

Compression = Literal["log", "linear", "pcen"]


class Embedding(Table):
    """A pretrained model whose outputs join the encoders'."""

    source: str
    kind: Literal["ast", "whisper"]
    width: Width
    row_seconds: Positive
    revision: str = ""

    def rows_at(self, frames: np.ndarray, frame_rate: float) -> np.ndarray:
        """The row under the centre of each of a clip's output frames."""
        return ((frames + 0.5) / frame_rate / self.row_seconds).astype(np.int64)


class Architecture(Table):
    features: Features
    sizes: Sizes
    classes: Annotated[tuple[str, ...], Field(min_length=1, max_length=limits.CLASSES)]
    model: ModelName = "multi-crnn"
    head: HeadName = "frames"
    encoders: int = Field(3, ge=0, le=16)
    band: Band = "both"
    strf: bool = False
    dynamic_conv: bool = False
    pcen: bool = False
    embedding: Embedding | None = None
    dropout: float = Field(0.5, ge=0, le=0.9)
    linear_output: bool = False

    @property
    def grid(self) -> FrameGrid:
        return FrameGrid(self.features, self.sizes)

    @property
    def blueprint(self) -> Blueprint:
        return BLUEPRINTS[self.model]

    @property
    def branches(self) -> list[str]:
        """Their names in `models.branches`."""
        encoders = ["encoders"] if self.blueprint.takes_encoders and (self.encoders or self.strf) else []
        return [*encoders, *self.blueprint.branches, *(["last-layer"] if self.embedding else [])]

    @property
    def compression(self) -> Compression:
        return "pcen" if self.pcen else "linear" if self.blueprint.linear_mels else "log"
