"""The models that `--model` names: their branches, and how these are joined."""

from collections.abc import Callable
from dataclasses import dataclass

from modsed_cli.config.settings import ModelName, Sizes


@dataclass(frozen=True)
class Blueprint:
    branches: tuple[str, ...]
    join: str = "gru"
    join_needs: tuple[str, ...] = ()  # branches that stay when a pretrained model replaces the others
    cells: Callable[[Sizes], int] = lambda sizes: sizes.cells  # of the GRU join, each way
    layers: int = 1
    takes_encoders: bool = False  # ModVAE encoders, and STRF as one more
    linear_mels: bool = False
    attention: bool = False  # DCASE's output layers, in place of the soft-label systems'


BLUEPRINTS: dict[ModelName, Blueprint] = {
    "multi-crnn": Blueprint((), takes_encoders=True, attention=True),
    "baseline": Blueprint(("gated",), layers=2, attention=True),
    "tb-strfnet": Blueprint(("strf", "plain"), cells=lambda sizes: sizes.strf_cells, layers=2),
    "plain-branch": Blueprint(("plain",), cells=lambda sizes: sizes.strf_cells, layers=2),
    "task4b-baseline": Blueprint(("task4b",), cells=lambda _: 32, linear_mels=True),
    "pyramid": Blueprint(("residual",), "pyramid", ("spectrum",), takes_encoders=True, attention=True),
}
