"""Tracks the recordings that a project already has, through renames and moves."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from modsed_cli.annotations.events import Annotation
from modsed_cli.annotations.names import NameIndex
from modsed_cli.audio.finding import find_audio
from modsed_cli.config.project import Project, Role
from modsed_cli.core import files
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.logs import log
from modsed_cli.core.spans import Span
from modsed_cli.data.splits import Folders, read_split
from modsed_cli.data.store import FeatureStore
from modsed_cli.project_setup.stratify import Subset

INDEX_NAME, INDEX_VERSION = ".modsed-recordings.json", 1


@dataclass
class RecordingIndex:
    """What `init` remembers of a project's recordings. A key is the split's `audio`, a slash and the name."""

    file_hashes: dict[str, int] = field(default_factory=dict)
    timed: set[str] = field(default_factory=set)  # those that had labels with times

    @classmethod
    def read(cls, project_folder: Path) -> Self:
        if not (path := project_folder / INDEX_NAME).exists():
            return cls()
        try:
            content = json.loads(files.read_text(path))
            if content["version"] > INDEX_VERSION:
                raise ModsedError(f"{path} has format version {content['version']}, from a newer modsed. Upgrade.")
            return cls({key: int(text) for key, text in content["fingerprints"].items()}, set(content.get("timed", ())))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ModsedError(f"{path} is damaged. Delete it; it only helps to recognise recordings.") from error

    def write(self, project_folder: Path) -> None:
        file_hashes = {key: str(each) for key, each in sorted(self.file_hashes.items())}
        content = {"version": INDEX_VERSION, "fingerprints": file_hashes, "timed": sorted(self.timed)}
        files.write(project_folder / INDEX_NAME, json.dumps(content, indent=0))


@dataclass(eq=False)
class SplitEntry:
    """A recording's entry in a split."""

    split: str
    role: Role
    name: str  # as written in the split
    key: str  # in the RecordingIndex
    path: Path
    listed: bool  # whether the split names it under `recordings`, rather than taking the whole folder
    within: tuple[Span, ...] | None
    annotation: Annotation | None = None
    file_hash: int | None = None  # of the file when it was last seen
    was_timed: bool = False
    moved: bool = False

    @property
    def subset(self) -> Subset:
        return "validation" if self.role == "validation" else "test" if self.role == "test" else "training"


@dataclass(eq=False)
class Member:
    """A recording in the folder, in the project, or in both."""

    path: Path
    name: str
    seconds: float = 0  # 0 where it is missing or unreadable
    file_hash: int | None = None
    annotation: Annotation | None = None
    in_folder: bool = False
    places: list[SplitEntry] = field(default_factory=list)


def places_in(project: Project, scanned: Path, index: RecordingIndex) -> list[SplitEntry]:
    """Return an entry for each recording in each of the project's splits.

    Labels are read here only if scanning the folder `scanned` will not find them.
    """
    places, stored, folders = [], _in_the_feature_store(project), Folders()
    for name, split in project.file.splits.items():
        folder = project.locate(split.audio).resolve()
        recordings = []
        inside = all(project.locate(each).resolve().is_relative_to(scanned) for each in split.labels)
        if folder.is_dir() and (split.recordings is None or folder != scanned or not inside):
            try:
                recordings = read_split(project, name, folders)
            except ModsedError as error:
                if split.recordings is None and find_audio(folder):
                    raise
                log.warning(str(error))
        annotations = {each.name: each.annotation for each in recordings}
        for key in annotations if split.recordings is None else split.recordings:
            listed, within = split.recordings is not None, split.within.get(key)
            place = SplitEntry(
                name, split.role, key, f"{split.audio}/{key}", folder / key, listed, within, annotations.get(key)
            )
            place.file_hash = index.file_hashes.get(place.key) or stored.get(place.path)
            place.was_timed = place.key in index.timed
            places.append(place)
    _complete_names(places, project)
    return places


def _complete_names(places: list[SplitEntry], project: Project) -> None:
    """Correct the paths of entries whose names leave out their folders or their file extension."""
    indexes: dict[str, NameIndex[Path]] = {}
    taken = {place.path for place in places}
    for place in places:
        folder = project.locate(project.file.splits[place.split].audio).resolve()
        if not place.path.is_file() and folder.is_dir():
            if place.split not in indexes:
                indexes[place.split] = NameIndex({p.relative_to(folder).as_posix(): p for p in find_audio(folder)})
            with suppress(ModsedError):  # an ambiguous name is resolved later, by its file hash
                found = indexes[place.split].find(place.name, place.split)
                place.path = found if found and found not in taken else place.path


def _in_the_feature_store(project: Project) -> dict[Path, int]:
    """Return the feature store's file hashes by path, for a project that has no recording index yet."""
    store = FeatureStore(project.work / "features", project.settings.features.identity)
    entries = sorted(store.entries, key=lambda entry: entry.stamp[2])
    return {(store.folder / entry.source).resolve(): entry.file_hash for entry in entries}


def taken_out(members: list[Member], places: list[SplitEntry], index: RecordingIndex) -> dict[Member, str]:
    """Return the recordings that the user has deleted from the splits, each with its key in the index."""
    keys = {place.key for place in places}
    gone = {file_hash: key for key, file_hash in index.file_hashes.items() if key not in keys and places}
    return {each: gone[each.file_hash] for each in members if not each.places and each.file_hash in gone}


def attach(places: list[SplitEntry], members: dict[Path, Member]) -> list[SplitEntry]:
    """Add each split entry to its recording, matching by file hash first and by path otherwise.

    Return the stale entries: those whose path belongs to another recording, which has moved there.
    """
    settled = {place.path for place in places if place.file_hash == members[place.path].file_hash}
    unsettled: dict[int | None, list[Member]] = {}
    for member in members.values():
        if member.in_folder and member.path not in settled:
            unsettled.setdefault(member.file_hash, []).append(member)
    went: dict[Path, Member] = {}
    for place in places:
        if place.path not in settled and place.path not in went and unsettled.get(place.file_hash):
            went[place.path] = unsettled[place.file_hash].pop(0)
    arrivals, stale = set(went.values()), []
    for place in places:
        place.moved = place.path in went
        member = went.get(place.path, members[place.path])
        if member in arrivals and not place.moved:
            stale.append(place)
        else:
            member.places.append(place)
    return stale
