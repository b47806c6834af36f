"""Where the mel bands lie, and the levels that they can take."""

import librosa
import numpy as np

from modsed_cli.config.settings import Features

# DCASE's floor would cut into quiet recordings, and so make their gain matter.
DECIBEL_RANGES = {"absolute": (-50, 80), "relative": (-160, 200)}


def band_edges_hz(features: Features) -> np.ndarray:
    """n_mels + 2 frequencies: band b rises from edge b, peaks at b + 1 and ends at b + 2."""
    htk = features.mel_scale == "htk"
    return librosa.mel_frequencies(features.n_mels + 2, fmin=features.f_min, fmax=features.top_hz, htk=htk)


def bands_per_octave(features: Features) -> float:
    """Mel bands are not even in octaves; this is their density at the middle band."""
    middle = features.n_mels // 2
    below, above = band_edges_hz(features)[middle : middle + 2]
    return float(1 / np.log2(above / below))
