"""Where `detect` puts what it found."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TextIO

from modsed_cli.annotations.events import Event
from modsed_cli.annotations.writers import OUTPUT_ENDINGS, AnnotatedRecording, text_parts
from modsed_cli.audio.finding import AudioFile
from modsed_cli.core.hashes import hash_file
from modsed_cli.core.logs import log
from modsed_cli.inference.run import Run
from modsed_cli.storage import outputs
from modsed_cli.storage.detection_hashes import DetectionText
from modsed_cli.surveys.detections import CoveredRecording
from modsed_cli.surveys.request import Request

IN_MEMORY_BYTES = 2**20
Marked = tuple[AnnotatedRecording, Sequence[str]]  # with the marks that the recording is known by


def boxed(event: Event, run: Run, top_hz: float) -> Event:
    """With its class's frequency range, as far as the run knows it and the recording reaches."""
    low, high = run.bands.get(event.label, (0, 0))
    return event._replace(low_hz=low, high_hz=min(high, top_hz)) if low < min(high, top_hz) else event


def deliver(target: Path | TextIO, found: Iterable[Marked], request: Request, force: bool, named: bool = False) -> None:
    """Writes labels as they come, so that they are known as model-labelled until somebody edits them."""
    found, text, telling = iter(found), DetectionText(), False
    if not (first := next(found, None)):
        return
    sources, coverage = [], []

    def noted() -> Iterator[tuple[AnnotatedRecording, Iterable[Event]]]:
        nonlocal telling
        for each, marks in chain([first], found):
            telling |= any(event.onset > 0 or event.offset < each.seconds for event in each.events)
            if isinstance(target, Path):
                sources.append(marks)
                coverage.append(CoveredRecording.of(each, by_path=named and request.format == "raven"))
            yield each, each.events

    parts = map(text.add, text_parts(request.format, noted(), request.layout(named)))
    if not isinstance(target, Path):
        target.writelines(parts)
    else:
        with SpooledTemporaryFile(IN_MEMORY_BYTES) as whole:  # a killed survey leaves nothing beside its table
            for part in parts:
                whole.write(part.encode())
            whole.seek(0)
            with (
                outputs.replacing(target, force, source=sources, detection=True, about=coverage) as partial,
                partial.open("wb") as file,
            ):
                shutil.copyfileobj(whole, file)
    if telling:
        text.remember()
    elif isinstance(target, Path) and outputs.is_untouched(target):
        text.remember(only_as=target.name)


class Destination:
    """One recording's own files. One that is kept is named, and does not hold back the others."""

    def __init__(self, request: Request, recording: AudioFile, marks: Sequence[str]) -> None:
        self.request, self.recording, self.marks = request, recording, marks
        self._labels = self._file(request.out if request.out_is_folder else None, OUTPUT_ENDINGS[request.format])
        self.kept = False

    def _file(self, folder: Path | None, ending: str, channel: int | None = None) -> Path | None:
        part = f".ch{channel}" if channel and self.request.channel == "each" else ""
        return folder / f"{self.recording.stem}{part}{ending}" if folder else None

    def check_labels(self) -> None:
        """Raises `OtherSource` before any work, if the label file is that of a namesake."""
        if self._labels and self.marks and outputs.is_untouched(self._labels):
            outputs.check(self._labels, self.request.force, source=[self.marks], detection=True)

    def extras(self, channels: Sequence[int | None]) -> list[int | None]:
        """The fingerprints of the score files and the plots, as far as they are asked for."""
        kinds = (self.request.scores, ".tsv"), (self.request.plots, ".png")
        paths = [self._file(*kind, channel) for channel in channels for kind in kinds]
        return [hash_file(path) if path.is_file() else None for path in paths if path]

    def write_labels(self, found: AnnotatedRecording) -> None:
        if self._labels:
            with self._unless_kept():
                deliver(self._labels, [(found, self.marks)], self.request, self.request.force)

    def write_scores(self, text: Iterable[str], channel: int | None) -> None:
        path = self._file(self.request.scores, ".tsv", channel)
        assert path
        source = [[f"scores {mark}" for mark in self.marks]]  # or they could replace a table of the same name
        with (
            self._unless_kept(),
            outputs.replacing(path, self.request.force, source=source) as partial,
            partial.open("w", encoding="utf-8", newline="") as file,
        ):
            file.writelines(text)

    def write_plot(self, png: bytes, channel: int | None) -> None:
        path = self._file(self.request.plots, ".png", channel)
        assert path
        with self._unless_kept():
            outputs.write(path, png, self.request.force, source=[self.marks])

    @contextmanager
    def _unless_kept(self) -> Iterator[None]:
        try:
            yield
        except outputs.Kept as error:
            log.error(str(error))
            self.kept = True
