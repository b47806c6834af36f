"""A sketch of a recording's fine detail, which survives another format, rate or gain, and which no other take shares.

Each frame has a bit for each pair of neighbouring bands: whether their difference in level has just grown (after
Haitsma and Kalker, 2002). The bands are low, where every sample rate and codec keeps even the background noise.
"""

from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from modsed_cli.data.audio import Sound, pieces
from modsed_cli.data.extraction import Extraction, extract, workers_within
from modsed_cli.data.store import Entry, Store

FOLDER = ".sketches"
RATE, WINDOW, HOP, LAG = 4000, 512, 64, 4
FRAME_RATE = RATE / HOP
# Band edges in bins, for two sketches: 60 to 320 Hz, which is all that a stethoscope may hold, and 320 to 1700 Hz.
RANGES = [np.arange(8, 42), np.geomspace(41, 220, 34).round().astype(int)]
SILENCE = 1e-14  # far below a 24-bit file's rounding noise
PIECE_FRAMES = 1024


class Sketch(NamedTuple):
    words: np.ndarray  # uint32, and 0 in digital silence
    decibels: np.ndarray


class Sketcher:
    """Rows for the feature store: for each range, a frame's four bytes and its level."""

    width = 5 * len(RANGES)

    def __init__(self) -> None:
        self.identity: dict[str, Any] = {"kind": "sketch", "version": 1}
        self.window = np.hanning(WINDOW).astype(np.float32)

    def rows(self, sound: Sound) -> Iterator[np.ndarray]:
        reach = WINDOW + LAG * HOP
        for piece in pieces(sound.blocks(RATE), reach + (PIECE_FRAMES - 1) * HOP, overlap=reach - HOP):
            if len(piece) >= reach:
                power = np.abs(fft.rfft(sliding_window_view(piece, WINDOW)[::HOP] * self.window)) ** 2
                yield np.hstack([_rows_of(np.add.reduceat(power, edges, axis=1)[:, :-1]) for edges in RANGES])


def _rows_of(bands: np.ndarray) -> np.ndarray:
    bands = bands.clip(min=SILENCE)
    slopes = np.diff(np.log(bands), axis=1)
    bits = np.packbits(slopes[LAG:] > slopes[:-LAG], axis=1)
    return np.column_stack([bits, 10 * np.log10(bands[LAG:].sum(axis=1))])


def read_sketches(store: Store, entry: Entry) -> list[Sketch]:
    """One for each range."""
    rows = store.read(entry) if entry.rows else np.zeros((0, Sketcher.width), np.float16)
    parts = np.split(rows, len(RANGES), axis=1)
    return [Sketch(part[:, :4].astype(np.uint8).view("<u4").ravel(), part[:, 4].copy()) for part in parts]


def sketch_all(work: Path, paths: Sequence[Path]) -> Extraction:
    """Decodes only the recordings that have no sketch yet. Each entry also has its length, rate and fingerprint."""
    return extract(work / FOLDER, Sketcher(), paths, workers_within(None))


def stored_sketches(work: Path, fingerprints: Container[int] | None = None) -> dict[int, list[Sketch]]:
    """By fingerprint, also those of files that are gone."""
    store = Store(work / FOLDER, Sketcher().identity)
    wanted = (entry for entry in store.entries if fingerprints is None or entry.fingerprint in fingerprints)
    return {entry.fingerprint: read_sketches(store, entry) for entry in wanted}
