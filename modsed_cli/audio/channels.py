"""Mixes several channels down to mono."""

import numpy as np

WINDOW_SECONDS = 0.25
PROBES = np.sort(np.random.default_rng(0).random(512))  # positions in a window; irregular, so that no tone is missed
FEWEST_SAMPLES = 128
# Thresholds on the power of the channels' sum divided by the sum of their powers, which is 1 for unrelated channels.
CANCELLING, AGREEING = 0.35, 1.3
MAJORITY = 4
CONVINCING_SECONDS = 8
FADE_SECONDS = 0.05


class Downmix:
    """Mixes a stream to mono: the mean of the channels or, where they are of opposite phase, the loudest one.

    Two microphones can be out of phase for a single call. So the channels count as opposed only if they cancel far more
    often than they agree, or have cancelled for a while without agreeing. Silence and unrelated noise are ignored.
    """

    def __init__(self, live: bool = False) -> None:
        """Set `live` to collect blocks before measuring their phase, since a live stream's blocks are too short."""
        self._live = live
        self._pending: list[np.ndarray] = []
        self.alone: int | None = None  # the index of the channel that is used in place of the mean
        self._cancelling = self._agreeing = self._streak = 0.0  # seconds
        self._started = False

    def __call__(self, block: np.ndarray, rate: int) -> np.ndarray:
        """Returns the stream's next [sample, channel] block, of any length, as mono."""
        before = self.alone
        if block.shape[1] > 1:
            self._pending = [*(each for each in self._pending if each.shape[1] == block.shape[1]), block]
            samples = sum(map(len, self._pending))
            if not self._live or samples >= WINDOW_SECONDS * rate:
                if samples >= FEWEST_SAMPLES:
                    self._measure_phase(np.concatenate(self._pending) if self._live else block, rate)
                self._pending = []
        mono = _to_mono(block, self.alone)
        if self.alone != before and self._started:
            fade = np.linspace(0, 1, min(round(FADE_SECONDS * rate), len(block)), dtype=np.float32)
            mono = mono.copy()
            mono[: len(fade)] = fade * mono[: len(fade)] + (1 - fade) * _to_mono(block[: len(fade)], before)
        self._started = True
        return mono

    def _measure_phase(self, block: np.ndarray, rate: int) -> None:
        """Adds up the seconds in which the channels cancel or agree, and updates `alone`."""
        windows = max(int(len(block) / max(rate * WINDOW_SECONDS, FEWEST_SAMPLES)), 1)
        places = ((np.arange(windows)[:, None] + PROBES) * (len(block) / windows)).astype(int)
        probed = np.ascontiguousarray(block.take(places, axis=0).transpose(2, 0, 1), float)  # [channel, window, probe]
        powers, summed = probed.var(2), probed.sum(0).var(1)
        seconds = len(block) / rate / windows
        cancelling = seconds * np.count_nonzero(summed < CANCELLING * powers.sum(0))
        agreeing = seconds * np.count_nonzero(summed > AGREEING * powers.sum(0))
        self._streak = 0 if agreeing else self._streak + cancelling
        self._cancelling += cancelling
        self._agreeing = 0 if self._streak > CONVINCING_SECONDS else self._agreeing + agreeing
        if self._cancelling <= MAJORITY * self._agreeing:
            self.alone = None
        elif self.alone is None:
            levels = powers.sum(1)
            self.alone = int(np.argmax(levels >= levels.max() / 2))  # the first that is about as loud as the loudest


def _to_mono(block: np.ndarray, alone: int | None) -> np.ndarray:
    """Returns the channel with the index `alone` if the block has it, and otherwise the mean of the channels."""
    if block.shape[1] == 1 or (alone is not None and alone < block.shape[1]):
        return np.ascontiguousarray(block[:, alone if alone and block.shape[1] > 1 else 0])
    return sum(block.T[1:], block[:, 0]) / np.float32(block.shape[1])
