"""A stream of mono blocks at another rate."""

import numpy as np
import soxr

HELD_SAMPLES = 1024  # at the lower rate; several times the reach of soxr's filter


class Resampler:
    """soxr takes the sound to be zero beyond its ends. `steady_ends` holds the first and last sample there instead."""

    def __init__(self, rate: int, new_rate: int, steady_ends: bool) -> None:
        self._stream = soxr.ResampleStream(rate, new_rate, 1)
        self._rate, self._new_rate, self._steady = rate, new_rate, steady_ends
        self._first = self._last = np.float32(0)
        self._taken = self._given = 0

    def push(self, block: np.ndarray) -> np.ndarray:
        if not self._steady or not len(block):
            return self._stream.resample_chunk(block)
        if not self._taken:
            self._first = block[0]  # measured from here, the zeros before the start are the first sample held
        self._taken, self._last = self._taken + len(block), block[-1]
        resampled = self._stream.resample_chunk(block - self._first)
        self._given += len(resampled)
        return resampled + self._first

    def finish(self) -> np.ndarray:
        if not self._steady:
            return self._stream.resample_chunk(np.zeros(0, np.float32), last=True)
        held = np.full(HELD_SAMPLES * -(-self._rate // self._new_rate), self._last - self._first, np.float32)
        length = (2 * self._taken * self._new_rate + self._rate) // (2 * self._rate)
        return self._stream.resample_chunk(held, last=True)[: length - self._given] + self._first
