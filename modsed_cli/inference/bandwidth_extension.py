"""Audio whose sample rate is too low for the top of a run's range."""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np
from scipy.ndimage import median_filter

from modsed_cli.audio.sound import Sound
from modsed_cli.config.grid import FrameGrid, band_edges_hz
from modsed_cli.data.class_bands import FrequencyRange

PASSED = 0.92  # the share of a band that resampling leaves whole
STRANGE_DB = 15
GRAIN_BANDS, GRAIN_DB, GRAIN_GAIN = 7, 4, 1.5


def out_of_reach(bands: Mapping[str, FrequencyRange], top_hz: float) -> list[str]:
    """The classes that have less than a quarter of their band under this frequency."""
    return sorted(label for label, (low, high) in bands.items() if top_hz - low < (high - low) / 4)


def with_extended_bandwidth(
    blocks: Iterator[np.ndarray], sound: Sound, grid: FrameGrid, usual: np.ndarray
) -> Iterator[np.ndarray]:
    """Log-mels whose missing bands carry on from those below them, in the shape of the `usual` spectrum.

    Left empty, they are unlike anything that the network knows, and it answers with events.
    """
    blocks = chain([next(blocks)], blocks)  # the sample rate is known once reading has begun
    edges = band_edges_hz(grid.features)
    heard = int(np.searchsorted(edges[2:], PASSED * sound.rate / 2))
    if sound.rate >= grid.features.sample_rate or not 2 <= heard < len(usual):
        yield from blocks
        return

    def guess(block: np.ndarray) -> np.ndarray:
        below = block[:, :heard] - usual[:heard]
        level = np.median(below[:, -max(heard // 4, 2) :], 1, keepdims=True)
        # Bands that all move as one are strange too, so they take the grain of those below, without their sounds.
        grain = (below - median_filter(below, (1, GRAIN_BANDS))).clip(-GRAIN_DB, GRAIN_DB)[:, ::-1]
        return usual[heard:] + level + GRAIN_GAIN * grain[:, np.arange(len(usual) - heard) % (heard // 2)]

    held, length = np.zeros((0, len(usual)), np.float32), grid.clip_mel_frames
    for block in chain(blocks, [None]):
        held = held if block is None else np.concatenate([held, block])
        while len(held) >= (1 if block is None else length):
            if np.median(guess(held[:length]) - held[:length, heard:]) > STRANGE_DB:
                for rest in chain([held], blocks):
                    yield np.concatenate([rest[:, :heard], guess(rest)], 1, dtype=np.float32)
                return
            yield held[:length]  # a network that was trained on such audio knows it as it is
            held = held[length:]
