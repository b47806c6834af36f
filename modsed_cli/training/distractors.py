"""Generates sounds that belong to no class, so that a detector learns to reject what is unlike its examples.

They are calls, noise bursts and click trains. Pitch is drawn from the project's frequency range, and durations from its
frames and context, so they serve lung sounds and bat calls alike.
"""

import math
from functools import cached_property

import numpy as np
from scipy import fft

from modsed_cli.audio.sound import Sound
from modsed_cli.config.grid import FrameGrid
from modsed_cli.data.logmel import LogMel

FEWEST, MOST, MOST_SAMPLES = 64, 400, 3e7  # a project with long clips gets fewer sounds
EVENT_FRAMES = 8, 50  # `init` chooses frames so that events last about so many; half of the sounds do too
NOISE_CLIPS = 64
PERIOD = 2048  # samples in a wavetable
MOST_HARMONICS = 200
COLOUR_DB, TILT_DB = 14, (-50, 15)  # most natural sounds fall off towards the top
FLOOR_DB = -90  # under a sound's peak


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _curve(random: np.random.Generator, knots: float, length: int) -> np.ndarray:
    """Returns `length` values that run in straight lines through about so many standard normal ones."""
    values = random.normal(size=int(knots) + 2)
    return np.interp(np.linspace(0, len(values) - 1, length), np.arange(len(values)), values)


def _call(random: np.random.Generator, samples: int, pitch: float) -> np.ndarray:
    """Returns a harmonic sound whose pitch wanders about `pitch`, in cycles a sample."""
    contour = pitch * np.exp(_log_uniform(random, 0.01, 0.35) * _curve(random, _log_uniform(random, 0.5, 16), samples))
    harmonics = np.arange(1, np.clip(int(0.5 / contour.max()), 1, MOST_HARMONICS) + 1)
    amplitudes = harmonics ** -random.uniform(0, 2.5) * random.lognormal(0, 0.7, len(harmonics))
    table = fft.irfft(np.append(0, amplitudes * np.exp(2j * np.pi * random.random(len(harmonics)))), PERIOD)
    wave = table[(contour.cumsum() * PERIOD).astype(int) % PERIOD]
    return wave / table.std() + _log_uniform(random, 0.003, 0.5) * random.normal(size=samples)


def _clicks(random: np.random.Generator, samples: int, hop: int) -> np.ndarray:
    """Returns a train of clicks, from a regular rattle to a random crackle."""
    spacing, regularity = hop * _log_uniform(random, 0.5, 30), _log_uniform(random, 1, 1000)
    places = random.gamma(regularity, spacing / regularity, int(samples / spacing) + 1).cumsum()
    wave = np.zeros(samples)
    wave[(places - places[0]).astype(int) % samples] = random.lognormal(0, regularity**-0.3, len(places))
    return wave


def _envelope(random: np.random.Generator, samples: int) -> np.ndarray:
    """Returns a rise and a fall, each anything from abrupt to slow, with a random flutter between them."""
    time = np.linspace(0, 1, samples)
    rise, fall = time / _log_uniform(random, 0.005, 0.5), (1 - time) / _log_uniform(random, 0.02, 1)
    flutter = np.exp(random.uniform(0, 1) * _curve(random, _log_uniform(random, 1, 40), samples))
    return rise.clip(max=1) * fall.clip(max=1) ** 2 * flutter


def generated_wave(random: np.random.Generator, grid: FrameGrid) -> np.ndarray:
    """Returns a clip in which one random sound repeats, with reverberation."""
    features, kind = grid.features, random.choice(["call", "noise", "clicks"], p=[0.5, 0.35, 0.15])
    hop, top = features.hop_length, features.top_hz / features.sample_rate
    wave = np.zeros(grid.clip_mel_frames * hop, np.float32)
    pitch = _log_uniform(random, max(features.f_min / features.sample_rate / 8, top / 120), top / 2)
    lengths = np.multiply(EVENT_FRAMES, hop * grid.pool) if random.random() < 0.5 else (3 * hop, 2 * len(wave))
    usual, pause = _log_uniform(random, *lengths), _log_uniform(random, 0.1, 5)
    start = int(random.uniform(0, min(usual, len(wave) / 4)))
    while start < len(wave):
        samples = int(np.clip(usual * random.lognormal(0, 0.3), hop, len(wave)))
        if kind == "call":
            source = _call(random, samples, pitch * random.lognormal(0, 0.1))
        elif kind == "clicks":
            source = _clicks(random, samples, hop)
        else:
            source = random.normal(size=samples)
        sound = source * _envelope(random, samples) * random.lognormal(0, 0.5)
        wave[start : start + samples] = sound[: len(wave) - start]
        start += samples + int(usual * pause * random.lognormal(0, 0.4))

    decay = hop * _log_uniform(random, 0.3, 15)
    tail = random.normal(size=len(wave)) * np.exp(-(np.arange(len(wave)) / decay).clip(max=30))
    response = tail * _log_uniform(random, 0.02, 2) / math.sqrt(decay)
    response[0] = 1
    return fft.irfft(fft.rfft(wave) * fft.rfft(response.astype(np.float32)), len(wave))


class Distractors:
    """Log-mels of generated sounds, through the project's own front end. Each is computed when it is first drawn."""

    def __init__(self, grid: FrameGrid, seed: int) -> None:
        self.grid, self.seed = grid, seed
        self.count = int(np.clip(MOST_SAMPLES / (grid.clip_mel_frames * grid.features.hop_length), FEWEST, MOST))
        self._front_end = LogMel(grid.features.model_copy(update={"level": "relative"}))  # it has no floor to speak of
        self._computed: dict[int, np.ndarray] = {}

    def _log_mels(self, wave: np.ndarray) -> np.ndarray:
        sound = Sound(wave / max(np.abs(wave).max(), 1e-9), self.grid.features.sample_rate)
        return self._front_end(sound)[:-1]

    @cached_property
    def _noise(self) -> np.ndarray:
        samples = min(NOISE_CLIPS, self.count // 4) * self.grid.clip_mel_frames * self.grid.features.hop_length
        mels = self._log_mels(np.random.default_rng(self.seed).standard_normal(samples, np.float32))
        return mels - mels.mean()

    def draw_white_noise(self, random: np.random.Generator) -> np.ndarray:
        """Returns a clip of white noise, [mel frame, band] in dB, with a mean near 0.

        Each is another piece of a long one, or the network would learn its very grain as the sign of no event.
        """
        start = random.integers(len(self._noise) - self.grid.clip_mel_frames)
        return self._noise[start : start + self.grid.clip_mel_frames][:: random.choice([1, -1])]

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """Returns a sound, [mel frame, band] in dB, with its peak at 0. Each draw shifts and colours it anew."""
        number = int(random.integers(self.count))
        if number not in self._computed:
            wave = generated_wave(np.random.default_rng([self.seed, number]), self.grid)
            self._computed[number] = self._log_mels(wave)
        mels = np.roll(self._computed[number], random.integers(self.grid.clip_mel_frames), 0)
        colour = random.uniform(0, COLOUR_DB) * _curve(random, _log_uniform(random, 1, 12), mels.shape[1])
        mels = mels + colour + np.linspace(0, random.uniform(*TILT_DB), mels.shape[1])
        return (mels - mels.max()).clip(min=FLOOR_DB).astype(np.float32)
