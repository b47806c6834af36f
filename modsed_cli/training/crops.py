"""Crops drawn around events, so that short and rare ones are heard often, and a little stretched in time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from modsed_cli.config.grid import mirrored
from modsed_cli.data.clips import Batch, ClipReader, Segment
from modsed_cli.data.splits import StoredRecording

ANYWHERE = 0.15  # the least share of crops that are not placed by an event
LONGEST_SPLICE = 0.5  # as a share of a crop


class Crop(NamedTuple):
    segment: Segment
    start: float  # in output frames of the recording
    speed: float  # its frames for each of the crop's

    def events(self, reader: ClipReader, classes: Sequence[str]) -> np.ndarray:
        """Rows of onset, offset, class and value, in the crop's own time."""
        grid, (segment, start, speed) = reader.grid, self
        events = reader.events(segment.recording, classes, start, start + grid.clip_frames * speed)
        return np.column_stack([(events[:, :2] - start / grid.rate) / speed, events[:, 2:]])


class CropSampler:
    """A class is drawn in proportion to the square root of its count."""

    def __init__(
        self, reader: ClipReader, recordings: Sequence[StoredRecording], classes: Sequence[str], stretch: float
    ) -> None:
        self.reader, self.most_stretch = reader, stretch
        self.segments = [each for recording in recordings for each in reader.segments(recording)]
        self.tiles, rate = reader.tiles(recordings), reader.grid.rate
        self.events = np.concatenate(
            [
                np.column_stack([(found[:, :2] * rate).clip(first, stop), found[:, 2:], np.full(len(found), number)])
                for number, (recording, first, stop, _) in enumerate(self.segments)
                for found in [reader.events(recording, classes, first, stop)]
            ]
        )
        columns, values = self.events[:, 2].astype(int), self.events[:, 3]
        self.chances = np.cumsum(values / np.sqrt(np.bincount(columns, values)[columns]))
        # Where events are few and far between, the background needs more crops to be learned at all.
        by_events = np.maximum(self.events[:, 1] - self.events[:, 0], reader.grid.clip_frames).sum()
        empty = 1 - by_events / (len(self.tiles) * reader.grid.clip_frames)
        self.anywhere = max(empty / 2, ANYWHERE) if len(self.events) else 1

    def draw(self, random: np.random.Generator) -> Crop:
        speed = math.exp(random.uniform(-self.most_stretch, self.most_stretch))
        length = self.reader.grid.clip_frames * speed
        if random.random() < self.anywhere:
            segment, tile = self.tiles[random.integers(len(self.tiles))]
            centre = random.uniform(tile, min(tile + length, segment.stop))
        else:
            onset, offset, *_, number = self.events[np.searchsorted(self.chances, random.random() * self.chances[-1])]
            segment = self.segments[int(number)]
            centre = random.uniform(onset, offset) + random.uniform(-0.45, 0.45) * length
        return Crop(segment, max(min(centre - length / 2, segment.stop - length), segment.first), speed)


def request(reader: ClipReader, crops: Sequence[Crop], most_stretch: float) -> Batch:
    """Whole mel frames that cover each crop, and the `places` among them at which `stretched` reads it."""
    grid, wanted, places = reader.grid, [], []
    rows = np.arange(math.ceil(grid.clip_mel_frames * math.exp(most_stretch)) + 2)
    for segment, start, speed in crops:
        first = int(start * grid.pool)
        wanted.append((segment.recording, first + mirrored(rows, segment.mel_stop - first)))
        places.append(start * grid.pool - first + speed * np.arange(grid.clip_mel_frames))
    frames = [(segment, start + speed * np.arange(grid.clip_frames)) for segment, start, speed in crops]
    mels = {"mels": reader.features["mels"].request(wanted), "places": torch.tensor(np.stack(places)).float()}
    return mels | reader.request_beside(frames)


def stretched(mels: Tensor, places: Tensor) -> Tensor:
    clips, before = torch.arange(len(mels), device=mels.device)[:, None], places.long()
    return torch.lerp(mels[clips, before], mels[clips, before + 1], (places - before)[..., None])


def draw_splices(random: np.random.Generator, crops: int, tagged: slice, frames: int) -> dict[str, np.ndarray]:
    """For each tagged crop, a span of frames that is to come from its `donor`, the tagged crop before it."""
    donor, spliced = np.arange(crops), np.zeros((crops, frames), bool)
    donor[tagged] = np.roll(donor[tagged], 1)
    for row in spliced[tagged]:
        length = random.integers(int(LONGEST_SPLICE * frames))
        start = random.integers(-length, frames)
        row[max(start, 0) : start + length] = True
    return {"donor": donor, "spliced": spliced}
