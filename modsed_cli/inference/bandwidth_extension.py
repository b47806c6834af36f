"""Fills in the top mel bands of audio whose sample rate is, or once was, too low for a run's frequency range."""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np
import scipy
import torch

from modsed_cli.audio.blocks import pieces
from modsed_cli.audio.sound import Sound
from modsed_cli.config.grid import FrameGrid, band_edges_hz
from modsed_cli.data.class_bands import FrequencyRange
from modsed_cli.models.front import is_silent, with_clean_silence

PASSED = 0.92  # resampling leaves frequencies intact up to this share of the Nyquist frequency
STRANGE_DB = 15  # missing bands are filled in if they lie this far under their estimate
CLIFF_DB = 15  # audio was upsampled if its top bands lie this far under all the others
COMMON_RATES = 4000, 8000, 11_025, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000
GRAIN_BANDS, GRAIN_DB, GRAIN_GAIN = 7, 4, 1.5


def out_of_reach(bands: Mapping[str, FrequencyRange], top_hz: float) -> list[str]:
    """Return the classes that have less than a quarter of their frequency range under `top_hz`."""
    return sorted(label for label, (low, high) in bands.items() if top_hz - low < (high - low) / 4)


class BandwidthExtension:
    """Extrapolates a recording's missing bands from below, in the shape of the training audio's `usual` spectrum.

    Empty bands are unlike anything that the network was trained on, and cause false alarms.
    """

    def __init__(self, sound: Sound, grid: FrameGrid, usual: np.ndarray, cleans: bool) -> None:
        """`cleans` also finds upsampled audio, and leaves digital silence empty."""
        self._sound, self._grid, self._usual, self._cleans = sound, grid, usual, cleans
        self._edges = band_edges_hz(grid.features)
        self.upsampled_from: int | None = None

    @property
    def rate(self) -> int:
        """The sample rate of the audio that was read last: the file's own, or the one that it was upsampled from."""
        return self.upsampled_from or self._sound.rate

    def extended(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the blocks of log-mels, with the missing bands filled in."""
        blocks = chain([next(blocks)], blocks)  # the sample rate is known once reading has begun
        if self._lacks_bands(self._sound.rate):
            yield from self._of_low_rate(blocks)
        elif self._cleans:
            yield from self._if_upsampled(blocks)
        else:
            yield from blocks

    def _intact(self, rate: int) -> int:
        """Return how many bands audio at this rate holds."""
        return int(np.searchsorted(self._edges[2:], PASSED * rate / 2))

    def _lacks_bands(self, rate: int) -> bool:
        return rate < self._grid.features.sample_rate and 2 <= self._intact(rate) < len(self._usual)

    def _filled(self, block: np.ndarray) -> np.ndarray:
        intact, usual = self._intact(self.rate), self._usual
        below = block[:, :intact] - usual[:intact]
        level = np.median(below[:, -max(intact // 4, 2) :], 1, keepdims=True)
        # Bands that move in unison are unnatural too, so they copy the lower bands' fine texture, but not their events.
        grain = (below - scipy.ndimage.median_filter(below, (1, GRAIN_BANDS))).clip(-GRAIN_DB, GRAIN_DB)[:, ::-1]
        repeated = grain[:, np.arange(len(usual) - intact) % (intact // 2)]
        filled = np.concatenate(
            [block[:, :intact], usual[intact:] + level + GRAIN_GAIN * repeated], 1, dtype=np.float32
        )
        return np.where(is_silent(torch.tensor(block)).numpy(), block, filled) if self._cleans else filled

    def _needs_filling(self, clip: np.ndarray) -> bool:
        if self._cleans:  # silence says nothing of the top bands
            clip = clip[~is_silent(with_clean_silence(torch.tensor(clip)[None])).numpy().ravel()]
        lack = (self._filled(clip) - clip)[:, self._intact(self.rate) :] if len(clip) else 0
        return bool(np.median(lack) > STRANGE_DB)

    def _of_low_rate(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Fill in from the first clip that needs it. A network that was trained on such audio needs no extension."""
        held, length = np.zeros((0, len(self._usual)), np.float32), self._grid.clip_mel_frames
        for block in chain(blocks, [None]):
            held = held if block is None else np.concatenate([held, block])
            while len(held) >= (1 if block is None else length):
                if self._needs_filling(held[:length]):
                    yield from map(self._filled, chain([held], blocks))
                    return
                yield held[:length]
                held = held[length:]

    def _if_upsampled(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Fill in above a common sample rate that the first clip shows, until any sound appears up there."""
        opening: list[np.ndarray] = []
        length = self._grid.clip_mel_frames
        while sum(map(len, opening)) < length and (block := next(blocks, None)) is not None:
            opening.append(block)
        first, blocks = np.concatenate(opening)[:length], chain(opening, blocks)
        rates = [rate for rate in COMMON_RATES if rate < self._sound.rate and self._lacks_bands(rate)]
        self.upsampled_from = next((rate for rate in rates if self._has_cliff(rate, np.median(first, 0))), None)
        for clip in pieces(blocks, length) if self.upsampled_from else blocks:  # live sound waits only if it must
            if self.upsampled_from and self._has_sound_above(self.upsampled_from, clip):
                self.upsampled_from = None
            yield self._filled(clip) if self.upsampled_from else clip

    def _above(self, rate: int) -> slice:
        """Return the bands that audio at this rate leaves empty."""
        return slice(int(np.searchsorted(self._edges, rate / 2 / PASSED)), len(self._usual))

    def _has_cliff(self, rate: int, spectrum: np.ndarray) -> bool:
        """Return whether a spectrum drops at the end of this rate's range, by much more than the usual one does."""
        if not len(spectrum[self._above(rate)]):
            return False
        own, usual = (
            each[: self._intact(rate)].min() - each[self._above(rate)].max() for each in (spectrum, self._usual)
        )
        return own > max(usual, 0) + CLIFF_DB

    def _has_sound_above(self, rate: int, clip: np.ndarray) -> bool:
        # Not the very loudest frame, since a recording's start is a click that reaches every band.
        return np.percentile(clip[:, self._above(rate)].max(1), 98) > np.median(clip[:, : self._intact(rate)], 0).min()
