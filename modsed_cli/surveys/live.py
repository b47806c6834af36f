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
from modsed_cli.models.heads.base import as_events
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
        self._limits, self.stream = self._selection.limits(run), Stream(pipe)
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
        run, rate, frames = self.run, self.run.grid.rate, 0
        decoder, tidier = run.decoder(self._selection.smoothing, self._limits), EventMerger(self._selection)

        def in_channel(events: list[Event]) -> list[Event]:
            return [event._replace(channel=sound.channel or 0) for event in events]

        for block in run.score_blocks(sound):
            frames += len(block)
            if self._progress and sound is self.sounds[0]:
                self._progress("seconds", int(frames / rate), 0)
            events = as_events(decoder.push(block), run.classes, rate, frames + 1, math.inf)
            yield in_channel(tidier.push(events, lambda label: decoder.open_from(run.classes.index(label)) / rate))
        events = as_events(decoder.finish(), run.classes, rate, frames, sound.seconds)
        yield in_channel(tidier.push(events, lambda label: math.inf))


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
