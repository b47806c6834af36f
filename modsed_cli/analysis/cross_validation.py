"""Scores a run that trained on all of its labels, through detectors that each trained without a part of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modsed_cli.core.hashes import short_hash
from modsed_cli.core.logs import log
from modsed_cli.core.spans import Span, length, shared
from modsed_cli.data.corpus import Corpus, Splits
from modsed_cli.data.duplicates import linked, with_same_track
from modsed_cli.data.groups import group_of
from modsed_cli.data.splits import Recording, StoredRecording, restricted
from modsed_cli.inference.run import Run
from modsed_cli.project_setup.time_splits import TimeSplitter
from modsed_cli.storage import workspace
from modsed_cli.storage.identity import Identity
from modsed_cli.training import finetune
from modsed_cli.training.job import Job, JobOptions, restoring_globals, stored_identity

FOLDS = 3
MOST_IN_ONE_FAMILY = 0.7  # of the events; with more, its fold would have too few left to train on
Family = list[StoredRecording]


def _events(recordings: Sequence[StoredRecording]) -> Counter[str]:
    return Counter(event.label for each in recordings for event in each.annotation.events)


def _families(corpus: Corpus, recordings: Sequence[StoredRecording]) -> list[Family]:
    """Returns the sets of recordings that must share a fold: groups, and copies of one sound."""
    together: dict[object, list[Path]] = defaultdict(list)
    for each in recordings:
        together[corpus.sound_of(each)].append(each.path)
        together[group_of(each.name, corpus.project.file.group) or each].append(each.path)
    twins = with_same_track({each.path: (each.annotation, each.entry.seconds) for each in recordings})
    sets = linked([each.path for each in recordings], [*together.values(), *twins])
    number = {path: at for at, paths in enumerate(sets) for path in paths}
    families = defaultdict(list)
    for each in recordings:
        families[number[each.path]].append(each)
    return list(families.values())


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
    families = [each for each in _families(corpus, training) if any(one.annotation.timed for one in each)]
    sizes = sorted(size for family in families if (size := _events(family).total()))
    grouped = any(group_of(each.name, corpus.project.file.group) for each in training)
    if len(sizes) > 1 and (grouped or sizes[-1] <= MOST_IN_ONE_FAMILY * sum(sizes)):
        folds = [
            Splits([each for each in training if each not in held], [each for each in held if each.annotation.timed])
            for held in map(set, _by_family(families, min(FOLDS, len(sizes))))
        ]
    else:
        members = {each for family in families for each in family}
        folds = [Splits([each for each in training if each not in members], []) for _ in range(FOLDS)]
        for family in families:
            one = max(family, key=lambda each: len(each.annotation.events))  # a copy's times may be shifted
            for fold, (kept, held) in zip(folds, _in_time(one), strict=True):
                fold.training.extend(kept)
                fold.validation.extend(held)
    return folds if all(_events(fold.training) and fold.validation for fold in folds) else []


def cross_validated(run: Run, corpora: Sequence[Corpus]) -> dict[Recording, Run]:
    """Returns each labelled recording with detectors that were trained as the run's were, but without it.

    `corpora` has the project under each member's settings. The detectors are kept beside the members.
    """
    scored: dict[int, list[StoredRecording]] = {}
    trained: dict[int, list[Path]] = defaultdict(list)
    for file, member, corpus in zip(run.files, run.members, corpora, strict=True):
        encoders = finetune.load_encoders(corpus.project, None)
        folds = folds_of(corpus, finetune.detector_splits(corpus, None).training)
        for number, splits in enumerate(folds, 1):
            folder = workspace.in_fold(file.parent / workspace.CROSS_VALIDATION, number)
            fold = finetune.FoldTraining(None, Splits(splits.training, []), encoders)
            identity = Identity(member.header.job, finetune.data_digest(fold.splits, fold.started_from))
            if stored_identity(folder) != identity or not (folder / workspace.MODEL).exists():
                log.info(f"Nothing is held out, so the run is cross-validated: fold {number} of {len(folds)}.")
                options = JobOptions(run.runtime, force=stored_identity(folder) != identity)
                job = Job(folder, f"fold{number}", identity, corpus.project.settings.finetune.seed, options)
                with restoring_globals(), job.claimed("detector", corpus.project.settings) as needed:
                    if needed:
                        finetune.train_fold(corpus, fold, member.header.architecture, job)
            scored[number] = sorted(splits.validation, key=lambda each: each.name)
            trained[number].append(folder)
    runs = {number: Run(folders, run.runtime) for number, folders in trained.items()}
    return {replace(each, split=f"fold{number}"): runs[number] for number, held in scored.items() for each in held}
