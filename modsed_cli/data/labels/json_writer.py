"""Events as JSON."""

import json
from collections.abc import Callable, Iterable, Iterator

from modsed_cli.data.labels.events import Event
from modsed_cli.data.labels.labelled import Labelled, Layout, Listed, time_texts


def _json_event(recording: Labelled, event: Event, layout: Layout) -> dict[str, object]:
    return (
        dict(zip(("onset", "offset"), map(float, time_texts(event, layout.exact)), strict=True))
        | {"label": event.label, "confidence": round(event.confidence, 3)}
        | ({"low_hz": round(event.low_hz, 1), "high_hz": round(event.high_hz, 1)} if event.high_hz else {})
        | ({"channel": event.channel} if layout.channels else {})
        | ({"clock_time": recording.clock_time(event.onset)} if recording.start else {})
    )


def _json_name(recording: Labelled) -> dict[str, object]:
    return {"file": recording.name, **({"start": recording.clock_time()} if recording.start else {})}


def json_parts(recordings: Listed, layout: Layout) -> Iterator[str]:
    yield '{\n "recordings": ['
    for at, (recording, events) in enumerate(recordings):
        fields = _json_name(recording) | {"seconds": round(recording.seconds, 3)}
        fields["events"] = [_json_event(recording, event, layout) for event in events]
        fields |= {} if recording.tags is None else {"tags": list(recording.tags)}
        yield "," * bool(at) + f"\n{json.dumps(fields, ensure_ascii=False, indent=1)}".replace("\n", "\n  ")
    yield "\n ]\n}\n"


def growing_json(
    recording: Labelled, events: Iterable[Event], layout: Layout, seconds: Callable[[], float]
) -> Iterator[str]:
    """A whole line for each event, and the recording's length once that is known."""
    yield '{"recordings": [' + json.dumps(_json_name(recording))[:-1] + ', "events": [\n'
    for at, event in enumerate(events):
        yield ("," if at else " ") + json.dumps(_json_event(recording, event, layout), ensure_ascii=False) + "\n"
    yield f'], "seconds": {round(seconds(), 3)}}}]}}\n'
