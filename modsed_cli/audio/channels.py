"""Several channels as one."""

import numpy as np

WINDOW_SECONDS = 0.25
PROBES = np.sort(np.random.default_rng(0).random(512))  # places in a window; uneven, so that no tone falls between
FEWEST_SAMPLES = 128
# The power of the channels' sum over the sum of their powers. It is 1 for unrelated channels.
CANCELLING, AGREEING = 0.35, 1.3
MAJORITY = 4
CONVINCING_SECONDS = 8
FADE_SECONDS = 0.05


class Downmix:
    """The mean of the channels or, where they are of opposite phase, the loudest one.

    Two microphones can be out of phase for one call. So the channels count as opposed only if they cancel far
    more often than they agree, or have done nothing else for a while. Silence and unrelated noise have no say.
    """

    def __init__(self, live: bool = False) -> None:
        """A live stream's blocks are too short to judge one by one."""
        self._live = live
        self._unweighed: list[np.ndarray] = []
        self.alone: int | None = None  # the index of the channel that is heard in place of the mean
        self._cancelling = self._agreeing = self._streak = 0.0  # seconds
        self._started = False

    def __call__(self, block: np.ndarray, rate: int) -> np.ndarray:
        """Takes a stream's next [sample, channel] block, of any length."""
        before = self.alone
        if block.shape[1] > 1:
            self._unweighed = [*(each for each in self._unweighed if each.shape[1] == block.shape[1]), block]
            if (samples := sum(map(len, self._unweighed))) >= self._live * WINDOW_SECONDS * rate:
                if samples >= FEWEST_SAMPLES:
                    self._weigh(np.concatenate(self._unweighed) if self._live else block, rate)
                self._unweighed = []
        mono = _heard(block, self.alone)
        if self.alone != before and self._started:
            fade = np.linspace(0, 1, min(round(FADE_SECONDS * rate), len(block)), dtype=np.float32)
            mono = mono.copy()
            mono[: len(fade)] = fade * mono[: len(fade)] + (1 - fade) * _heard(block[: len(fade)], before)
        self._started = True
        return mono

    def _weigh(self, block: np.ndarray, rate: int) -> None:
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
            self.alone = int(np.argmax(levels >= levels.max() / 2))  # the first of those that are about as loud


def _heard(block: np.ndarray, alone: int | None) -> np.ndarray:
    if block.shape[1] == 1 or (alone is not None and alone < block.shape[1]):
        return np.ascontiguousarray(block[:, alone if alone and block.shape[1] > 1 else 0])
    return sum(block.T[1:], block[:, 0]) / np.float32(block.shape[1])
