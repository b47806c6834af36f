"""What the user says about the columns of their tables."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Columns:
    """Each is a heading, or a number from 1 up. Those that are left out are found by their usual names."""

    label: str | None = None
    onset: str | None = None
    offset: str | None = None
    file: str | None = None
    duration: str | None = None
