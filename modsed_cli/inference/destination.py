"""Where `detect` puts what it found."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from modsed_cli import files, outputs
from modsed_cli.config.settings import Smoothing
from modsed_cli.console import log
from modsed_cli.data.labels.writers import ENDINGS, Format, Labelled, render
from modsed_cli.outputs import copies


@dataclass(frozen=True)
class Request:
    format: Format = "tsv"
    out: Path | None = None
    out_is_folder: bool = False
    channel: int | None = None
    threshold: float | None = None
    smoothing: Smoothing | None = None
    confidence: bool = False
    scores: Path | None = None
    plots: Path | None = None
    force: bool = False


class Recording(NamedTuple):
    name: str
    stem: str  # names its own files
    path: Path


def deliver(
    path: Path | None, found: Sequence[Labelled], request: Request, source: outputs.Source, force: bool
) -> None:
    """Writes labels, or prints them, so that they are known as model-labelled until somebody edits them."""
    text = render(request.format, found, request.confidence)
    if path:
        outputs.write(path, text, force, source=source, detection=True)
    else:
        sys.stdout.write(text)
    if any(event.onset > 0 or event.offset < each.seconds for each in found for event in each.events):
        copies.remember(text)
    elif path and outputs.is_untouched(path):
        copies.remember(text, only_as=path.name)


class Destination:
    """One recording's own files. One that is kept is named, and does not hold back the others."""

    def __init__(self, request: Request, recording: Recording, marks: Sequence[str]) -> None:
        self.request, self.recording, self.marks = request, recording, marks
        self.kept = False
        self._labels = self._file(request.out if request.out_is_folder else None, ENDINGS[request.format])
        self._scores, self._plot = self._file(request.scores, ".tsv"), self._file(request.plots, ".png")

    def _file(self, folder: Path | None, ending: str) -> Path | None:
        return folder / f"{self.recording.stem}{ending}" if folder else None

    def check_labels(self) -> None:
        """Raises `OtherSource` before any work, if the label file is that of a namesake."""
        if self._labels and self.marks and outputs.is_untouched(self._labels):
            outputs.check(self._labels, self.request.force, source=[self.marks], detection=True)

    def extras(self) -> list[int | None]:
        """The fingerprints of the score file and the plot, as far as they are asked for."""
        return [files.fingerprint(path) if path.is_file() else None for path in (self._scores, self._plot) if path]

    def write_labels(self, found: Labelled) -> None:
        if self._labels:
            with self._unless_kept():
                deliver(self._labels, [found], self.request, [self.marks], self.request.force)

    def write_scores(self, text: Iterable[str]) -> None:
        assert self._scores
        source = [[f"scores {mark}" for mark in self.marks]]  # or they could replace a table of the same name
        with (
            self._unless_kept(),
            outputs.replacing(self._scores, self.request.force, source=source) as partial,
            partial.open("w", encoding="utf-8") as file,
        ):
            file.writelines(text)

    def write_plot(self, png: bytes) -> None:
        assert self._plot
        with self._unless_kept():
            outputs.write(self._plot, png, self.request.force, source=[self.marks])

    @contextmanager
    def _unless_kept(self) -> Iterator[None]:
        try:
            yield
        except outputs.Kept as error:
            log.error(str(error))
            self.kept = True
