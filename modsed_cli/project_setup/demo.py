"""The demo's project: generated sounds whose classes differ mainly in how fast they are modulated."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from modsed_cli.config.project import FILE_NAME, Project
from modsed_cli.core import files
from modsed_cli.core.errors import ModsedError
from modsed_cli.project_setup.mixer import Mixing
from modsed_cli.project_setup.project_file import project_text
from modsed_cli.project_setup.synthesis import synthesise

RATE, SOURCES, CLIPS = 16_000, 20, 500
MARKER = ".modsed-demo"
SETTINGS = {"pretrain": {"steps": 800}, "finetune": {"steps": 350}}
Random = np.random.Generator


def _noise_band(random: Random, time: np.ndarray, centre: float) -> np.ndarray:
    octaves = np.log2((np.fft.rfftfreq(len(time), 1 / RATE) + 1) / (centre * random.uniform(0.7, 1.4)))
    return np.fft.irfft(np.fft.rfft(random.normal(size=len(time))) * np.exp(-2 * octaves**2), len(time))


def _harmonics(pitch: np.ndarray) -> np.ndarray:
    return np.sum([np.sin(2 * np.pi * number * pitch.cumsum() / RATE) / number for number in (1, 2, 3)], axis=0)


def _cycle(random: Random, time: np.ndarray, rate: float) -> np.ndarray:
    return np.sin(2 * np.pi * (rate * random.uniform(0.85, 1.15) * time + random.random()))


CLASSES: dict[str, Callable[[Random, np.ndarray], np.ndarray]] = {
    "swell": lambda r, t: _noise_band(r, t, 500) * (1 + 0.5 * _cycle(r, t, 0.5)),
    "siren": lambda r, t: _harmonics(r.uniform(700, 1100) * (1 + 0.25 * _cycle(r, t, 1))),
    "throb": lambda r, t: _harmonics(np.full_like(t, r.uniform(150, 400))) * (1 + 0.8 * _cycle(r, t, 2.5)),
    "flutter": lambda r, t: _noise_band(r, t, 2500) * (1 + 0.8 * _cycle(r, t, 4.5)),
    "trill": lambda r, t: _harmonics(r.uniform(1500, 2200) * (1 + 0.1 * _cycle(r, t, 6.5))),
}


def make_demo_project(folder: Path) -> None:
    """Create the demo's sounds and project. A finished one is left as it is, so that its commands can resume."""
    if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise ModsedError(f"{folder} is not empty. Give the demo a new folder.")
    if (folder / MARKER).exists() and (folder / MARKER).read_text() == "ready":
        return
    files.write(folder / MARKER, "")
    random = np.random.default_rng(0)
    for label, generate in CLASSES.items():
        (folder / "sounds" / label).mkdir(parents=True, exist_ok=True)
        for number in range(SOURCES):
            wave = generate(random, np.arange(int(random.uniform(1.5, 5) * RATE)) / RATE)
            soundfile.write(folder / "sounds" / label / f"{number}.wav", wave / np.abs(wave).max() / 2, RATE)
    synthesise(folder / "sounds", folder, CLIPS, Mixing(snr_db=(0, 20)), None, 0, "small")
    splits = Project.open(folder).file.model_dump(mode="json", exclude_defaults=True)["splits"]
    files.write(folder / FILE_NAME, project_text({"preset": "small"}, SETTINGS, splits))
    files.write(folder / MARKER, "ready")
