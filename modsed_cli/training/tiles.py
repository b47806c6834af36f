"""The papers' way to draw clips: every recording end to end, once an epoch."""

from collections.abc import Sequence

import numpy as np

from modsed_cli.data.clips import Clip, ClipReader
from modsed_cli.data.splits import StoredRecording


class TileSampler:
    """The clips of each step, as a function of the seed and the step alone, so that resuming changes nothing.

    Every epoch shuffles anew. Ranks share a step's clips, and get different ones.
    """

    def __init__(
        self,
        reader: ClipReader,
        recordings: Sequence[StoredRecording],
        batch: int,
        seed: Sequence[int],
        rank: int,
        ranks: int,
    ) -> None:
        self.reader, self.tiles, self.seed = reader, reader.tiles(recordings), seed
        self.size = -(-batch // ranks) if self.tiles else 0
        self.rank, self.stride = rank, self.size * ranks
        self._epoch, self._order = -1, np.empty(0, int)

    @property
    def steps_per_pass(self) -> int:
        return max(len(self.tiles) // self.stride, 1)

    def _shuffled(self, epoch: int) -> np.ndarray:
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([*self.seed, epoch]).permutation(len(self.tiles))
        return self._order

    def clips(self, step: int, steps_per_epoch: int) -> list[Clip]:
        epoch, within = divmod(step, steps_per_epoch)
        first, length = within * self.stride + self.rank * self.size, self.reader.grid.clip_frames
        # In a long recording a clip slides about its tile, so that no event is always cut at the same place.
        slides = np.random.default_rng([*self.seed, step, self.rank, 1]).integers(-length // 2, length // 2, self.size)
        clips = []
        for position, slide in enumerate(slides, first):
            tile = self.tiles[self._shuffled(epoch)[position % len(self.tiles)]]
            clips.append(self.reader.inside(tile._replace(start=tile.start + int(slide))))
        return clips
