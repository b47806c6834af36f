"""Enters recordings in the `[splits]` of a project file."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit

from modsed_cli.config.project import Role
from modsed_cli.config.schema import Tables
from modsed_cli.core.spans import Span
from modsed_cli.project_setup.folder import FolderContents
from modsed_cli.project_setup.members import Member, SplitEntry
from modsed_cli.project_setup.project_file import add_split, discard, extend, fill, list_under
from modsed_cli.project_setup.stratify import Subset
from modsed_cli.project_setup.subsets import Assignment

ORDER: tuple[Role, ...] = ("strong", "soft", "validation", "test", "weak", "unlabeled", "pretrain")


def role_on(subset: Subset, member: Member) -> Role:
    if subset != "training":
        return subset
    return "unlabeled" if member.annotation is None else "strong" if member.annotation.timed else "weak"


def gained_labels(member: Member) -> bool:
    """Whether a recording has gained stronger labels than its present role uses."""
    if any(place.was_timed or (place.role == "weak" and not place.listed) for place in member.places):
        return False  # the user chose to train on less than the labels say
    roles, now = {place.role for place in member.places}, role_on("training", member)
    below: dict[Role, set[Role]] = {"strong": {"weak", "unlabeled"}, "weak": {"unlabeled"}}
    return member.in_folder and bool(roles) and roles <= below.get(now, set())


class SplitTables:
    def __init__(self, document: Any, home: Path, found: FolderContents, reading: Tables) -> None:
        """Prepare to edit `document`. `reading` holds the split keys that say how to read the label files."""
        self.document, self.found, self.reading, self.home = document, found, reading, home.resolve()
        self.root = (home / Path(document.get("root", ".")).expanduser()).resolve()
        self.splits = document.setdefault("splits", tomlkit.table(is_super_table=True))

    def enter(self, members: Sequence[Member], subsets: Assignment, stale: Sequence[SplitEntry]) -> None:
        leaving, emptied = list(stale), set()
        arriving: dict[tuple[Role, str | None], dict[str, Sequence[Span] | None]] = defaultdict(dict)
        for member in members:
            for subset, spans in subsets.new.get(member, {}).items():
                arriving[role_on(subset, member), None][member.name] = spans
            gained = gained_labels(member)
            for place in member.places:
                if gained or place.moved:
                    leaving.append(place)
                    role, split = (role_on("training", member), None) if gained else (place.role, place.split)
                    arriving[role, split][member.name] = place.within
        for name in {place.split for place in leaving if place.listed}:
            gone = {place.name for place in leaving if place.split == name}
            discard(self.splits[name], "recordings", gone)
            for key in gone.intersection(self.splits[name].get("within", ())):
                del self.splits[name]["within"][key]
            emptied.add(name)
        for (role, earlier), recordings in sorted(arriving.items(), key=lambda item: ORDER.index(item[0][0])):
            table = self._table_for(role, earlier)
            extend(table, "recordings", sorted(recordings))
            for key, spans in recordings.items():
                if spans:
                    table.setdefault("within", tomlkit.table())[key] = [list(span) for span in spans]
        for name in emptied:
            if not self.splits[name]["recordings"] and "#" not in self.splits[name].as_string():
                del self.splits[name]
        for table in self.splits.values():
            if self._is_for_the_folder(table) and table["role"] not in ("unlabeled", "pretrain"):
                self._name_the_labels(table)

    def locate(self, written: str) -> Path:
        return (self.root / Path(written).expanduser()).resolve()

    def _written(self, path: Path) -> str:
        near = path.is_relative_to(self.root.parent)
        return Path(os.path.relpath(path, self.root)).as_posix() if near else str(path)

    def _is_for_the_folder(self, table: Any) -> bool:
        """Whether a split lists recordings of the scanned folder, and takes their labels from there."""
        labels = table.get("labels", [])
        sources = map(self.locate, [labels] if isinstance(labels, str) else labels)
        inside = all(source.is_relative_to(self.found.folder) for source in sources)
        return "recordings" in table and self.locate(table["audio"]) == self.found.folder and inside

    def _table_for(self, role: Role, earlier: str | None) -> Any:
        """Return the split table to add recordings of this role to, creating it if needed.

        `earlier` names the split that the recordings were in before they moved.
        """
        audio = self._written(self.found.folder)
        if earlier and "recordings" in (table := self.splits[earlier]):
            if self.locate(table["audio"]) == self.found.folder:
                return table
            if not table["recordings"]:  # the whole folder has moved
                return fill(table, {"audio": audio, "labels": [] if "labels" in table else None})
        for table in self.splits.values():
            if table["role"] == role and self._is_for_the_folder(table):
                return table
        labels: list[str] | None = None if role in ("unlabeled", "pretrain") else []
        return add_split(self.document, role, {"role": role, "audio": audio, "labels": labels, "recordings": []})

    def _name_the_labels(self, table: Any) -> None:
        fill(table, self.reading)
        labels = [table["labels"]] if isinstance(table["labels"], str) else table["labels"].unwrap()
        sources = {self.locate(each) for each in labels}
        # A folder that holds the project cannot be the label source: later outputs would be read as labels.
        if not labels and not self.home.is_relative_to(self.found.folder):
            table["labels"] = self._written(self.found.folder)
            return
        new = [path for path in self.found.label_files if sources.isdisjoint([path.resolve(), *path.parents])]
        extend(table, "labels", [self._written(path) for path in new])
        gone = {each for each in labels if not self.locate(each).exists()}
        if gone and len(gone) < len(list_under(table, "labels")):
            discard(table, "labels", gone)
