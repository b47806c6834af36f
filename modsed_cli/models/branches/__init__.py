"""The branches that a detector can have."""

from collections.abc import Callable

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.branches import (
    encoders,
    gated,
    image,
    last_layer,
    layer_mix,
    residual,
    spectrum,
    strfnet,
    task4b,
)
from modsed_cli.models.branches.base import Branch

BRANCHES: dict[str, Callable[[Architecture], Branch]] = {
    "encoders": encoders.Encoders,
    "gated": gated.Gated,
    "strf": strfnet.Strf,
    "plain": strfnet.Plain,
    "task4b": task4b.Task4b,
    "spectrum": spectrum.Spectrum,
    "residual": residual.ResidualCnn,
    "last-layer": last_layer.LastLayer,
    "layer-mix": layer_mix.LayerMix,
    "image": image.ImageNetwork,
}
