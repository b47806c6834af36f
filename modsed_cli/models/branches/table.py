"""The branches that a detector can have."""

from collections.abc import Callable

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches import Branch, residual, strfnet
from modsed_cli.models.branches.crnn import Encoders, Gated, Task4b
from modsed_cli.models.branches.pretrained import ImageNetwork, LastLayer, LayerMix
from modsed_cli.models.branches.residual import Spectrum

BRANCHES: dict[str, Callable[[Architecture], Branch]] = {
    "encoders": Encoders,
    "gated": Gated,
    "strf": strfnet.Strf,
    "plain": strfnet.PlainCnn,
    "task4b": Task4b,
    "spectrum": Spectrum,
    "residual": residual.ResidualCnn,
    "last-layer": LastLayer,
    "layer-mix": LayerMix,
    "image": ImageNetwork,
}
