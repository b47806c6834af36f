"""Events as text, in every format that the readers read back."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from modsed_cli.data.labels.cells import AS_SIGNS, FORMULA_STARTS
from modsed_cli.data.labels.events import Event

Format = Literal["tsv", "csv", "json", "audacity", "raven"]
ENDINGS = {"tsv": ".tsv", "csv": ".csv", "json": ".json", "audacity": ".txt", "raven": ".Table.1.selections.txt"}
ONE_RECORDING_A_FILE = ("audacity",)
SHORT = 0.02  # seconds: whole milliseconds are too coarse for a shorter event


class Labelled(NamedTuple):
    name: str
    seconds: float
    top_hz: float
    events: Sequence[Event]
    channel: int = 1
    path: str = ""  # where Raven finds the recording; by default its name
    tags: Sequence[str] | None = None  # in place of events, for a recording whose labels have no times


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(text: str) -> str:
        return "'" * text.lstrip("'").startswith(FORMULA_STARTS) + text.replace("\r", "\r".translate(AS_SIGNS))

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        [cell(value) if isinstance(value, str) else value for value in row] for row in rows
    )
    return out.getvalue()


def tsv_text(rows: Iterable[Sequence[object]], quoting: bool = True) -> str:
    """A cell with a tab or a line break is quoted. Without `quoting`, signs take their place."""

    def cell(text: str) -> str:
        text = text.replace("\r", "\r".translate(AS_SIGNS)) if quoting else text.translate(AS_SIGNS)
        return '"' + text.replace('"', '""') + '"' if text.startswith('"') or "\t" in text or "\n" in text else text

    return "".join("\t".join(cell(str(value)) for value in row) + "\n" for row in rows)


def _times(event: Event, exact: bool, start: float = 0) -> list[str]:
    times = start + event.onset, start + event.offset
    fine = (exact or event.offset - event.onset < SHORT) and any(round(time, 3) != round(time, 6) for time in times)
    return [f"{time:.{6 if fine else 3}f}" for time in times]


def _dcase_rows(recordings: Sequence[Labelled], confidence: bool, exact: bool) -> Iterator[list[str]]:
    weak = [recording.tags is not None for recording in recordings]
    timed = [] if weak and all(weak) else ["onset", "offset", "event_label", "confidence"][: 3 + confidence]
    yield ["filename", *timed, *["event_labels"] * any(weak)]
    for recording in recordings:
        rows = [[*_times(event, exact), event.label, f"{event.confidence:.3f}"] for event in recording.events]
        for row in rows or [["", "", "", ""]]:
            yield [recording.name, *row[: len(timed)], *[",".join(recording.tags or ())] * any(weak)]


def _audacity_rows(recordings: Sequence[Labelled]) -> Iterator[list[str]]:
    for event in (event for recording in recordings for event in recording.events):
        yield [f"{event.onset:.6f}", f"{event.offset:.6f}", event.label]
        if event.high_hz:
            yield ["\\", f"{event.low_hz:.6f}", f"{event.high_hz:.6f}"]


def _raven_rows(recordings: Sequence[Labelled], exact: bool, sequence: bool) -> Iterator[list[object]]:
    """Raven opens several recordings as a sequence, in which times run on from one to the next."""
    times, band = ["Begin Time (s)", "End Time (s)"], ["Low Freq (Hz)", "High Freq (Hz)"]
    place = ["Begin Path", "File Offset (s)"] * sequence
    yield ["Selection", "View", "Channel", *times, *band, *place, "Annotation", "Confidence"]
    number, start = 0, 0.0
    for recording in recordings:
        for event in recording.events:
            number += 1
            hertz = (event.low_hz, event.high_hz) if event.high_hz else (0, recording.top_hz)
            if sequence:
                event = event._replace(offset=min(event.offset, recording.seconds))
                within = [float(time) for time in _times(event, exact)]
                place = [recording.path or recording.name, _times(event, exact)[0]]
                event = event._replace(onset=within[0], offset=within[1])
            box = [*_times(event, exact or sequence, start), *(f"{bound:.1f}" for bound in hertz)]
            yield [number, "Spectrogram 1", recording.channel, *box, *place, event.label, f"{event.confidence:.3f}"]
        start = round(start + recording.seconds, 6)


def _json_recording(recording: Labelled, exact: bool) -> dict[str, object]:
    events = [
        dict(zip(("onset", "offset"), map(float, _times(event, exact)), strict=True))
        | {"label": event.label, "confidence": round(event.confidence, 3)}
        | ({"low_hz": round(event.low_hz, 1), "high_hz": round(event.high_hz, 1)} if event.high_hz else {})
        for event in recording.events
    ]
    tags = {} if recording.tags is None else {"tags": list(recording.tags)}
    return {"file": recording.name, "seconds": round(recording.seconds, 3), "events": events, **tags}


def render(
    kind: Format, recordings: Sequence[Labelled], confidence: bool = False, *, exact: bool = False, named: bool = False
) -> str:
    """DCASE's TSV has four columns, and `confidence` adds a fifth. Audacity's format has no place for one.

    Times have three decimals, or six where an event is very short or they are to be `exact`. A Raven table gives
    the paths of its recordings if it has several, or if they are to be `named`.
    """
    match kind:
        case "tsv":
            return tsv_text(_dcase_rows(recordings, confidence, exact))
        case "csv":
            return csv_text(_dcase_rows(recordings, True, exact))
        case "json":
            listed = [_json_recording(recording, exact) for recording in recordings]
            return json.dumps({"recordings": listed}, ensure_ascii=False, indent=1) + "\n"
        case "audacity":
            return tsv_text(_audacity_rows(recordings), quoting=False)
        case "raven":
            return tsv_text(_raven_rows(recordings, exact, named or len(recordings) > 1), quoting=False)
