"""A project's splits as lists of recordings with their labels."""

import math
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path

from modsed_cli.config.project import LABELLED, Project, Role, Split
from modsed_cli.core.caller import command
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.hashes import short_hash
from modsed_cli.core.logs import if_slow, log
from modsed_cli.core.spans import Span, joined, shared
from modsed_cli.data.audio import Sound, find_audio
from modsed_cli.data.copies import KnownCopies
from modsed_cli.data.labels.columns import Columns
from modsed_cli.data.labels.events import Listing, distinct_labels, require_known
from modsed_cli.data.labels.matching import NameIndex
from modsed_cli.data.labels.pairing import Pairing, pair
from modsed_cli.data.labels.table import clean
from modsed_cli.data.store import Entry

LONGEST_SPAN = 7 * 24 * 3600  # bounds the marks of a span that is typed as [60, 1e9]


@dataclass(frozen=True, eq=False)
class Recording:
    path: Path
    name: str  # its path below the split's audio folder
    split: str
    role: Role
    listing: Listing
    within: tuple[Span, ...] | None = field(default=None, kw_only=True)  # the audio that this side may hear
    copies: KnownCopies | None = field(default=None, kw_only=True, repr=False)

    def marks(self, fingerprint: int) -> set[int]:
        """What a checkpoint keeps of a recording that it trained on. `fingerprint` is that of the file."""
        if self.within is None:
            return {fingerprint}
        return {_mark(fingerprint, "in part"), *self._marks_of_seconds(fingerprint)}

    def was_heard(self, fingerprint: int, trained_on: Set[int]) -> bool:
        """Whether a checkpoint with these marks trained on any of this audio, in this file or in a copy."""
        parts = {_mark(fingerprint, "in part")} if self.within is None else self._marks_of_seconds(fingerprint)
        if fingerprint in trained_on or not trained_on.isdisjoint(parts):
            return True
        others = self.copies.of(fingerprint) if self.copies else ()
        return any(other in trained_on or _mark(other, "in part") in trained_on for other in others)

    def _marks_of_seconds(self, fingerprint: int) -> set[int]:
        """A second belongs to the span that holds its middle, so spans that only touch share none."""
        return {
            _mark(fingerprint, second)
            for start, stop in self.within or ()
            for second in range(math.ceil(start - 0.5), math.ceil(min(stop, LONGEST_SPAN) - 0.5))
        }


def _mark(fingerprint: int, part: object) -> int:
    return short_hash(f"{fingerprint} {part}".encode())


@dataclass(frozen=True, eq=False)
class Stored(Recording):
    """A recording whose features are in the store."""

    entry: Entry


@if_slow("Listing the recordings and reading their labels.")
def read_splits(project: Project, roles: Sequence[Role] | None = None) -> list[Recording]:
    if not project.file.splits:
        raise ModsedError(f"modsed.toml has no [splits]. Add your recordings with {command('init', source='FOLDER')}.")
    folders = Folders()
    copies = KnownCopies(project.work, lambda: _paths_at_hand(project, folders))
    return [
        replace(recording, copies=copies)
        for name, split in project.file.splits.items()
        if roles is None or split.role in roles
        for recording in read_split(project, name, folders)
    ]


def _paths_at_hand(project: Project, folders: "Folders") -> list[Path]:
    """A run can be scored where its training audio is absent."""
    paths: list[Path] = []
    for name in project.file.splits:
        with suppress(ModsedError):
            paths += [each.path for each in read_split(project, name, folders)]
    return paths


def columns_of(split: Split) -> Columns:
    return Columns(**{each.name: getattr(split, f"{each.name}_column") for each in fields(Columns)})


class Folders:
    """Splits often share their audio and label folders, and this reads those only once."""

    def __init__(self) -> None:
        self.recordings, self.pairing = cache(self._recordings), cache(self._pairing)

    @staticmethod
    def _recordings(folder: Path) -> dict[str, Path]:
        return {path.relative_to(folder).as_posix(): path for path in find_audio(folder)}

    def _pairing(
        self, folder: Path, sources: tuple[Path, ...], columns: Columns, soft: bool | None, model_labels: bool
    ) -> Pairing:
        paths = self.recordings(folder)
        seconds = cache(lambda key: Sound(paths[key]).measure().seconds)
        return pair(sources, list(paths), columns, soft, model_labels=model_labels, seconds=seconds)


