"""The ways to join a detector's branches."""

from collections.abc import Callable

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.joins import gru, pyramid
from modsed_cli.models.joins.base import Join
from modsed_cli.models.maps import Widths

JOINS: dict[str, Callable[[Architecture, list[Widths]], Join]] = {
    "gru": gru.GruJoin,
    "pyramid": pyramid.PyramidJoin,
}
