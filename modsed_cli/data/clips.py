"""Clips cut from stored recordings."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from modsed_cli.config.architecture import Embedding
from modsed_cli.config.grid import FrameGrid
from modsed_cli.core.spans import shared
from modsed_cli.data.feature_rows import FeatureRows
from modsed_cli.data.splits import Stored
from modsed_cli.data.store import Entry, Store

Batch = dict[str, Tensor]


class Stretch(NamedTuple):
    """Output frames of a recording that may be heard."""

    recording: Stored
    first: int
    stop: int
    mel_stop: int


class Clip(NamedTuple):
    stretch: Stretch
    start: int  # in output frames of the recording

    @property
    def recording(self) -> Stored:
        return self.stretch.recording


class ClipReader:
    def __init__(self, grid: FrameGrid, store: Store, recordings: Sequence[Stored], needs_labels: bool = True) -> None:
        """With `needs_labels`, frames that a recording's labels leave open are not valid."""
        self.grid, self.needs_labels = grid, needs_labels
        self.features = {"mels": FeatureRows(store, {each: each.entry for each in recordings}, grid.features.n_mels)}
        self.embedding: Embedding | None = None
        self._known: dict[Stored, np.ndarray] = {}
        self._stretches: dict[Stored, list[Stretch]] = {}
        self._events: dict[Stored, np.ndarray] = {}

    def add_embeddings(self, embedding: Embedding, store: Store, entries: dict[Stored, Entry]) -> None:
        self.embedding, self.features["embeddings"] = embedding, FeatureRows(store, entries, embedding.width)

    def load_within(self, spare_bytes: float, device: torch.device) -> bool:
        """Loads what fits, and says whether that is all."""
        for rows in self.features.values():
            if (spare_bytes := spare_bytes - rows.bytes) < 0:
                return False
            rows.load(device)
        return True

    def known(self, recording: Stored) -> np.ndarray:
        """[span, start or stop] in seconds. A span that reaches the recording's end has none."""
        if recording not in self._known:
            seconds = recording.entry.seconds
            spans = np.array(recording.listing.known(seconds) if self.needs_labels else [(0, seconds)], float)
            self._known[recording] = np.where(spans >= seconds, np.inf, spans).reshape(-1, 2)
        return self._known[recording]

    def is_known(self, recording: Stored, frames: np.ndarray) -> np.ndarray:
        centres = (frames + 0.5) / self.grid.rate
        return np.searchsorted(self.known(recording).ravel(), centres, side="right") % 2 == 1

    def stretches(self, recording: Stored) -> list[Stretch]:
        """What is known with a clip's length around it, as far as this side of the split may hear it."""
        if recording not in self._stretches:
            self._stretches[recording] = self._find_stretches(recording)
        return self._stretches[recording]

    def _find_stretches(self, recording: Stored) -> list[Stretch]:
        grid, rows, reach = self.grid, recording.entry.rows, self.grid.sizes.clip_seconds
        around = [(start - reach, stop + reach) for start, stop in self.known(recording).tolist()]
        found = []
        for start, stop in shared(around, recording.within or [(0, math.inf)]):
            first, last = math.ceil(start * grid.rate), int(min(stop * grid.rate, grid.frames(rows)))
            if last > first:
                found.append(Stretch(recording, first, last, rows if last == grid.frames(rows) else last * grid.pool))
        return found

    def request(self, clips: Sequence[Clip]) -> Batch:
        grid, frames = self.grid, np.arange(self.grid.clip_frames)
        mel_rows = [(stretch.recording, grid.window_rows(start, stretch.mel_stop)) for stretch, start in clips]
        return {"mels": self.features["mels"].request(mel_rows)} | self.request_beside(
            [(stretch, start + frames) for stretch, start in clips]
        )

    def request_beside(self, wanted: Sequence[tuple[Stretch, np.ndarray]]) -> Batch:
        """All but the log-mels, for clips that are given as the places of their output frames."""
        valid = [(frames < stretch.stop) & self.is_known(stretch.recording, frames) for stretch, frames in wanted]
        batch = {"valid": torch.from_numpy(np.stack(valid)).float()}
        if embedding := self.embedding:
            stored = self.features["embeddings"]
            batch["embeddings"] = stored.request(
                [
                    (each, embedding.rows_at(frames, self.grid.rate).clip(max=stored.entries[each].rows - 1))
                    for (each, *_), frames in wanted
                ]
            )
        return batch

    def events(self, recording: Stored, classes: Sequence[str], first: float = 0, stop: float = math.inf) -> np.ndarray:
        """Rows of onset, offset, class and value, for the events that reach into these frames."""
        if recording not in self._events:
            columns = {label: classes.index(label) for label in {event.label for event in recording.listing.events}}
            rows = [(e.onset, e.offset, columns[e.label], e.confidence) for e in recording.listing.events]
            self._events[recording] = np.array([row for row in rows if row[3]]).reshape(-1, 4)
        events, rate = self._events[recording], self.grid.rate
        return events[(events[:, 1] * rate >= first) & (events[:, 0] * rate <= stop)]

    def fill(self, batch: Batch) -> Batch:
        return batch | {name: rows.fill(batch[name]) for name, rows in self.features.items()}

    def batches(self, clips: Sequence[Clip], size: int, device: torch.device) -> Iterator[Batch]:
        for first in range(0, len(clips), size):
            request = self.request(clips[first : first + size])
            yield self.fill({name: value.to(device) for name, value in request.items()})

    def tiles(self, recordings: Sequence[Stored]) -> list[Clip]:
        """Each recording end to end, less the clips in which nothing is known."""
        frames = np.arange(self.grid.clip_frames)
        return [
            Clip(stretch, start)
            for each in recordings
            for stretch in self.stretches(each)
            for start in range(stretch.first, stretch.stop, len(frames))
            if self.is_known(each, start + frames).any()
        ]

    def inside(self, clip: Clip) -> Clip:
        """The nearest clip that needs no more padding than it must."""
        stretch, start = clip
        return Clip(stretch, max(min(start, stretch.stop - self.grid.clip_frames), stretch.first))

    def sample_mels(self, recordings: Sequence[Stored], device: torch.device, most: int = 2000) -> Iterator[Tensor]:
        """Evenly spread clips, for normalisation statistics."""
        tiles, grid, stored = self.tiles(recordings), self.grid, self.features["mels"]
        clips = [self.inside(tile) for tile in tiles[:: -(-len(tiles) // most)]]
        for first in range(0, len(clips), 16):
            wanted = [(s.recording, grid.window_rows(start, s.mel_stop)) for s, start in clips[first : first + 16]]
            yield stored.fill(stored.request(wanted).to(device))
