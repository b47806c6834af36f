"""Writes events as text, in every format that the readers read back."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from modsed_cli.annotations.cells import AS_SIGNS, FORMULA_STARTS
from modsed_cli.annotations.events import Event

SHORT = 0.02  # seconds: whole milliseconds are too coarse for a shorter event
OutputFormat = Literal["tsv", "csv", "json", "audacity", "raven"]
FORMAT_BY_ENDING: dict[str, OutputFormat] = {".csv": "csv", ".json": "json"}
OUTPUT_ENDINGS = {"tsv": ".tsv", "csv": ".csv", "json": ".json", "audacity": ".txt", "raven": ".Table.1.selections.txt"}
ONE_RECORDING_A_FILE = ("audacity",)


class AnnotatedRecording(NamedTuple):
    name: str
    seconds: float
    top_hz: float
    events: Sequence[Event]
    channel: int = 1
    path: str = ""  # where Raven finds the recording; by default its name
    tags: Sequence[str] | None = None  # in place of events, for a recording whose labels have no times
    start: datetime | None = None

    def clock_time(self, seconds: float = 0) -> str:
        """In ISO 8601, or empty. Seconds are added in UTC, since a zone's clocks may change meanwhile."""
        if not self.start:
            return ""
        zone, elapsed = self.start.tzinfo, timedelta(seconds=round(seconds, 3))
        time = (self.start.astimezone(UTC) + elapsed).astimezone(zone) if zone else self.start + elapsed
        return time.isoformat(timespec="milliseconds")


class TableLayout(NamedTuple):
    confidence: bool = False  # a fifth column beside DCASE's four; Audacity's format has no place for one
    exact: bool = False  # times have six decimals where they need them; otherwise only a very short event's do
    named: bool = False  # a Raven table gives its recordings' paths
    channels: bool = False
    clock: bool = False
    timed: bool = True
    tagged: bool = False


RecordingEvents = Iterable[
    tuple[AnnotatedRecording, Iterable[Event]]
]  # recordings with their events, which may be still to come


def time_texts(event: Event, exact: bool, start: float = 0) -> list[str]:
    times = start + event.onset, start + event.offset
    fine = (exact or event.offset - event.onset < SHORT) and any(round(time, 3) != round(time, 6) for time in times)
    return [f"{time:.{6 if fine else 3}f}" for time in times]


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


def _dcase_rows(recordings: RecordingEvents, layout: TableLayout) -> Iterator[list[str]]:
    timed = ["onset", "offset", "event_label", "confidence"][: (3 + layout.confidence) * layout.timed]

    def row(name: str, fields: Sequence[str], channel: str, clock: str, tags: str) -> list[str]:
        extras = zip((channel, clock, tags), (layout.channels, layout.clock, layout.tagged), strict=True)
        return [name, *fields[: len(timed)], *(cell for cell, wanted in extras if wanted)]

    yield row("filename", timed, "channel", "clock_time", "event_labels")
    for recording, events in recordings:
        tags, event = ",".join(recording.tags or ()), None
        for event in events:
            fields = [*time_texts(event, layout.exact), event.label, f"{event.confidence:.3f}"]
            yield row(recording.name, fields, str(event.channel), recording.clock_time(event.onset), tags)
        if not event:
            yield row(recording.name, [""] * 4, "", recording.clock_time(), tags)


def _audacity_rows(recordings: RecordingEvents) -> Iterator[list[str]]:
    for event in (event for _, events in recordings for event in events):
        yield [f"{event.onset:.6f}", f"{event.offset:.6f}", event.label]
        if event.high_hz:
            yield ["\\", f"{event.low_hz:.6f}", f"{event.high_hz:.6f}"]


