"""What `detect` is asked to do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from modsed_cli.annotations.writers import OutputFormat, TableLayout
from modsed_cli.audio.clock import Clock
from modsed_cli.core.errors import UsageError
from modsed_cli.core.logs import log
from modsed_cli.inference.run import Run
from modsed_cli.inference.selection import Selection
from modsed_cli.surveys.clips import ClipChoice

Channel = int | Literal["each"] | None  # from 1; by default the channels are averaged


@dataclass(frozen=True)
class Request:
    format: OutputFormat = "tsv"
    out: Path | None = None
    out_is_folder: bool = False  # with a file for each recording
    channel: Channel = None
    selection: Selection = field(default_factory=Selection)
    confidence: bool = False  # a fifth column in a TSV
    clock: Clock = field(default_factory=Clock)
    clock_column: bool = False
    scores: Path | None = None  # a folder for frame scores
    plots: Path | None = None
    clips: ClipChoice | None = None
    force: bool = False

    def __post_init__(self) -> None:
        if self.format == "audacity" and (self.channel == "each" or self.clock_column):
            raise UsageError("The audacity format has no place for channels or clock times. Choose another.")

    def layout(self, named: bool = False) -> TableLayout:
        return TableLayout(self.confidence, named=named, channels=self.channel == "each", clock=self.clock_column)

    def note_unknown_bands(self, run: Run) -> None:
        if self.format == "raven" and not run.bands:
            log.info("This run does not know its classes' frequency ranges, so the boxes span the whole band.")


def wants_clock(asked: bool, kind: OutputFormat, clock: Clock) -> bool:
    """A pattern or a zone asks for the column too, where the format has a place for it."""
    return asked or (kind != "audacity" and clock != Clock())
