"""Detection in a stream that may never end."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import zip_longest
from typing import TextIO

from modsed_cli.annotations.events import Event
from modsed_cli.annotations.writers import AnnotatedRecording, growing_json, text_parts
from modsed_cli.audio.pipe import Pipe
from modsed_cli.audio.sound import Sound
from modsed_cli.audio.stream import NAME, Stream
from modsed_cli.core.logs import Hook
from modsed_cli.inference.run import Run
from modsed_cli.inference.selection import EventMerger, Selection
from modsed_cli.storage.detection_hashes import DetectionText
from modsed_cli.surveys.output_files import boxed
from modsed_cli.surveys.request import Channel, Request


class Listener:
    """Iterate over it once, for each event as soon as it is final. They come in about the order of their ends."""

    def __init__(
        self,
        run: Run,
        pipe: Pipe,
        selection: Selection | None = None,
        channel: Channel = None,
        progress: Hook | None = None,
    ) -> None:
        self.pipe, self._progress = pipe, progress
        self.run, self._selection = run, selection or Selection()
        self._thresholds, self.stream = self._selection.thresholds(run), Stream(pipe)
        channels: list[int | None] = [*range(1, self.stream.channels + 1)] if channel == "each" else [channel]
        self.sounds = self.stream.sounds(channels, len(run.front_ends))

    def __iter__(self) -> Iterator[Event]:
        yield from self.events()
        self.stream.require_whole()

    def events(self) -> Iterator[Event]:
        """Without the check that the stream was whole."""
        for steps in zip_longest(*map(self._steps, self.sounds), fillvalue=()):
            yield from sorted(event for events in steps for event in events)

    def _steps(self, sound: Sound) -> Iterator[list[Event]]:
        """Yields one channel's final events after each block of scores."""
        stream = self.run.event_stream(self._selection.method, self._thresholds)
        merger = EventMerger(self._selection)

        def in_channel(events: list[Event]) -> list[Event]:
            return [event._replace(channel=sound.channel or 0) for event in events]

        for block in self.run.score_blocks(sound):
            yield in_channel(merger.push(stream.push(block), stream.open_from))
            if self._progress and sound is self.sounds[0]:
                self._progress("seconds", int(stream.frames / self.run.grid.rate), 0)
        yield in_channel(merger.push(stream.finish(sound.seconds), lambda label: math.inf))


def write_live(listener: Listener, request: Request, output: TextIO) -> None:
    """Writes and flushes each event. The clock starts when the first bytes came."""
    run, pipe = listener.run, listener.pipe
    sound, start = listener.sounds[0], None
    if request.clock_column and pipe.began:
        start = datetime.fromtimestamp(pipe.began, UTC).astimezone(request.clock.zone)
    recording = AnnotatedRecording(
        NAME, math.inf, min(listener.stream.rate / 2, run.grid.features.top_hz), (), start=start
    )
    text, any_event = DetectionText(), False

    def events() -> Iterator[Event]:
        nonlocal any_event
        for event in listener.events():
            any_event = True
            event = event._replace(channel=event.channel or sound.heard_channel or 0)
            yield boxed(event, run, recording.top_hz) if request.format == "raven" else event

    if request.format == "json":
        parts = growing_json(recording, events(), request.layout(), lambda: sound.seconds)
    else:
        parts = text_parts(request.format, [(recording, events())], request.layout())
    for part in parts:
        output.write(part)
        output.flush()
        text.add(part)
    if any_event:
        text.remember()
    listener.stream.require_whole()
