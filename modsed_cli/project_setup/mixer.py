"""Mixes isolated sounds into one strongly labelled soundscape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from modsed_cli.annotations.events import Event, merged
from modsed_cli.audio.sound import BadAudio, Sound
from modsed_cli.core.spans import true_spans

LEVEL_SECONDS = 0.01
ACTIVE_WITHIN_DB = 25
PLACING_ATTEMPTS = 20


@dataclass(frozen=True)
class Mixing:
    rate: int = 16_000
    seconds: float = 10
    snr_db: tuple[float, float] = (6, 30)
    most_sounds: int = 4
    polyphony: int = 2
    min_gap: float = 0.3  # a shorter pause within a sound does not end its event


class Background(NamedTuple):
    path: Path
    part: tuple[float, float] = (0, 1)


@lru_cache(maxsize=1024)
def load(path: Path, rate: int) -> np.ndarray:
    wave = Sound(path).read(rate)
    if not wave.any():
        raise BadAudio(path, "it is silent")
    return wave


def sounding(wave: np.ndarray, mixing: Mixing) -> np.ndarray:
    """Return the (start, stop) samples of the spans in which a sound is near its peak level."""
    step = max(round(LEVEL_SECONDS * mixing.rate), 1)
    power = np.add.reduceat(wave.astype(float) ** 2, np.arange(0, len(wave), step))
    spans = (true_spans(power > power.max() * 10 ** (-ACTIVE_WITHIN_DB / 10)) * step).clip(max=len(wave))
    pauses = spans[1:, 0] - spans[:-1, 1] >= mixing.min_gap * mixing.rate
    return np.column_stack([spans[np.append(True, pauses), 0], spans[np.append(pauses, True), 1]])


def _background(random: np.random.Generator, choices: Sequence[Background], mixing: Mixing) -> np.ndarray:
    """Return a clip's background at unit power. Without recordings it is noise, between white and brown."""
    samples = round(mixing.seconds * mixing.rate)
    if choices:
        path, (start, stop) = choices[int(random.integers(len(choices)))]
        whole = load(path, mixing.rate)
        part = whole[int(start * len(whole)) : int(stop * len(whole)) + 1]
        wave = part.take(random.integers(max(len(part) - samples, 1)) + np.arange(samples), mode="wrap")
    else:
        slope = (np.fft.rfftfreq(samples, 1 / mixing.rate) + 60) ** -random.uniform(0, 1)
        wave = np.fft.irfft(slope * random.normal(size=2 * len(slope)).view(complex), samples)
    return wave / max(wave.std(), 1e-9)


def _excerpt(random: np.random.Generator, wave: np.ndarray, mixing: Mixing) -> tuple[np.ndarray, np.ndarray]:
    """Return up to half a clip of a sound, and the spans in which it is active. It has unit power in those."""
    spans = sounding(wave, mixing)
    length = int(random.uniform(0.2, 0.5) * mixing.seconds * mixing.rate)
    first, last = spans[random.integers(len(spans))]
    start = first + random.integers(max(last - first - length, 0) + 1)
    spans = (spans[(spans[:, 1] > start) & (spans[:, 1] <= max(last, start + length))] - start).clip(0, length)
    piece = wave[start : start + spans[-1, 1]].astype(float)
    edge = np.arange(1, len(piece) + 1) / (0.002 * mixing.rate)  # fades of 2 ms keep the cuts from clicking
    level = np.concatenate([piece[onset:offset] for onset, offset in spans]).std()
    return piece * np.minimum(np.minimum(edge, edge[::-1]), 1) / max(level, 1e-9), spans


def mix(
    random: np.random.Generator, sounds: Mapping[str, Sequence[Path]], backgrounds: Sequence[Background], mixing: Mixing
) -> tuple[np.ndarray, list[Event]]:
    wave, labels = _background(random, backgrounds, mixing), list(sounds)
    playing, events = np.zeros(len(wave), int), []
    for _ in range(random.integers(1, mixing.most_sounds + 1)):
        label = labels[random.integers(len(labels))]
        source = sounds[label][int(random.integers(len(sounds[label])))]
        piece, spans = _excerpt(random, load(source, mixing.rate), mixing)
        gain = 10 ** (random.uniform(*mixing.snr_db) / 20)
        for start in random.integers(len(wave) - len(piece) + 1, size=PLACING_ATTEMPTS):
            place = slice(start, start + len(piece))
            if playing[place].max() < mixing.polyphony:
                playing[place] += 1
                wave[place] += gain * piece
                events += [Event(onset, offset, label) for onset, offset in ((start + spans) / mixing.rate).tolist()]
                break
    return wave * 10 ** (random.uniform(-20, -1) / 20) / np.abs(wave).max(), merged(events)
