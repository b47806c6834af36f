"""Fills in the top mel bands of audio whose sample rate is too low for a run's frequency range."""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np
from scipy.ndimage import median_filter

from modsed_cli.audio.sound import Sound
from modsed_cli.config.grid import FrameGrid, band_edges_hz
from modsed_cli.data.class_bands import FrequencyRange

PASSED = 0.92  # resampling leaves frequencies intact up to this share of the Nyquist frequency
STRANGE_DB = 15  # missing bands are filled in if they lie this far under their estimate
GRAIN_BANDS, GRAIN_DB, GRAIN_GAIN = 7, 4, 1.5


def out_of_reach(bands: Mapping[str, FrequencyRange], top_hz: float) -> list[str]:
    """Return the classes that have less than a quarter of their frequency range under `top_hz`."""
    return sorted(label for label, (low, high) in bands.items() if top_hz - low < (high - low) / 4)


def with_extended_bandwidth(
    blocks: Iterator[np.ndarray], sound: Sound, grid: FrameGrid, usual: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the log-mels with their missing bands extrapolated from below, in the shape of the `usual` spectrum.

    Empty bands are unlike anything that the network was trained on, and cause false alarms.
    """
    blocks = chain([next(blocks)], blocks)  # the sample rate is known once reading has begun
    edges = band_edges_hz(grid.features)
    intact = int(np.searchsorted(edges[2:], PASSED * sound.rate / 2))
    if sound.rate >= grid.features.sample_rate or not 2 <= intact < len(usual):
        yield from blocks
        return

    def guess(block: np.ndarray) -> np.ndarray:
        below = block[:, :intact] - usual[:intact]
        level = np.median(below[:, -max(intact // 4, 2) :], 1, keepdims=True)
        # Bands that move in unison are unnatural too, so they copy the lower bands' fine texture, but not their events.
        grain = (below - median_filter(below, (1, GRAIN_BANDS))).clip(-GRAIN_DB, GRAIN_DB)[:, ::-1]
        repeated = grain[:, np.arange(len(usual) - intact) % (intact // 2)]
        return usual[intact:] + level + GRAIN_GAIN * repeated

    held, length = np.zeros((0, len(usual)), np.float32), grid.clip_mel_frames
    for block in chain(blocks, [None]):
        held = held if block is None else np.concatenate([held, block])
        while len(held) >= (1 if block is None else length):
            if np.median(guess(held[:length]) - held[:length, intact:]) > STRANGE_DB:
                for rest in chain([held], blocks):
                    yield np.concatenate([rest[:, :intact], guess(rest)], 1, dtype=np.float32)
                return
            yield held[:length]  # a network that was trained on such audio needs no extension
            held = held[length:]
