"""Identifies what a stored thing was made from, to tell whether a command can reuse it."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self


class Identity(NamedTuple):
    """The digests of the settings and the data that made features, an encoder or a run."""

    settings: str
    data: str

    @classmethod
    def in_header(cls, header: Mapping[str, Any]) -> Self:
        return cls(header.get("job", ""), header.get("data", ""))

    def as_header(self) -> dict[str, str]:
        return {"job": self.settings, "data": self.data}


class Status(NamedTuple):
    state: Literal["there", "stale", "missing"]
    difference: str = ""  # what a stale thing was made with


def status(stored: Identity | None, wanted: Identity) -> Status:
    if stored is None:
        return Status("missing")
    if stored.settings != wanted.settings:
        return Status("stale", "other settings")
    if stored.data != wanted.data:
        return Status("stale", "other recordings or labels")
    return Status("there")
