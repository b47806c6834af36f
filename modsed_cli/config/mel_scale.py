"""Where the mel bands lie, and the levels that they can take."""

import numpy as np

from modsed_cli.config.settings import Features

# DCASE's floor would cut into quiet recordings, and so make their gain matter.
DECIBEL_RANGES = {"absolute": (-50, 80), "relative": (-160, 200)}
SLANEY_STEP = np.log(6.4) / 27  # above 1 kHz (15 mel), 27 mels span a factor of 6.4


def band_edges_hz(features: Features) -> np.ndarray:
    """n_mels + 2 frequencies: band b rises from edge b, peaks at b + 1 and ends at b + 2."""
    ends, count = np.array([features.f_min, features.top_hz]), features.n_mels + 2
    if features.mel_scale == "htk":
        low, high = np.log1p(ends / 700)
        return 700 * np.expm1(np.linspace(low, high, count))
    low, high = np.where(ends < 1000, ends * 0.015, 15 + np.log(np.maximum(ends, 1) / 1000) / SLANEY_STEP)
    mels = np.linspace(low, high, count)
    return np.where(mels < 15, mels / 0.015, 1000 * np.exp((mels - 15) * SLANEY_STEP))


def bands_per_octave(features: Features) -> float:
    """Mel bands are not even in octaves; this is their density at the middle band."""
    middle = features.n_mels // 2
    below, above = band_edges_hz(features)[middle : middle + 2]
    return float(1 / np.log2(above / below))
