"""What a folder holds: its readable recordings, and their labels."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from modsed_cli.config import presets
from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.project import Split
from modsed_cli.config.schema import Tables
from modsed_cli.config.settings import Preset
from modsed_cli.console import log
from modsed_cli.data.audio import find_audio
from modsed_cli.data.labels.events import Listing, count_overruns, distinct_labels
from modsed_cli.data.labels.pairing import pair
from modsed_cli.data.sketches import Sketch, read_sketches, sketch_all
from modsed_cli.data.splits import columns_of
from modsed_cli.data.store import Entry
from modsed_cli.errors import ModsedError, some
from modsed_cli.starting.project_file import project_text as project_text

HELD_OUT_SHARE = 0.15
FRAMES_PER_EVENT = 3  # with fewer, an event cannot be placed well enough to count as found
# The paper's epochs are sized for DESED; on an hour of audio they would be over in a few hundred steps.
SCHEDULES: dict[Preset, Tables] = {
    "paper": {"pretrain": {"steps": 6000, "ema": 0.99}, "finetune": {"steps": 6000}},
    "small": {},
}


@dataclass
class Survey:
    folder: Path
    paths: dict[str, Path]  # the readable recordings, by name
    listings: dict[str, Listing]
    label_files: list[Path]
    unreadable: int
    entries: dict[Path, Entry]  # these two also cover the project's other recordings
    sketches: dict[Path, list[Sketch]]

    def durations(self) -> dict[str, list[float]]:
        """Of each class's events."""
        found = defaultdict(list)
        for listing in self.listings.values():
            for event in listing.events:
                found[event.label].append(event.offset - event.onset)
        return dict(sorted(found.items()))

    def require_labels(self) -> None:
        if not distinct_labels(self.listings.values()):
            raise ModsedError(
                f"{self.folder} has {len(self.paths)} readable recording(s) but no labels for them. Give each an "
                "Audacity or Raven file of its own name, or add one table with filename, onset, offset and "
                "event_label."
            )


def survey(folder: Path, work: Path, reading: Tables, others: Sequence[Path] = ()) -> Survey:
    """`reading` holds the split keys that say how to read label files."""
    paths = {path.relative_to(folder).as_posix(): path for path in find_audio(folder)} if folder.is_dir() else {}
    if not paths:
        raise ModsedError(f"There is no audio in {folder}.")
    store, entries, _ = sketch_all(work, list(dict.fromkeys([*paths.values(), *others])))
    split = Split(role="unlabeled", audio=".", **reading)
    pairing = pair(
        [folder],
        list(paths),
        columns_of(split),
        model_labels=split.model_labels,
        seconds=lambda name: entries[paths[name]].seconds,
    )
    if pairing.missing:
        log.warning(f"{len(pairing.missing)} labelled recording(s) are missing and left out: {some(pairing.missing)}.")
    if pairing.merges:
        log.info(f"Merged {pairing.merges} event(s) that overlap one of their class.")
    for path in paths.values():
        if entries[path].failure:
            log.error(f"{path}: {entries[path].failure}.")
    sound = {path: entry for path, entry in entries.items() if not entry.failure}
    readable = {name: path for name, path in paths.items() if path in sound}
    listings = {name: listing for name, listing in pairing.listings.items() if name in readable}
    overruns = sum(count_overruns(each.events, name, sound[paths[name]].seconds) for name, each in listings.items())
    if overruns:
        log.info(f"{overruns} event(s) end after their recording, and will be clipped for training.")
    sketches = {path: read_sketches(store, entry) for path, entry in sound.items()}
    return Survey(folder, readable, listings, pairing.files, len(paths) - len(readable), sound, sketches)


def finer_front_end(durations: dict[str, list[float]], source_rate: float, preset: Preset) -> Tables:
    """Settings under which the shortest class's median event spans enough frames; none if the preset's do."""
    settings = presets.resolve(preset, source=preset)
    grid = FrameGrid(settings.features, settings.model)
    label = min(durations, key=lambda label: median(durations[label]), default=None)
    if label is None or (seconds := median(durations[label])) * grid.rate >= FRAMES_PER_EVENT:
        return {}
    finer = min(2 ** math.ceil(math.log2(FRAMES_PER_EVENT / (seconds * grid.rate))), 16)
    wider = 2 if source_rate >= 32_000 else 1  # short calls tend to be high ones
    log.warning(
        f"Events of '{label}' last about {1000 * seconds:.0f} ms, too short for frames of {1000 / grid.rate:.0f} ms. "
        f"modsed.toml gets a finer front end, with frames of {1000 / grid.rate / finer:.0f} ms."
    )
    return {
        "features": {
            "sample_rate": settings.features.sample_rate * wider,
            "window_length": max(settings.features.window_length * wider // finer, 256),
            "hop_length": settings.features.hop_length * wider // finer,
            "n_mels": 64,
        },
        "model": {"clip_seconds": settings.model.clip_seconds / finer},
        "pretrain": {"fc": [fc * finer for fc in settings.pretrain.fc]},
    }


def own_data_settings(preset: Preset, durations: dict[str, list[float]], source_rate: float) -> Tables:
    finer = finer_front_end(durations, source_rate, preset)
    return presets.merge(finer, SCHEDULES[preset], {"finetune": {"recipe": "best", "init": "random"}})
