"""Matches a project's recordings with their stored features, and splits them for one training."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, get_args

from modsed_cli.annotations.events import count_overruns
from modsed_cli.config.project import LABELLED, Project, Role
from modsed_cli.core.caller import command
from modsed_cli.core.errors import ModsedError, duration_text, in_words, some
from modsed_cli.core.hashes import digest
from modsed_cli.core.logs import if_slow, log
from modsed_cli.core.spans import joined, length, shared
from modsed_cli.data.duplicates import duplicate_pairs, fingerprint_all, linked, read_fingerprints
from modsed_cli.data.extraction import Extraction, extract, workers_within
from modsed_cli.data.logmel import LogMel
from modsed_cli.data.reviewed import with_verdicts
from modsed_cli.data.splits import Recording, StoredRecording, classes_of, hold_out, read_fold, read_splits
from modsed_cli.data.store import FeatureStore, StoreEntry

AUDIOSET_NAME = re.compile(r"Y?[\w-]{11}_\d+\.\d{3}_\d+\.\d{3}")  # a video and a time span, which identify the audio


@dataclass(frozen=True)
class Splits:
    """The recordings that one training learns from, and those that choose its best weights."""

    training: list[StoredRecording]
    validation: list[StoredRecording]
    unlabelled_left_out: bool = False

    def of(self, *roles: Role) -> list[StoredRecording]:
        return [recording for recording in self.training if recording.role in roles]

    @property
    def roles(self) -> set[Role]:
        return {recording.role for recording in self.training}

    def without_unlabelled(self) -> "Splits":
        return Splits(
            [each for each in self.training if each.role != "unlabeled"], self.validation, "unlabeled" in self.roles
        )

    def describe_training(self) -> str:
        """Return a summary such as '12.5 min of strong and 30.0 min of unlabeled audio (87 recording(s))'."""
        seconds: dict[Role, float] = defaultdict(float)
        for each in self.training:
            judged = [event[:2] for event in each.annotation.events + each.annotation.absent]
            used = judged if each.role == "reviewed" else each.within or [(0, math.inf)]
            seconds[each.role] += length(shared([(0, each.entry.seconds)], used))
        amounts = [f"{duration_text(seconds[role])} of {role}" for role in get_args(Role) if role in seconds]
        return f"{in_words(amounts)} audio ({len(self.training)} recording(s))"

    def digest(self, labels: bool) -> str:
        if not labels:
            parts = sorted((each.entry.content, each.within) for each in self.training if each.within)
            return digest([*sorted(each.entry.content for each in self.training), *parts])
        described = []
        for each in self.training + self.validation:
            annotation = each.annotation
            events = [event[:4] for event in annotation.events]
            description: list[object] = [each.role, each.entry.content, events, sorted(annotation.labels())]
            times = (each.within, annotation.labelled, annotation.ignored)
            if any(times):  # left out when empty, so that stored runs keep their digests
                description.append(times)
            if annotation.absent:
                description.append([event[:3] for event in annotation.absent])
            described.append(description)
        return digest(described)


@dataclass(frozen=True)
class Corpus:
    project: Project
    store: FeatureStore
    classes: tuple[str, ...]
    recordings: list[StoredRecording]
    _sounds: dict[Path, Path] = field(default_factory=dict)  # maps each recording to the first of its duplicates
    _reviewed: list[tuple[list[StoredRecording], dict[Path, Path]]] = field(default_factory=list)  # once it is known

    @classmethod
    def open(cls, project: Project) -> Self:
        corpus, lacking = cls.open_in_part(project)
        if names := [path.name for path in dict.fromkeys(each.path for each in lacking)]:
            raise ModsedError(
                f"{len(names)} recording(s) have no features for the current audio and settings "
                f"({some(names, 3)}). Run {command('features')}."
            )
        return corpus

    @classmethod
    def open_in_part(cls, project: Project) -> tuple[Self, list[Recording]]:
        """Return the corpus of the recordings that have features, and a list of those that have none."""
        recordings = read_splits(project)
        store = FeatureStore(project.work / "features", project.settings.features.identity)
        entries = store.find_all([recording.path for recording in recordings])
        lacking = [each for each in recordings if entries[each.path] is None]
        return cls._checked(project, store, recordings, entries), lacking

    @classmethod
    def compute(cls, project: Project, memory_gb: float | None = None) -> tuple[Self, Extraction]:
        """Compute the missing features, and return the corpus with the result of the extraction."""
        recordings = read_splits(project)
        paths = [recording.path for recording in recordings]
        done = extract(project.work / "features", LogMel(project.settings.features), paths, workers_within(memory_gb))
        return cls._checked(project, done.store, recordings, done.entries), done

    @classmethod
    def _checked(
        cls,
        project: Project,
        store: FeatureStore,
        recordings: Sequence[Recording],
        entries: Mapping[Path, StoreEntry | None],
    ) -> Self:
        if bad := [path.name for path, entry in entries.items() if entry and entry.failure]:
            log.warning(f"Left out {len(bad)} unreadable recording(s): {some(bad)}.")
        stored = [
            StoredRecording(**vars(_with_skips_ignored(recording, entry)), entry=entry)
            for recording in recordings
            if (entry := entries.get(recording.path)) and not entry.failure
        ]
        for name, split in project.file.splits.items():
            own = ((each.annotation.events, each.name, each.entry.seconds) for each in stored if each.split == name)
            if count := count_overruns(own):
                treatment = "scored as given" if split.role in ("validation", "test") else "clipped"
                log.info(f"{name}: {count} event(s) end after their recording and are {treatment}.")
        return cls(project, store, classes_of(project, recordings), stored)

    def under(self, project: Project) -> Self:
        """Return this corpus under other settings of its project and front end, reusing the duplicates found."""
        return replace(self, project=project)

    def with_verdicts(self) -> "Corpus":
        """Return this corpus with the recordings that have verdicts, which only a detector learns from."""
        if not self._reviewed:
            recordings = with_verdicts(self.project, self.classes, self.recordings)
            self._reviewed.append((recordings, self._sounds if recordings is self.recordings else {}))
        recordings, sounds = self._reviewed[0]
        return replace(self, recordings=recordings, _sounds=sounds)

    def divide(self, fold: int | None = None) -> Splits:
        training = [each for each in self.recordings if each.role not in ("validation", "test")]
        validation = [each for each in self.recordings if each.role == "validation"]
        test = [each for each in self.recordings if each.role == "test"]
        if fold is not None:
            lists = read_fold(self.project, fold, self.recordings)
            if lists.unknown:
                log.warning(f"Fold {fold} lists {len(lists.unknown)} missing recording(s): {some(lists.unknown, 3)}.")
            validation += [each for each in training if each.role in LABELLED and each.path in lists.validation]
            test = [each for each in self.recordings if each.path in lists.test]
            folded = lists.validation | lists.test
            training = [
                each
                for each in training
                if each.path in lists.train or (each.role not in LABELLED and each.path not in folded)
            ]
        leak = "Left out of training {} recording(s) that are also in a validation or test split"
        training = self._without(training, validation + test, leak)
        validation = self._without(validation, test, "Left out of validation {} recording(s) that are also tested on")
        held: list[StoredRecording] = []
        holdout, weak_holdout = self.project.recipe.holdout, self.project.settings.finetune.weak_holdout
        if holdout and not validation:
            role = next((role for role in LABELLED if any(each.role == role for each in training)), None)
            held = self._held_out([each for each in training if each.role == role], holdout)
        if holdout and weak_holdout and not any(each.role == "weak" for each in held):
            held += self._held_out([each for each in training if each.role == "weak"], weak_holdout)
        training = self._without(training, held)
        if not training:
            raise ModsedError("No recording is left to train on. Add a strong, soft or weak split to modsed.toml.")
        return Splits(training, [replace(each, role="validation") for each in validation + held])

    @staticmethod
    def _held_out(recordings: Sequence[StoredRecording], share: float) -> list[StoredRecording]:
        names = hold_out({f"{each.split}/{each.name}": each.annotation.labels() for each in recordings}, share)
        return [each for each in recordings if f"{each.split}/{each.name}" in names]

    def sound_of(self, recording: StoredRecording) -> Path:
        """Return a path that is the same for a recording and for all of its copies."""
        if not self._sounds:
            self._sounds.update(self._find_copies())
        return self._sounds[recording.path]

    @if_slow("Looking for copies of held-out recordings.")
    def _find_copies(self) -> dict[Path, Path]:
        paths = list(dict.fromkeys(each.path for each in self.recordings))
        same: dict[object, list[Path]] = defaultdict(list)
        for each in self.recordings:
            same[each.entry.content].append(each.path)
            if AUDIOSET_NAME.fullmatch(each.path.stem):
                same[each.path.stem].append(each.path)
        store, entries, _ = fingerprint_all(self.project.work, paths)
        fingerprints = {path: read_fingerprints(store, entry) for path, entry in entries.items()}
        sets = linked(paths, [*same.values(), *duplicate_pairs(fingerprints)])
        first_of: dict[Path, Path] = {}
        for members in sets:
            first_of |= dict.fromkeys(members, min(members))
        return first_of

    def _without(
        self, recordings: Sequence[StoredRecording], held: Sequence[StoredRecording], warning: str = ""
    ) -> list[StoredRecording]:
        """Return the recordings whose audio is not also in `held`, under any name or in any format."""
        if not recordings or not held:
            return list(recordings)
        by_sound = defaultdict(list)
        for each in held:
            by_sound[self.sound_of(each)].append(each)
        leaks = {
            each: None
            for each in recordings
            if not all(_apart_in_time(each, other) for other in by_sound[self.sound_of(each)])
        }
        if leaks and warning:
            log.warning(f"{warning.format(len(leaks))}: {some((each.name for each in leaks), 40)}.")
        return [each for each in recordings if each not in leaks]


def _with_skips_ignored(recording: Recording, entry: StoreEntry) -> Recording:
    """Return a recording in which the silence that a triggered recorder left out does not count as background."""
    if not entry.skipped:
        return recording
    ignored = joined([*recording.annotation.ignored, *((start, stop) for start, stop in entry.skipped)])
    return replace(recording, annotation=replace(recording.annotation, ignored=ignored))


def _apart_in_time(one: StoredRecording, other: StoredRecording) -> bool:
    if one.entry.content != other.entry.content or one.within is None or other.within is None:
        return False
    return not shared(one.within, other.within)
