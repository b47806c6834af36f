"""Events as text, in every format that the readers read back."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from modsed_cli.data.labels.cells import AS_SIGNS, FORMULA_STARTS
from modsed_cli.data.labels.json_writer import json_parts
from modsed_cli.data.labels.labelled import Labelled, Layout, Listed, time_texts

Format = Literal["tsv", "csv", "json", "audacity", "raven"]
FORMAT_BY_ENDING: dict[str, "Format"] = {".csv": "csv", ".json": "json"}
ENDINGS = {"tsv": ".tsv", "csv": ".csv", "json": ".json", "audacity": ".txt", "raven": ".Table.1.selections.txt"}
ONE_RECORDING_A_FILE = ("audacity",)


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


def _dcase_rows(recordings: Listed, layout: Layout) -> Iterator[list[str]]:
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


def _audacity_rows(recordings: Listed) -> Iterator[list[str]]:
    for event in (event for _, events in recordings for event in events):
        yield [f"{event.onset:.6f}", f"{event.offset:.6f}", event.label]
        if event.high_hz:
            yield ["\\", f"{event.low_hz:.6f}", f"{event.high_hz:.6f}"]


def _raven_rows(recordings: Listed, layout: Layout) -> Iterator[list[object]]:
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


def text_parts(kind: Format, recordings: Listed, layout: Layout) -> Iterator[str]:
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
    kind: Format, recordings: Sequence[Labelled], confidence: bool = False, *, exact: bool = False, named: bool = False
) -> str:
    """A whole file's text; see `Layout`. A Raven table of several recordings always names them."""
    weak = [recording.tags is not None for recording in recordings]
    layout = Layout(confidence, exact, named or len(weak) > 1, timed=not (weak and all(weak)), tagged=any(weak))
    return "".join(text_parts(kind, [(recording, recording.events) for recording in recordings], layout))
