"""Computes each class's modulation spectrum: how its log-mels vary over time (rate) and along frequency (scale)."""

from dataclasses import dataclass

import numpy as np

from modsed_cli.config.grid import band_edges_hz, mirrored
from modsed_cli.core.errors import ModsedError
from modsed_cli.data.corpus import Corpus
from modsed_cli.data.splits import StoredRecording

WINDOW_FRAMES = 32  # output frames: about 2 s at the paper's rate
OCTAVES, BANDS_PER_OCTAVE = 5, 12
MOST_WINDOWS = 400


@dataclass(frozen=True)
class Profile:
    label: str
    windows: int
    rates: np.ndarray  # Hz; positive is downward
    scales: np.ndarray  # cycles per octave
    power: np.ndarray  # [rate, scale]

    def rate_quantiles(self, shares: tuple[float, ...] = (0.25, 0.5, 0.75)) -> list[float]:
        """Return the rates under which these shares of the temporal modulation lie."""
        speeds = np.unique(np.abs(self.rates))
        energy = np.array([self.power[np.abs(self.rates) == speed].sum() if speed else 0.0 for speed in speeds])
        return np.interp(np.multiply(shares, energy.sum()), energy.cumsum(), speeds + speeds[1] / 2).tolist()


def _windows(recording: StoredRecording, label: str, seconds: float) -> list[tuple[bool, StoredRecording, float]]:
    """Return windows along the class's events, each as (whether another class sounds in it, recording, centre)."""
    annotation = recording.annotation
    spans = [event[:3] for event in annotation.hard_events()]
    if not spans:
        spans = [(0, recording.entry.seconds, tag) for tag in annotation.tags or ()]
    others = np.array([span[:2] for span in spans if span[2] != label]).reshape(-1, 2)
    windows = []
    for onset, offset, name in spans:
        if name != label:
            continue
        count = max(int((offset - onset) / seconds), 1)
        centres = np.linspace(onset, min(offset, recording.entry.seconds), 2 * count + 1)[1::2]
        for centre in centres:
            overlaps = (others[:, 0] < centre + seconds / 2) & (others[:, 1] > centre - seconds / 2)
            windows.append((bool(overlaps.any()), recording, centre))
    return windows


def profiles(corpus: Corpus) -> list[Profile]:
    """Return each class's modulation spectrum in the labelled training recordings.

    If a class sounds alone in enough windows, only those are used.
    """
    grid = corpus.project.grid
    rows, mel_rate = WINDOW_FRAMES * grid.pool, grid.rate * grid.pool
    centres = np.log2(band_edges_hz(grid.features)[1:-1])
    octaves = centres[-1] - np.arange(OCTAVES * BANDS_PER_OCTAVE)[::-1] / BANDS_PER_OCTAVE
    to_octaves = np.array([np.interp(octaves, centres, band) for band in np.eye(len(centres))])
    taper = np.outer(np.hanning(rows), np.hanning(len(octaves)))
    rates = np.fft.fftshift(np.fft.fftfreq(rows, 1 / mel_rate))
    scales = np.fft.rfftfreq(len(octaves), 1 / BANDS_PER_OCTAVE)
    recordings, found = corpus.divide(corpus.project.folds[0]).training, []
    for label in corpus.classes:
        windows = [window for each in recordings for window in _windows(each, label, rows / mel_rate)]
        alone = [window for window in windows if not window[0]]
        windows = alone if len(alone) >= 20 else windows
        windows = windows[:: max(len(windows) // MOST_WINDOWS, 1)]
        power = np.zeros((len(rates), len(scales)))
        for _, recording, centre in windows:
            start = max(min(round(centre * mel_rate) - rows // 2, recording.entry.rows - rows), 0)
            mels = corpus.store.read(recording.entry, start, start + rows)
            patch = mels[mirrored(np.arange(rows), len(mels))] @ to_octaves
            power += np.abs(np.fft.fftshift(np.fft.rfft2((patch - patch.mean(0)) * taper), axes=0)) ** 2
        if windows:
            found.append(Profile(label, len(windows), rates, scales, power / len(windows)))
    if not found:
        raise ModsedError("The training splits have no labelled events.")
    return found
