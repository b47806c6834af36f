"""`synth`: a project of soundscapes from a folder of isolated sounds."""

import math
from pathlib import Path
from typing import NamedTuple

from modsed_cli.annotations.writers import AnnotatedRecording
from modsed_cli.config import limits
from modsed_cli.config.settings import Preset
from modsed_cli.core.caller import require_choice, require_within
from modsed_cli.core.logs import Hook, reports_progress
from modsed_cli.project_setup.front_end import preset_for_this_machine
from modsed_cli.project_setup.manifests import free_project_file
from modsed_cli.project_setup.mixer import Mixing
from modsed_cli.project_setup.synthesis import synthesise


class Soundscapes(NamedTuple):
    project_file: Path
    clips: dict[str, list[AnnotatedRecording]]  # by split
    failed: int  # sources that could not be read


@reports_progress
def synth(
    soundbank: str | Path,
    out: str | Path = ".",
    *,
    backgrounds: str | Path | None = None,
    clips: int = 2000,
    seconds: float = 10,
    snr: tuple[float, float] = (6, 30),
    sounds: int = 4,
    polyphony: int = 2,
    min_gap: float = 0.3,
    sample_rate: int = 16_000,
    seed: int = 0,
    preset: Preset | None = None,
    force: bool = False,
    progress: Hook | None = None,
) -> Soundscapes:
    """Mixes the sounds in `soundbank`, which has a folder for each class, into a project in `out`."""
    require_choice("preset", preset, Preset)
    require_within(1, math.inf, clips=clips, sounds=sounds, polyphony=polyphony)
    require_within(0, math.inf, min_gap=min_gap, seed=seed)
    require_within(1, 3600, seconds=seconds)
    require_within(1000, limits.SAMPLE_RATE, sample_rate=sample_rate)
    require_within(-100, min(snr[1], 100), snr=snr[0])
    path, mixing = free_project_file(Path(out), force), Mixing(sample_rate, seconds, snr, sounds, polyphony, min_gap)
    beds, preset = Path(backgrounds) if backgrounds else None, preset or preset_for_this_machine()
    return Soundscapes(path, *synthesise(Path(soundbank), Path(out), clips, mixing, beds, seed, preset, force))
