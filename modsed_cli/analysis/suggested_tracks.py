"""Suggestions as tracks to correct. Each is known as model-labelled until a person changes or accepts it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Literal

from modsed_cli.analysis.suggestions import Suggestion
from modsed_cli.annotations.events import LABELLED, Event
from modsed_cli.annotations.writers import AnnotatedRecording, render
from modsed_cli.audio.finding import AudioFile
from modsed_cli.core.spans import Span, joined, shared
from modsed_cli.inference.run import Run
from modsed_cli.storage import outputs
from modsed_cli.storage.detection_hashes import DetectionText

TrackFormat = Literal["audacity", "raven"]
MICROSECOND = 1e-6


def _inside(events: Iterable[Event], spans: Sequence[Span], frame: float) -> Iterator[Event]:
    """A sliver that an edge leaves of an event would only have to be deleted."""
    for event in events:
        for span in shared([event[:2]], spans):
            if span == event[:2] or span[1] - span[0] >= frame:
                yield event._replace(onset=span[0], offset=span[1])


def _text(run: Run, stretches: Sequence[Suggestion], kind: TrackFormat) -> str:
    spans, top_hz = joined(each.span for each in stretches), stretches[0].top_hz
    events = list(_inside(sorted({event for each in stretches for event in each.events}), spans, 1 / run.grid.rate))
    if kind == "raven":
        events = [run.with_band(event, top_hz) for event in events]
    # Untouched copies are known by their text, so an empty track must differ from one that a person has emptied.
    marks = [Event(start, stop - MICROSECOND * (not events), LABELLED) for start, stop in spans]
    rows = sorted([*marks, *events], key=lambda row: row.onset)
    return render(kind, [AnnotatedRecording(stretches[0].recording.name, spans[-1][1], top_hz, rows)], exact=True)


def _free_path(folder: Path, recording: AudioFile, kind: TrackFormat, taken: set[str]) -> Path:
    """A later round is numbered as Raven numbers its tables, which leaves the recording's name plain to the readers."""
    endings = (
        f".Table.{number}.selections.txt" if kind == "raven" else f".Table.{number}.txt" if number > 1 else ".txt"
        for number in count(1)
    )
    paths = (folder / f"{recording.stem}{ending}" for ending in endings)
    return next(path for path in paths if path.name.casefold() not in taken and not os.path.lexists(path))


def write_tracks(
    run: Run, suggested: Sequence[Suggestion], folder: Path, kind: TrackFormat, label_names: set[str]
) -> dict[AudioFile, Path]:
    """A new file for each recording, under a name that no label file has yet."""
    by_recording, written = defaultdict(list), {}
    for each in suggested:
        by_recording[each.recording].append(each)
    for recording, stretches in by_recording.items():
        text, path = DetectionText(), _free_path(folder, recording, kind, label_names)
        content = text.add(_text(run, stretches, kind))
        text.remember()
        outputs.write(path, content, source=f"suggestions for {recording.name}", detection=True)
        written[recording] = path
    return written
