"""Each class's modulation spectrum: how its log-mels vary over time (rate) and along frequency (scale)."""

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
        """The rates under which these shares of the temporal modulation lie."""
        speeds = np.unique(np.abs(self.rates))
        energy = np.array([self.power[np.abs(self.rates) == speed].sum() * bool(speed) for speed in speeds])
        return np.interp(np.multiply(shares, energy.sum()), energy.cumsum(), speeds + speeds[1] / 2).tolist()


def _moments(recording: StoredRecording, label: str, seconds: float) -> list[tuple[bool, StoredRecording, float]]:
    """Window centres through the class's events, each marked if another class sounds in it."""
    annotation = recording.annotation
    spans = [event[:3] for event in annotation.hard_events()] or [
        (0, recording.entry.seconds, t) for t in annotation.tags or ()
    ]
    others = np.array([span[:2] for span in spans if span[2] != label]).reshape(-1, 2)
    return [
        (bool(((others[:, 0] < centre + seconds / 2) & (others[:, 1] > centre - seconds / 2)).any()), recording, centre)
        for onset, offset, name in spans
        if name == label
        for centre in np.linspace(
            onset, min(offset, recording.entry.seconds), 2 * max(int((offset - onset) / seconds), 1) + 1
        )[1::2]
    ]


def profiles(corpus: Corpus) -> list[Profile]:
    """From the labelled training recordings; where a class often sounds alone, only from there."""
    grid = corpus.project.grid
    rows, mel_rate = WINDOW_FRAMES * grid.pool, grid.rate * grid.pool
    centres = np.log2(band_edges_hz(grid.features)[1:-1])
    octaves = centres[-1] - np.arange(OCTAVES * BANDS_PER_OCTAVE)[::-1] / BANDS_PER_OCTAVE
    to_octaves = np.array([np.interp(octaves, centres, band) for band in np.eye(len(centres))])
    taper = np.outer(np.hanning(rows), np.hanning(len(octaves)))
    rates, scales = (
        np.fft.fftshift(np.fft.fftfreq(rows, 1 / mel_rate)),
        np.fft.rfftfreq(len(octaves), 1 / BANDS_PER_OCTAVE),
    )
    recordings, found = corpus.divide(corpus.project.folds[0]).training, []
    for label in corpus.classes:
        moments = [moment for each in recordings for moment in _moments(each, label, rows / mel_rate)]
        alone = [moment for moment in moments if not moment[0]]
        moments = alone if len(alone) >= 20 else moments
        moments = moments[:: max(len(moments) // MOST_WINDOWS, 1)]
        power = np.zeros((len(rates), len(scales)))
        for _, recording, centre in moments:
            start = max(min(round(centre * mel_rate) - rows // 2, recording.entry.rows - rows), 0)
            mels = corpus.store.read(recording.entry, start, start + rows)
            patch = mels[mirrored(np.arange(rows), len(mels))] @ to_octaves
            power += np.abs(np.fft.fftshift(np.fft.rfft2((patch - patch.mean(0)) * taper), axes=0)) ** 2
        if moments:
            found.append(Profile(label, len(moments), rates, scales, power / len(moments)))
    if not found:
        raise ModsedError("The training splits have no labelled events.")
    return found