def _raven_rows(recordings: RecordingEvents, layout: TableLayout) -> Iterator[list[object]]:
    """Raven opens several recordings as a sequence, in which times run on from one to the next."""
    times, band = ["Begin Time (s)", "End Time (s)"], ["Low Freq (Hz)", "High Freq (Hz)"]
    place, exact = ["Begin Path", "File Offset (s)"] * layout.named, layout.exact
    yield [
        "Selection",
        "View",
        "Channel",
        *times,
        *band,
        *place,
        "Annotation",
        "Confidence",
        *["Clock Time"] * layout.clock,
    ]
    number, start = 0, 0.0
    for recording, events in recordings:
        for event in events:
            number += 1
            hertz = (event.low_hz, event.high_hz) if event.high_hz else (0, recording.top_hz)
            rest = [event.label, f"{event.confidence:.3f}", *[recording.clock_time(event.onset)] * layout.clock]
            if layout.named:
                event = event._replace(offset=min(event.offset, recording.seconds))
                within = [float(time) for time in time_texts(event, exact)]
                place = [recording.path or recording.name, time_texts(event, exact)[0]]
                event = event._replace(onset=within[0], offset=within[1])
            box = [*time_texts(event, exact or layout.named, start), *(f"{bound:.1f}" for bound in hertz)]
            yield [number, "Spectrogram 1", event.channel or recording.channel, *box, *place, *rest]
        start = round(start + recording.seconds, 6)


def text_parts(kind: OutputFormat, recordings: RecordingEvents, layout: TableLayout) -> Iterator[str]:
    """A file's text, row by row."""
    match kind:
        case "tsv":
            return (tsv_text([row]) for row in _dcase_rows(recordings, layout))
        case "csv":
            return (csv_text([row]) for row in _dcase_rows(recordings, layout._replace(confidence=True)))
        case "json":
            return json_parts(recordings, layout)
        case "audacity":
            return (tsv_text([row], quoting=False) for row in _audacity_rows(recordings))
        case "raven":
            return (tsv_text([row], quoting=False) for row in _raven_rows(recordings, layout))


def render(
    kind: OutputFormat,
    recordings: Sequence[AnnotatedRecording],
    confidence: bool = False,
    *,
    exact: bool = False,
    named: bool = False,
) -> str:
    """A whole file's text; see `Layout`. A Raven table of several recordings always names them."""
    weak = [recording.tags is not None for recording in recordings]
    layout = TableLayout(confidence, exact, named or len(weak) > 1, timed=not (weak and all(weak)), tagged=any(weak))
    return "".join(text_parts(kind, [(recording, recording.events) for recording in recordings], layout))


def _json_event(recording: AnnotatedRecording, event: Event, layout: TableLayout) -> dict[str, object]:
    return (
        dict(zip(("onset", "offset"), map(float, time_texts(event, layout.exact)), strict=True))
        | {"label": event.label, "confidence": round(event.confidence, 3)}
        | ({"low_hz": round(event.low_hz, 1), "high_hz": round(event.high_hz, 1)} if event.high_hz else {})
        | ({"channel": event.channel} if layout.channels else {})
        | ({"clock_time": recording.clock_time(event.onset)} if recording.start else {})
    )


def _json_name(recording: AnnotatedRecording) -> dict[str, object]:
    return {"file": recording.name, **({"start": recording.clock_time()} if recording.start else {})}


def json_parts(recordings: RecordingEvents, layout: TableLayout) -> Iterator[str]:
    yield '{\n "recordings": ['
    for at, (recording, events) in enumerate(recordings):
        fields = _json_name(recording) | {"seconds": round(recording.seconds, 3)}
        fields["events"] = [_json_event(recording, event, layout) for event in events]
        fields |= {} if recording.tags is None else {"tags": list(recording.tags)}
        yield "," * bool(at) + f"\n{json.dumps(fields, ensure_ascii=False, indent=1)}".replace("\n", "\n  ")
    yield "\n ]\n}\n"


def growing_json(
    recording: AnnotatedRecording, events: Iterable[Event], layout: TableLayout, seconds: Callable[[], float]
) -> Iterator[str]:
    """A whole line for each event, and the recording's length once that is known."""
    yield '{"recordings": [' + json.dumps(_json_name(recording))[:-1] + ', "events": [\n'
    for at, event in enumerate(events):
        yield ("," if at else " ") + json.dumps(_json_event(recording, event, layout), ensure_ascii=False) + "\n"
    yield f'], "seconds": {round(seconds(), 3)}}}]}}\n'
