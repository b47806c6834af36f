"""Events as text, in every format that the readers read back."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from modsed_cli.data.labels.events import Event
from modsed_cli.data.labels.table import FORMULA_STARTS

Format = Literal["tsv", "csv", "json", "audacity", "raven"]
ENDINGS = {"tsv": ".tsv", "csv": ".csv", "json": ".json", "audacity": ".txt", "raven": ".Table.1.selections.txt"}
ONE_RECORDING_A_FILE = ("audacity", "raven")


class Labelled(NamedTuple):
    name: str
    seconds: float
    top_hz: float
    events: Sequence[Event]
    channel: int = 1
    path: str = ""  # where Raven finds the recording; by default its name


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(FORMULA_STARTS) else cell for cell in row]
        for row in rows
    )
    return out.getvalue()


def tsv_text(rows: Iterable[Sequence[object]]) -> str:
    def cell(text: str) -> str:
        return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text

    return "".join("\t".join(cell(str(value)) for value in row) + "\n" for row in rows)


def _dcase_rows(recordings: Iterable[Labelled], confidence: bool) -> Iterator[list[str]]:
    header = ["filename", "onset", "offset", "event_label", "confidence"][: 4 + confidence]
    yield header
    for recording in recordings:
        rows = [[f"{e.onset:.3f}", f"{e.offset:.3f}", e.label, f"{e.confidence:.3f}"] for e in recording.events]
        for row in rows or [["", "", "", ""]]:
            yield [recording.name, *row][: len(header)]


def _raven_rows(recording: Labelled) -> Iterator[list[object]]:
    times, band = ["Begin Time (s)", "End Time (s)"], ["Low Freq (Hz)", "High Freq (Hz)"]
    yield ["Selection", "View", "Channel", *times, *band, "Annotation", "Confidence"]
    for number, event in enumerate(recording.events, 1):
        box = [f"{event.onset:.3f}", f"{event.offset:.3f}", "0.0", f"{recording.top_hz:.1f}"]
        yield [number, "Spectrogram 1", recording.channel, *box, event.label, f"{event.confidence:.3f}"]


def _json_recording(recording: Labelled) -> dict[str, object]:
    events = [
        {"onset": round(onset, 3), "offset": round(offset, 3), "label": label, "confidence": round(confidence, 3)}
        for onset, offset, label, confidence, *_ in recording.events
    ]
    return {"file": recording.name, "seconds": round(recording.seconds, 3), "events": events}


def render(kind: Format, recordings: Sequence[Labelled], confidence: bool = False) -> str:
    """DCASE's TSV has four columns, and `confidence` adds a fifth. Audacity's format has no place for one."""
    match kind:
        case "tsv":
            return tsv_text(_dcase_rows(recordings, confidence))
        case "csv":
            return csv_text(_dcase_rows(recordings, confidence=True))
        case "json":
            return (
                json.dumps({"recordings": list(map(_json_recording, recordings))}, ensure_ascii=False, indent=1) + "\n"
            )
        case "audacity":
            return tsv_text([f"{e.onset:.6f}", f"{e.offset:.6f}", e.label] for each in recordings for e in each.events)
        case "raven":
            return "".join(tsv_text(_raven_rows(recording)) for recording in recordings)
