"""The front end: mel magnitudes in dB, as the DCASE baseline computes them."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, sparse

from modsed_cli.audio.sound import Sound
from modsed_cli.config.grid import DECIBEL_RANGES, band_edges_hz
from modsed_cli.config.settings import Features

DB_PER_NEPER = 20 / math.log(10)
PIECE_SAMPLES = 2**18  # samples of framed audio that fit into a core's cache


def _filters(features: Features) -> np.ndarray:
    """Return the mel filterbank as [bin, band], with triangles of height 1.

    At a relative level, each slope is at least one bin wide. A band between two bins would stay at the floor, whatever
    the gain.
    """
    edges, hz = band_edges_hz(features), np.fft.rfftfreq(features.window_length, 1 / features.sample_rate)[:, None]
    sides, from_peak = np.diff(edges).clip(min=hz[1] if features.level == "relative" else 0), hz - edges[1:-1]
    return np.minimum(1 + from_peak / sides[:-1], 1 - from_peak / sides[1:]).clip(min=0).astype(np.float32)


class LogMel:
    """Computes log-mels. Frame t is centred on sample t * hop_length, with zeros beyond the recording's ends.

    At a relative level, a DC offset must change nothing. The padding then repeats the first and the last sample, and
    each frame's mean is subtracted.
    """

    def __init__(self, features: Features) -> None:
        self.features = features
        self.relative = features.level == "relative"
        self.identity = features.identity
        self.magnitude_range = [10 ** (decibels / 20) for decibels in DECIBEL_RANGES[features.level]]
        self.width = features.n_mels
        length = features.window_length
        self.window = (np.hamming(length) if features.window == "hamming" else np.hanning(length + 1)[:-1]).astype("f4")
        # A DC offset's spectrum, over its first bin. It is subtracted where levels are relative.
        self.leakage = np.fft.rfft(self.window.astype(float)) / self.window.sum(dtype=float) * self.relative
        self._leakage = np.trim_zeros(self.leakage.round(7), "b").astype(np.complex64)[:, None]
        self.filterbank = _filters(features)
        # Sparse: it is mostly zeros, and a BLAS product would wake threads that then fight with torch's.
        self._to_mels = sparse.csr_array(self.filterbank.T)

    def rows(self, sound: Sound) -> Iterator[np.ndarray]:
        """Yield blocks of [mel frame, band]. A recording of n samples has 1 + n // hop_length frames."""
        length, hop = self.features.window_length, self.features.hop_length
        padded = self._padded(sound.blocks(self.features.sample_rate, steady_ends=self.relative))
        most, held = max(PIECE_SAMPLES // length, 16), np.zeros(0, np.float32)
        for block in padded:  # yield each frame as soon as it is complete, since a live stream cannot wait
            held = np.concatenate([held, block])
            if len(held) >= length:
                frames = sliding_window_view(held, length)[::hop]
                yield from (self._decibels(frames[at : at + most]) for at in range(0, len(frames), most))
                held = held[len(frames) * hop :]

    def __call__(self, sound: Sound) -> np.ndarray:
        return np.concatenate(list(self.rows(sound)))

    def _padded(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        length, last = self.features.window_length, None
        for block in filter(len, blocks):
            if last is None:
                yield np.full(length // 2, block[0] if self.relative else 0, np.float32)
            last = block[-1]
            yield block
        if last is None:
            yield np.zeros(length, np.float32)
        else:
            yield np.full(length - length // 2, last if self.relative else 0, np.float32)

    def _decibels(self, frames: np.ndarray) -> np.ndarray:
        if self.relative:
            windowed = frames - frames[:, len(self.window) // 2, None]  # so that a constant becomes zero exactly
            windowed *= self.window
        else:
            windowed = frames * self.window
        spectra = fft.rfft(windowed.T, axis=0)  # the layout that the product needs
        spectra[: len(self._leakage)] -= self._leakage * spectra[0]
        mels = (self._to_mels @ np.abs(spectra)).clip(*self.magnitude_range)
        return np.multiply(np.log(mels).T, DB_PER_NEPER, order="C")  # numpy's log10 is vectorised only for AVX-512
