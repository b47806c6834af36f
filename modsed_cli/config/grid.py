"""Converts between seconds, mel frames, output frames and clips, for every other module."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from modsed_cli.config import limits
from modsed_cli.config.settings import Features, Sizes
from modsed_cli.core.errors import ModsedError

# DCASE's floor would cut into quiet recordings, and so make their gain matter.
DECIBEL_RANGES = {"absolute": (-50, 80), "relative": (-160, 200)}


@dataclass(frozen=True)
class FrameGrid:
    """The time axis of a network's input and output.

    Output frame t spans [t, t + 1) frame lengths; the last one ends where the recording does.
    """

    features: Features
    sizes: Sizes

    def __post_init__(self) -> None:
        if self.clip_frames < 16 or self.clip_mel_frames > limits.CLIP_MEL_FRAMES:
            raise ModsedError(
                f"A clip of {self.sizes.clip_seconds:g} s has {self.clip_mel_frames} mel frames; the limits are "
                f"{16 * self.pool} to {limits.CLIP_MEL_FRAMES}. Change clip_seconds in [model] or hop_length."
            )

    @property
    def pool(self) -> int:
        return self.sizes.time_pool

    @property
    def rate(self) -> float:
        """Output frames per second."""
        return self.features.sample_rate / (self.features.hop_length * self.pool)

    @property
    def clip_frames(self) -> int:
        return round(self.sizes.clip_seconds * self.rate)

    @property
    def clip_mel_frames(self) -> int:
        return self.clip_frames * self.pool

    @property
    def overlap_frames(self) -> int:
        """The number of output frames that neighbouring windows share in detection."""
        return int(self.clip_frames * self.sizes.overlap + 1e-9)

    @property
    def stride_frames(self) -> int:
        return self.clip_frames - self.overlap_frames

    def frames(self, mel_frames: int) -> int:
        """Returns the number of output frames of a recording: its whole hops, divided by `pool` and rounded."""
        return max(1, (mel_frames - 1 + self.pool // 2) // self.pool)

    def window_starts(self, frames: int) -> range:
        return range(0, max(frames - self.overlap_frames, 1), self.stride_frames)

    def window_rows(self, start: int, mel_frames: int) -> np.ndarray:
        """Returns the mel frame indices of the clip at output frame `start`, in a recording that has `mel_frames`."""
        first = start * self.pool
        return first + mirrored(np.arange(self.clip_mel_frames), mel_frames - first)

    def edges(self, frames: int, seconds: float) -> np.ndarray:
        return np.append(np.arange(frames) / self.rate, seconds)

    def paint(self, events: Iterable[tuple[float, float, int, float]], start: int, classes: int) -> np.ndarray:
        """Returns the [frame, class] targets of the clip at frame `start`, from (onset, offset, class, value) events.

        An event has the frames whose centres it covers; one that covers none has the frame of its midpoint.
        """
        targets = np.zeros((self.clip_frames, classes), np.float32)
        for onset, offset, column, value in events:
            first, stop = math.ceil(onset * self.rate - 0.5), math.ceil(offset * self.rate - 0.5)
            if first == stop:
                first = int((onset + offset) / 2 * self.rate)
                stop = first + 1
            span = targets[max(first - start, 0) : max(stop - start, 0), int(column)]
            np.maximum(span, value, out=span)
        return targets


def mirrored(index: Any, length: Any) -> Any:
    """Folds indices past the end back inside, so that a short clip is padded with its own sound.

    Takes numpy arrays and torch tensors alike.
    """
    phase = index % (2 * length)
    return phase - (phase // length) * (2 * (phase - length) + 1)


def band_edges_hz(features: Features) -> np.ndarray:
    """Returns the n_mels + 2 edges of the mel bands: band b rises from edge b, peaks at b + 1 and ends at b + 2."""
    ends, count = np.array([features.f_min, features.top_hz]), features.n_mels + 2
    if features.mel_scale == "htk":
        low, high = np.log1p(ends / 700)
        return 700 * np.expm1(np.linspace(low, high, count))
    # Slaney's scale has 15 equal steps up to 1 kHz, and from there 27 steps for each factor of 6.4.
    low, high = 0.015 * ends.clip(max=1000) + 27 * np.log(ends.clip(min=1000) / 1000) / np.log(6.4)
    mels = np.linspace(low, high, count)
    return mels.clip(max=15) / 0.015 * 6.4 ** ((mels - 15).clip(min=0) / 27)


def bands_per_octave(features: Features) -> float:
    """Returns the number of mel bands per octave at the middle band. It varies along the mel scale."""
    middle = features.n_mels // 2
    below, above = band_edges_hz(features)[middle : middle + 2]
    return float(1 / np.log2(above / below))
