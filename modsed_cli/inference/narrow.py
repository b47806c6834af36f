"""Audio whose sample rate is too low for the top of a run's range."""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np

from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.mel_scale import band_edges_hz
from modsed_cli.data.audio import Sound, pieces
from modsed_cli.data.class_bands import Band

PASSED = 0.92  # the share of a band that resampling leaves whole
STRANGE_DB = 15


def out_of_reach(bands: Mapping[str, Band], top_hz: float) -> list[str]:
    """The classes that have less than a quarter of their band under this frequency."""
    return sorted(label for label, (low, high) in bands.items() if top_hz - low < (high - low) / 4)


def filled(blocks: Iterator[np.ndarray], sound: Sound, grid: FrameGrid, usual: np.ndarray) -> Iterator[np.ndarray]:
    """Log-mels whose missing bands carry on from those below them, in the shape of the `usual` spectrum.

    Left empty, they are unlike anything that the network knows, and it answers with events.
    """
    blocks = chain([next(blocks)], blocks)  # the sample rate is known once reading has begun
    edges = band_edges_hz(grid.features)
    heard = int(np.searchsorted(edges[2:], PASSED * sound.rate / 2))
    if sound.rate >= grid.features.sample_rate or not 2 <= heard < len(usual):
        yield from blocks
        return
    strange = None
    for block in pieces(blocks, grid.clip_mel_frames):
        guess = usual[heard:] + np.median(block[:, heard // 2 : heard] - usual[heard // 2 : heard], 1, keepdims=True)
        if not strange:  # a network that was trained on such audio knows it as it is
            strange = np.median(guess - block[:, heard:]) > STRANGE_DB
        yield np.concatenate([block[:, :heard], guess], 1, dtype=np.float32) if strange else block
