"""Scores a run that trained on all of its labels, through detectors that each trained without a part of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from modsed_cli.core.errors import ModsedError
from modsed_cli.core.hashes import short_hash
from modsed_cli.core.logs import log
from modsed_cli.core.spans import Span, length, shared
from modsed_cli.data.corpus import Corpus, Splits
from modsed_cli.data.duplicates import linked, with_same_track
from modsed_cli.data.groups import group_of
from modsed_cli.data.splits import Recording, StoredRecording, restricted
from modsed_cli.inference.run import Run
from modsed_cli.models.checkpoints import DetectorHeader
from modsed_cli.project_setup.time_splits import TimeSplitter
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.storage import workspace
from modsed_cli.storage.identity import Identity
from modsed_cli.training import finetune, run_plan
from modsed_cli.training.job import Job, JobOptions, restoring_globals, stored_identity

FOLDS = 3
MOST_IN_ONE_FAMILY = 0.7  # of the events; with more, its fold would have too few left to train on
Family = list[StoredRecording]


def _events(recordings: Sequence[StoredRecording]) -> Counter[str]:
    return Counter(event.label for each in recordings for event in each.annotation.events)


def _families(corpus: Corpus, recordings: Sequence[StoredRecording], rule: str | None) -> list[Family]:
    """Returns the labelled sets of recordings that must share a fold: groups, and copies of one sound."""
    together: dict[object, list[Path]] = defaultdict(list)
    for each in recordings:
        together[corpus.sound_of(each)].append(each.path)
        together[group_of(each.name, rule) or each].append(each.path)
    twins = with_same_track({each.path: (each.annotation, each.entry.seconds) for each in recordings})
    sets = linked([each.path for each in recordings], [*together.values(), *twins])
    number = {path: at for at, paths in enumerate(sets) for path in paths}
    families = defaultdict(list)
    for each in recordings:
        families[number[each.path]].append(each)
    return [family for family in families.values() if any(each.annotation.timed for each in family)]


def _by_family(families: Sequence[Family], count: int) -> list[Family]:
    """Returns the recordings that each fold holds out. The folds get about equal shares of every class."""
    total = _events([each for family in families for each in family])
    held: list[Family] = [[] for _ in range(count)]
    events: list[Counter[str]] = [Counter() for _ in range(count)]
    for family in sorted(families, key=lambda each: (-_events(each).total(), short_hash(each[0].name.encode()))):
        own = _events(family)
        crowding = [sum(each[label] * own[label] / total[label] ** 2 for label in own) for each in events]
        fold = min(range(count), key=lambda at: (crowding[at], len(held[at])))
        held[fold] += family
        events[fold] += own
    return held


def _in_time(recording: StoredRecording) -> list[tuple[list[StoredRecording], list[StoredRecording]]]:
    """Returns each fold's training part and held-out part of one recording, with a gap between them."""
    splitter = TimeSplitter(recording.annotation, recording.entry.seconds)
    pieces = splitter.pieces(length(splitter.known) / FOLDS) if splitter.known else []

    def part(spans: Sequence[Span]) -> list[StoredRecording]:
        within = tuple(shared(spans, recording.within or spans))
        if not within:
            return []
        return [replace(recording, within=within, annotation=restricted(recording.annotation, within))]

    parts = [splitter.spans({piece: "test"}) for piece in pieces]
    folds = [(part(each.get("training", ())), part(each.get("test", ()))) for each in parts]
    return folds + [([recording], [])] * (FOLDS - len(folds))


def folds_of(corpus: Corpus, training: Sequence[StoredRecording]) -> list[Splits]:
    """Returns the folds, each with the recordings to score as its `validation`. There are none if labels are too few.

    Families stay whole. Where one ungrouped family has most of the events, the recordings are split in time instead.
    """
    rule, corpus = corpus.project.file.group, corpus.with_verdicts()
    reviewed = [each for each in training if each.role == "reviewed"]
    training = [each for each in training if each.role != "reviewed"]
    if len({group_of(each.name, rule) for each in training if each.annotation.events}) < 2:
        rule = None  # one group cannot be kept apart from itself
    families = _families(corpus, training, rule)
    sizes = sorted(size for family in families if (size := _events(family).total()))
    if len(sizes) > 1 and (rule or sizes[-1] <= MOST_IN_ONE_FAMILY * sum(sizes)):
        folds = []
        for part in map(set, _by_family(families, min(FOLDS, len(sizes)))):
            scored = [each for each in training if each in part and each.annotation.timed]
            folds.append(Splits([each for each in training if each not in part], scored))
    else:
        members = {each for family in families for each in family}
        folds = [Splits([each for each in training if each not in members], []) for _ in range(FOLDS)]
        for family in families:
            one = max(family, key=lambda each: len(each.annotation.events))  # a copy's times may be shifted
            for fold, (kept, scored) in zip(folds, _in_time(one), strict=True):
                fold.training.extend(kept)
                fold.validation.extend(scored)
    for fold in folds:  # verdicts cover only what a model found, so they cannot score one
        held = {key for each in fold.validation for key in (corpus.sound_of(each), group_of(each.name, rule)) if key}
        fold.training.extend(
            each for each in reviewed if held.isdisjoint([corpus.sound_of(each), group_of(each.name, rule)])
        )
    return folds if all(_events(fold.training) and fold.validation for fold in folds) else []


class Retraining(NamedTuple):
    """A model's folder and header, with the project under its settings and what it was trained from."""

    folder: Path
    header: DetectorHeader
    corpus: Corpus
    training: run_plan.FoldTraining

    def fold(self, number: int, recordings: list[StoredRecording], runtime: Runtime) -> Path:
        """Returns the folder of a like model that trained on these recordings alone, training it if it is missing."""
        folder, settings = (
            workspace.in_fold(self.folder / workspace.CROSS_VALIDATION, number),
            self.corpus.project.settings,
        )
        training = replace(self.training, splits=Splits(recordings, []))
        identity = Identity(self.header.job, run_plan.data_digest(training.splits, training.started_from))
        is_other = stored_identity(folder) != identity
        if is_other or not (folder / workspace.MODEL).exists():
            log.info(f"Nothing is held out, so {self.folder.name} is cross-validated: fold {number}.")
            job = Job(folder, f"fold{number}", identity, settings.finetune.seed, JobOptions(runtime, force=is_other))
            with restoring_globals(), job.claimed("detector", settings) as needed:
                if needed:
                    job.run(partial(finetune.train_fold, self.corpus, training, self.header.architecture, job))
        return folder


def cross_validated(models: Sequence[Retraining], runtime: Runtime) -> dict[Recording, Run]:
    """Returns each labelled recording with the average of like models that trained without it."""
    folds = [folds_of(each.corpus, each.training.splits.training) for each in models]
    if len({tuple(tuple((each.path, each.within) for each in fold.validation) for fold in own) for own in folds}) > 1:
        raise ModsedError("These runs trained on different labels, and cannot be cross-validated together.")
    if folds[0] and any(each.training.encoders for each in models):
        log.warning("The run's encoders were pretrained on the scored audio, though not on its labels.")
    scored: dict[Recording, Run] = {}
    for number, own in enumerate(zip(*folds, strict=True), 1):
        run = Run([each.fold(number, fold.training, runtime) for each, fold in zip(models, own, strict=True)], runtime)
        scored |= {replace(each, split=f"fold{number}"): run for each in own[0].validation}
    return scored
