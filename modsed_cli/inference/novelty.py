"""Tells whether a recording is unlike all of a run's training audio, in which case its scores promise nothing.

A clip is described by the shape of its background's spectrum, and by how far sounds rise above that in each band.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from modsed_cli.data.class_bands import spread
from modsed_cli.data.clips import ClipReader
from modsed_cli.data.splits import StoredRecording
from modsed_cli.models.checkpoints import FamiliarSounds
from modsed_cli.models.front import is_silent, levelled

BANDS = 16
MOST_CLIPS = 512
NEIGHBOURS = 8  # clips of one recording that lie this close are too alike to say how much training audio varies
USUAL, MARGIN, LEAST_DB = 0.95, 1.25, 3  # the radius is a margin over the usual distance between training clips
EVERY = 4  # of a long recording's clips, one in so many is looked at


def described(clips: Tensor) -> Tensor:
    """Returns [clip, 2 * BANDS] in dB for log-mels, [clip, mel frame, band]."""
    clips, background = levelled(clips)
    rise = (clips - background).clamp(min=0).square().mean(1, keepdim=True).sqrt()
    return functional.adaptive_avg_pool1d(torch.cat([background, rise], 1), BANDS).flatten(1)


def _distances(some: Tensor, others: Tensor) -> Tensor:
    return torch.cdist(some, others) / some.shape[1] ** 0.5


def familiar_sounds(reader: ClipReader, recordings: Sequence[StoredRecording], device: torch.device) -> FamiliarSounds:
    """Describes evenly spread training clips, and measures how far each lies from those of other recordings."""
    clips = [reader.inside(tile) for tile in spread(reader.tiles(recordings), MOST_CLIPS)]
    descriptions = torch.cat([described(batch["mels"].cpu()) for batch in reader.batches(clips, 16, device)])
    paths, starts = np.array([str(clip.recording.path) for clip in clips]), np.array([clip.start for clip in clips])
    close = (paths == paths[:, None]) & (np.abs(starts - starts[:, None]) <= NEIGHBOURS * reader.grid.clip_frames)
    nearest = _distances(descriptions, descriptions).masked_fill(torch.from_numpy(close), torch.inf).amin(1)
    usual = nearest.clamp(max=1e6).quantile(USUAL)  # with a single short recording, nothing is called unfamiliar
    return FamiliarSounds(descriptions, (MARGIN * usual).clamp(min=LEAST_DB))


class Novelty:
    """Counts a recording's clips that lie further from every training clip than those do from one another."""

    def __init__(self) -> None:
        self._clips = self._unfamiliar = 0

    @property
    def is_unfamiliar(self) -> bool:
        """Whether most of the recording was unlike the training audio."""
        return 2 * self._unfamiliar > self._clips

    def watch(self, blocks: Iterable[np.ndarray], familiar: FamiliarSounds, clip_rows: int) -> Iterator[np.ndarray]:
        """Yields the blocks of log-mels unchanged."""
        held: list[np.ndarray] = []
        rows = 0
        for block in blocks:
            yield block
            held.append(block)
            if (rows := rows + len(block)) >= EVERY * clip_rows:
                self._look_at(np.concatenate(held)[:clip_rows], familiar)
                held, rows = [], 0
        if rows:
            for clip in np.array_split(np.concatenate(held), max(rows // clip_rows, 1)):
                self._look_at(clip, familiar)

    def _look_at(self, clip: np.ndarray, familiar: FamiliarSounds) -> None:
        mels = torch.from_numpy(np.ascontiguousarray(clip, np.float32))[None]
        if not is_silent(mels).all():
            self._clips += 1
            self._unfamiliar += bool(_distances(described(mels), familiar.descriptions).min() > familiar.radius)
