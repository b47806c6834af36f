"""Which recordings a file of detections covers. Its rows cannot tell: they lack lengths, and often silent files."""

from pathlib import Path
from typing import NamedTuple

from modsed_cli.annotations.writers import AnnotatedRecording
from modsed_cli.storage import outputs


class Heard(NamedTuple):
    """As the record of outputs keeps it."""

    name: str
    seconds: float
    start: str  # in ISO 8601, or empty
    path: str  # only where the table names its recordings by their paths

    @classmethod
    def of(cls, found: AnnotatedRecording, by_path: bool) -> "Heard":
        return cls(found.name, found.seconds, found.start.isoformat() if found.start else "", found.path * by_path)


def heard_for(table: Path) -> list[tuple[Heard, str]]:
    """Each with a mark of its content. It holds also after a person has corrected the table."""
    entry = outputs.origin(table)
    if not entry or not entry.about:
        return []
    return [(Heard(*each), marks[0]) for each, marks in zip(entry.about, entry.source, strict=True)]
