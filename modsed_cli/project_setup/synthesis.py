"""Makes a project of soundscapes from a folder of isolated sounds."""

import io
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile

from modsed_cli.annotations.events import Annotation
from modsed_cli.annotations.tables import clean
from modsed_cli.annotations.writers import AnnotatedRecording, render, tsv_text
from modsed_cli.audio.finding import find_audio
from modsed_cli.audio.sound import BadAudio
from modsed_cli.config.project import FILE_NAME
from modsed_cli.config.recipes import merge
from modsed_cli.config.settings import Preset
from modsed_cli.core import files, machine
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.hashes import hash_file
from modsed_cli.core.logs import log, progress
from modsed_cli.project_setup.front_end import choose_settings
from modsed_cli.project_setup.mixer import Background, Mixing, load, mix
from modsed_cli.project_setup.project_file import project_text, replace_keeping_a_copy
from modsed_cli.storage import outputs

HELD_OUT_SHARE = 0.15

ROLES = {"train": "strong", "validation": "validation", "test": "test"}
TAKE = re.compile(r"(?<=\d)[-_][A-Za-z]$")  # 1-30226-A and 1-30226-B are cut from one recording
SOURCES = "sources.tsv"
SYNTH = "synth"  # recorded as the source of each output file
CLIPS_IN_FLIGHT = 4  # for each core
BACKGROUND_FOLDERS = ("background", "backgrounds")


@dataclass
class Soundbank:
    rate: int
    seed: int
    split_of: dict[Path, str] = field(default_factory=dict)
    unreadable: int = 0
    _by_content: dict[int, str] = field(default_factory=dict)

    def readable(self, folder: Path) -> list[Path]:
        good = []
        for path in find_audio(folder):
            try:
                load(path, self.rate)
                good.append(path)
            except BadAudio as error:
                log.error(str(error))
                self.unreadable += 1
        return good

    def divide(self, paths: Sequence[Path]) -> dict[str, list[Path]]:
        """Return the paths by split. Takes of one recording stay together, and copies are used in one split only."""
        takes = defaultdict(list)
        for path in paths:
            takes[path.with_name(TAKE.sub("", path.stem))].append(path)
        sources = list(takes.values())
        held = max(round(HELD_OUT_SHARE * len(sources)), 1) if len(sources) >= 3 else 0
        divided = defaultdict(list)
        for place, index in enumerate(np.random.default_rng(self.seed).permutation(len(sources))):
            split = "test" if place < held else "validation" if place < 2 * held else "train"
            for path in sources[index]:
                if self._by_content.setdefault(hash_file(path), split) == split:
                    divided[split].append(path)
                    self.split_of[path] = split
        return divided

    def backgrounds(self, folder: Path | None) -> dict[str, list[Background]]:
        paths = self.readable(folder) if folder and folder.is_dir() else []
        if folder and not paths:
            raise ModsedError(f"There is no audio in {folder}.")
        divided = self.divide(paths)
        if len(divided) == len(ROLES):
            return {split: list(map(Background, divided[split])) for split in ROLES}
        parts = (0, 0.7), (0.7, 0.85), (0.85, 1)  # with too few files, each split gets its own part of each
        self.split_of |= dict.fromkeys(paths, "a stretch in each")
        return {split: [Background(path, part) for path in paths] for split, part in zip(ROLES, parts, strict=True)}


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
    """Write the project, and return each split's clips and the number of unreadable sources."""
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
