"""Cuts one recording's open time into stretches as its scores come, and keeps the most doubtful."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from modsed_cli.audio.sound import BadAudio, Sound
from modsed_cli.core.spans import Span
from modsed_cli.inference.embeddings import extractor_for
from modsed_cli.inference.run import Run
from modsed_cli.models.heads.base import FrameEvent, as_events
from modsed_cli.suggesting.open_time import Opening
from modsed_cli.suggesting.picking import Stretch, doubts_in, shortlist, timbre_of


class Heard(NamedTuple):
    stretches: list[Stretch]
    events: Counter[str]  # in all of the recording
    failure: str = ""


def tiles(spans: Iterable[Span], seconds: float) -> Iterator[Span]:
    """End to end, on whole milliseconds. The end of a span gets one if it is half as long."""
    step = round(seconds * 1000)
    for start, stop in spans:
        last = stop if stop == math.inf else math.floor(stop * 1000 + 1e-6)
        for first in count(math.ceil(start * 1000 - 1e-6), step):
            if last - first < step / 2:
                break
            yield first / 1000, min(first + step, last) / 1000


def _rows_in(spans: Iterator[Span], blocks: Iterable[np.ndarray], rate: float) -> Iterator[tuple[Span, np.ndarray]]:
    """It reads all the blocks. The last span may reach past their end."""
    span, position, parts = next(spans, None), 0, []
    for block in blocks:
        while span and (first := round(span[0] * rate) - position) < len(block):
            stop = round(span[1] * rate) - position
            parts.append(block[max(first, 0) : stop])
            if stop > len(block):
                break
            if len(rows := np.concatenate(parts)):
                yield span, rows
            span, parts = next(spans, None), []
        position += len(block)
    if span and parts:
        yield span, np.concatenate(parts)


def hear(run: Run, opening: Opening, seconds: float, room: int) -> Heard:
    """`seconds` is a stretch's length, and `room` the most stretches to keep for each class."""
    sound, decoder, rate, frames = Sound(opening.recording.path), run.decoder(), run.grid.rate, 0
    found: list[FrameEvent] = []

    def blocks() -> Iterator[np.ndarray]:
        nonlocal frames
        for outputs in run.score_blocks(sound):
            found.extend(decoder.push(outputs))
            frames += len(outputs)
            yield outputs[:, : len(run.classes)].clip(0, 1)

    stretches = (
        Stretch(opening.recording, span, doubts_in(scores), scores.max(0))
        for span, scores in _rows_in(tiles(opening.spans, seconds), blocks(), rate)
        if span[0] == 0 or len(scores) + 1 >= seconds * rate / 2  # a short recording counts, but no short remainder
    )
    try:
        best = shortlist(stretches, room)
        mels = extractor_for(run.grid.features, run.runtime).rows(Sound(opening.recording.path))
        heard = _rows_in(iter(sorted(each.span for each in best)), mels, rate * run.grid.pool)
        timbres = {span: timbre_of(decibels) for span, decibels in heard}
    except BadAudio as error:
        return Heard([], Counter(), str(error))
    events = as_events(found + decoder.finish(), run.classes, rate, frames, sound.seconds)
    top_hz, end = min(sound.rate / 2, run.grid.features.top_hz), math.floor(sound.seconds * 1000 + 1e-6) / 1000
    kept, ranks = [], Counter[int]()
    for each in best:
        if (span := (each.span[0], min(each.span[1], end)))[1] > span[0] and each.span in timbres:
            inside = [event for event in events if event.onset < span[1] and event.offset > span[0]]
            timbre, rank = timbres[each.span], ranks[each.column]
            kept.append(each._replace(span=span, timbre=timbre, rank=rank, events=inside, top_hz=top_hz))
            ranks[each.column] += 1
    return Heard(kept, Counter(event.label for event in events))