def read_split(project: Project, name: str, folders: Folders) -> list[Recording]:
    split, soft_project = project.file.splits[name], any(each.role == "soft" for each in project.file.splits.values())
    if split.recordings == ():
        return []
    folder, sources = project.locate(split.audio), [project.locate(labels) for labels in split.labels]
    for path in [folder, *sources]:
        if not (path.is_dir() if path is folder else path.exists()):
            if split.optional:
                log.info(f"{name}: left out, since this optional split has no {path}.")
                return []
            raise ModsedError(f"The split '{name}' needs {path}, which is not there. Check the paths in modsed.toml.")
    paths = folders.recordings(folder)
    listings, missing = {key: Listing(key, str(path), timed=False) for key, path in paths.items()}, []
    if sources and paths:
        soft = (
            True if split.role == "soft" else None if soft_project and split.role in ("validation", "test") else False
        )
        pairing = folders.pairing(folder, tuple(sources), columns_of(split), soft, split.model_labels)
        listings, missing = pairing.listings, pairing.missing
    index, where = NameIndex({key: key for key in paths}), f"The split '{name}'"
    if split.recordings is not None:
        chosen = {wanted: index.find(wanted, where) for wanted in split.recordings}
        listings = {key: listings[key] for key in chosen.values() if key and key in listings}
        missing = [wanted for wanted, key in chosen.items() if key not in listings]
    within = {index.find(wanted, where) or wanted: tuple(joined(spans)) for wanted, spans in split.within.items()}
    for stray in sorted(within.keys() - paths.keys() - set(missing)):
        raise ModsedError(f"{where} has '{stray}' under `within`, but {folder} has no such recording.")
    if merges := sum(listing.merges for listing in listings.values()):
        log.info(f"{name}: merged {merges} event(s) that overlap one of their class.")
    if not listings and split.optional:
        log.info(f"{name}: left out, since this optional split has no recordings in {folder}.")
        return []
    if missing:
        log.warning(f"{name}: {len(missing)} listed recording(s) are missing and left out: {some(missing)}.")
    if not listings:
        raise ModsedError(f"{where} has no recordings: {folder} holds {len(paths)} audio file(s), none listed.")
    return [
        Recording(paths[key], key, name, split.role, restricted(_for_role(each, split.role), spans), within=spans)
        for key, each in sorted(listings.items())
        for spans in [within.get(key)]
    ]


def restricted(listing: Listing, within: Sequence[Span] | None) -> Listing:
    """What the labels say about these stretches alone."""
    if within is None or not listing.timed:
        return listing
    events = [
        event._replace(onset=max(event.onset, start), offset=min(event.offset, stop))
        for start, stop in within
        for event in listing.events
        if event.onset < stop and (event.offset > start or event.onset == start)
    ]
    labelled = shared(listing.labelled, within) if listing.labelled else list(within)
    # An empty list would mean that all of the recording is labelled.
    return replace(listing, events=events, labelled=labelled or [(0.0, 0.0)])


def _for_role(listing: Listing, role: Role) -> Listing:
    if role in ("unlabeled", "pretrain"):
        return Listing(listing.name, listing.where, timed=False)
    if not listing.timed and (listing.tags is None or role in ("strong", "soft", "test")):
        needed = "event_labels" if role == "weak" else "onset, offset and event_label"
        raise ModsedError(f"{listing.where}: a {role} split needs the column(s) {needed}.")
    if role == "weak":
        return Listing(listing.name, listing.where, tags=listing.labels(), timed=False)
    return listing


def classes_of(project: Project, recordings: Sequence[Recording]) -> tuple[str, ...]:
    labels = distinct_labels(recording.listing for recording in recordings)
    trained = distinct_labels(recording.listing for recording in recordings if recording.role in LABELLED)
    classes = tuple(map(clean, project.file.classes)) or tuple(sorted(trained))
    if classes:
        require_known(labels, classes, "`classes`" if project.file.classes else "the training splits' classes")
        require_known(dict.fromkeys(project.file.scored_classes, "scored_classes"), classes, "the classes")
    return classes
