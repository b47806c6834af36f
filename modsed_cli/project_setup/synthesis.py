"""`synth`: a project of soundscapes from a folder of isolated sounds."""

import io
import math
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from modsed_cli.annotations.events import Annotation
from modsed_cli.annotations.tables import clean
from modsed_cli.annotations.writers import AnnotatedRecording, render, tsv_text
from modsed_cli.config import limits
from modsed_cli.config.presets import merge
from modsed_cli.config.project import FILE_NAME
from modsed_cli.config.settings import Preset
from modsed_cli.core import files, machine
from modsed_cli.core.caller import require_choice, require_within
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.logs import Hook, log, progress, reports_progress
from modsed_cli.project_setup.front_end import choose_settings
from modsed_cli.project_setup.machine_preset import preset_for_this_machine
from modsed_cli.project_setup.manifests import free_project_file
from modsed_cli.project_setup.mixer import Mixing, mix
from modsed_cli.project_setup.project_file import project_text, replace_keeping_a_copy
from modsed_cli.project_setup.soundbank import HELD_OUT_SHARE, ROLES, Soundbank
from modsed_cli.storage import outputs

SOURCES = "sources.tsv"
SYNTH = "synth"  # the source of all that it writes
CLIPS_IN_FLIGHT = 4  # for each core
BACKGROUND_FOLDERS = ("background", "backgrounds")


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


def synthesise(
    folder: Path,
    out: Path,
    clips: int,
    mixing: Mixing,
    backgrounds: Path | None,
    seed: int,
    preset: Preset,
    force: bool = False,
) -> tuple[dict[str, list[AnnotatedRecording]], int]:
    """Writes the project. Returns each split's clips, and how many sources were unreadable."""
    if not folder.is_dir():
        raise ModsedError(f"There is no folder {folder}.")
    old_clips = [
        path for split in ROLES if (clip_folder := out / "audio" / split).is_dir() for path in files.walk(clip_folder)
    ]
    for path in [out / SOURCES, *(out / "metadata" / f"{split}.tsv" for split in ROLES), *old_clips]:
        outputs.check(path, force, source=SYNTH)
    folders = [each for each in sorted(folder.iterdir()) if each.is_dir() and not each.name.startswith((".", "__"))]
    backgrounds = backgrounds or next((each for each in folders if each.name.lower() in BACKGROUND_FOLDERS), None)
    no_class = {path.resolve() for path in (out, backgrounds) if path}
    bank = Soundbank(mixing.rate, seed)
    classes = {clean(each.name): bank.divide(bank.readable(each)) for each in folders if each.resolve() not in no_class}
    classes = {label: divided for label, divided in classes.items() if divided}
    if not classes:
        raise ModsedError(f"{folder} needs a folder of sounds for each class.")
    if scarce := [label for label, divided in classes.items() if len(divided) < len(ROLES)]:
        log.warning(f"With under three sources, these classes are not in every split: {some(scarce, 20)}.")
    beds = bank.backgrounds(backgrounds)
    outputs.write(out / SOURCES, tsv_text([("source", "split"), *sorted(bank.split_of.items())]), force, source=SYNTH)

    def make(split: str, number: int) -> tuple[AnnotatedRecording, bytes]:
        sounds = {label: divided[split] for label, divided in classes.items() if split in divided}
        random = np.random.default_rng([seed, list(ROLES).index(split), number])
        wave, events = mix(random, sounds, beds[split], mixing)
        name, encoded = f"{split}_{number:05d}.wav", io.BytesIO()
        soundfile.write(encoded, wave, mixing.rate, "PCM_16", format="WAV")
        return AnnotatedRecording(name, mixing.seconds, mixing.rate / 2, events), encoded.getvalue()

    counts = {
        split: clips if split == "train" else max(round(HELD_OUT_SHARE * clips), 1)
        for split in ROLES
        if any(split in divided for divided in classes.values())
    }
    made: dict[str, list[AnnotatedRecording]] = defaultdict(list)
    batch = CLIPS_IN_FLIGHT * machine.cores()
    with ThreadPoolExecutor(machine.cores()) as pool, progress("soundscapes", sum(counts.values())) as advance:
        for split, count in counts.items():
            for first in range(0, count, batch):
                for clip, encoded in pool.map(make, [split] * batch, range(first, min(first + batch, count))):
                    outputs.write(out / "audio" / split / clip.name, encoded, force, source=SYNTH)
                    made[split].append(clip)
                    advance()
            outputs.write(out / "metadata" / f"{split}.tsv", render("tsv", made[split]), force, source=SYNTH)
    # Clips left from a larger project would have no labels.
    for path in set(old_clips) - {out / "audio" / split / clip.name for split in made for clip in made[split]}:
        if outputs.is_untouched(path):
            path.unlink()
    labelled = [(out / "audio" / "train" / c.name, Annotation(c.name, "", list(c.events))) for c in made["train"]]
    tables = merge(*({table: {key: value}} for table, key, value, _ in choose_settings(labelled, preset)))
    splits = {
        name: {"role": ROLES[name], "audio": f"audio/{name}", "labels": f"metadata/{name}.tsv"} for name in counts
    }
    top = {"preset": preset, "classes": list(classes)}
    replace_keeping_a_copy(out / FILE_NAME, project_text(top, tables, splits))
    return made, bank.unreadable
