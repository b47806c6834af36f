"""Scans a folder for its readable recordings and their labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from modsed_cli.annotations.events import Annotation, count_overruns, distinct_labels
from modsed_cli.annotations.pairing import pair
from modsed_cli.audio.finding import find_audio
from modsed_cli.config.project import Split
from modsed_cli.config.schema import Tables
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.logs import log
from modsed_cli.data.duplicates import AcousticFingerprint, fingerprint_all, read_fingerprints
from modsed_cli.data.splits import columns_of
from modsed_cli.data.store import StoreEntry


@dataclass
class FolderContents:
    folder: Path
    paths: dict[str, Path]  # the readable recordings, by name
    annotations: dict[str, Annotation]
    label_files: list[Path]
    unreadable: int
    entries: dict[Path, StoreEntry]  # this and `fingerprints` also cover the project's other recordings
    fingerprints: dict[Path, list[AcousticFingerprint]]

    def durations(self) -> dict[str, list[float]]:
        """Return the durations in seconds of each class's events."""
        found = defaultdict(list)
        for annotation in self.annotations.values():
            for event in annotation.events:
                found[event.label].append(event.offset - event.onset)
        return dict(sorted(found.items()))

    def require_labels(self) -> None:
        if not distinct_labels(self.annotations.values()):
            raise ModsedError(
                f"{self.folder} has {len(self.paths)} readable recording(s) but no labels for them. Give each an "
                "Audacity or Raven file of its own name, or add one table with filename, onset, offset and "
                "event_label."
            )


def scan_folder(folder: Path, work: Path, reading: Tables, others: Sequence[Path] = ()) -> FolderContents:
    """Return a folder's recordings with their annotations and fingerprints, and the fingerprints of `others`.

    `reading` holds the split keys that say how to read label files.
    """
    paths = {path.relative_to(folder).as_posix(): path for path in find_audio(folder)} if folder.is_dir() else {}
    if not paths:
        raise ModsedError(f"There is no audio in {folder}.")
    store, entries, _ = fingerprint_all(work, list(dict.fromkeys([*paths.values(), *others])))
    split = Split(role="unlabeled", audio=".", **reading)
    pairing = pair(
        [folder],
        paths,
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
    annotations = {name: annotation for name, annotation in pairing.annotations.items() if name in readable}
    overruns = count_overruns((each.events, name, sound[paths[name]].seconds) for name, each in annotations.items())
    if overruns:
        log.info(f"{overruns} event(s) end after their recording, and will be clipped for training.")
    fingerprints = {path: read_fingerprints(store, entry) for path, entry in sound.items()}
    return FolderContents(folder, readable, annotations, pairing.files, len(paths) - len(readable), sound, fingerprints)
