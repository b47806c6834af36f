"""Chooses the recordings and models to score a run with."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from modsed_cli.analysis.cross_validation import Retraining, cross_validated
from modsed_cli.config.project import HeldOutSplit, Project
from modsed_cli.config.schema import parse
from modsed_cli.config.settings import Settings
from modsed_cli.core import files
from modsed_cli.core.caller import command, option
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.logs import log
from modsed_cli.data.corpus import Corpus
from modsed_cli.data.splits import Recording, read_fold, read_splits
from modsed_cli.inference.run import Run
from modsed_cli.models.checkpoints import DetectorCheckpoint, DetectorHeader, EncoderCheckpoint
from modsed_cli.storage import checkpoints, workspace
from modsed_cli.storage.file_hashes import FileHashes
from modsed_cli.training import run_plan

ScoredOn = Literal["test", "validation", "cross-validation", "unseen"]
Validated = dict[str, set[Path]]  # a model's validation recordings, by the digest of its data


def default_split(project: Project) -> HeldOutSplit:
    return "test" if project.file.folds or read_splits(project, ["test"]) else "validation"


def follows_a_paper(project: Project, run: Run) -> bool:
    """Return whether a run was trained by one of the papers' recipes. Without its settings, its head decides."""
    trained = as_trained(project, run.files[0])
    return trained.recipe.name != "auto" if trained else "events" not in run.head.METHODS


def as_trained(project: Project, checkpoint: Path) -> Project | None:
    """Return the project with the settings that are stored beside a checkpoint, if there are any."""
    path = checkpoint.with_name(workspace.SETTINGS)
    try:
        return replace(project, settings=parse(Settings, json.loads(files.read_text(path)), path))
    except (ModsedError, OSError, ValueError):
        return None


def _test_recordings(project: Project) -> list[tuple[Recording, int | None]]:
    """Return each test recording with a fold that holds it out."""
    if not project.file.folds:
        return [(each, None) for each in read_splits(project, ["test"])]
    recordings = read_splits(project, ["test"]) or read_splits(project, ["strong", "soft"])
    tests = {fold: read_fold(project, fold, recordings).test for fold in project.folds if fold}
    return [(each, fold) for fold, test in tests.items() for each in recordings if each.path in test]


def _validation_recordings(project: Project, run: Run) -> tuple[list[tuple[Recording, int | None]], Validated]:
    """Return each validation recording with a fold that holds it out, by the recipes of the run's own models.

    Also return, for each model whose data are unchanged, the recordings that it is known to have validated on.
    """
    held: list[tuple[Recording, int | None]] = []
    corpus, validated = Corpus.open(project), {}
    for file, member in zip(run.files, run.members, strict=True):
        own = corpus.under(as_trained(project, file) or project)
        folds = [member.header.fold] if member.header.fold in project.folds else project.folds
        for fold in folds:
            splits = run_plan.detector_splits(own, fold)
            held += [(each, fold) for each in splits.validation if each.annotation.timed]
            if member.header.data == run_plan.data_digest(splits, member.header.started_from or ()):
                validated[member.header.data] = {each.path for each in splits.validation}
    return held, validated


def _retraining(corpus: Corpus, file: Path, header: DetectorHeader) -> Retraining | None:
    """Return what it takes to train a model again, or None if the project's data or the recipe are not its own."""
    trained = as_trained(corpus.project, file)
    if not trained or header.job != run_plan.settings_digest(trained.settings, header.architecture):
        return None
    own, started_from = corpus.under(trained), header.started_from or ()
    encoders = {checkpoints.identity_of(path): path for path in trained.work.glob(f"encoders/**/{workspace.MODEL}")}
    splits = run_plan.detector_splits(own, None)
    if header.data != run_plan.data_digest(splits, started_from) or not encoders.keys() >= set(started_from):
        return None
    loaded = [EncoderCheckpoint.load(encoders[each]) for each in started_from]
    return Retraining(file.parent, header, own, run_plan.FoldTraining(None, splits, loaded))


class HeldOut(NamedTuple):
    models: dict[Recording, Run]  # each recording to score, with the average of the models that did not train on it
    kind: ScoredOn


def _without_a_split(project: Project, run: Run) -> HeldOut:
    """Cross-validate a run of this project's data. Score any other on the labelled recordings that it has not seen."""
    corpus = Corpus.open(project)
    found = [_retraining(corpus, file, member.header) for file, member in zip(run.files, run.members, strict=True)]
    if not project.file.folds and all(found) and (models := cross_validated(list(filter(None, found)), run.runtime)):
        return HeldOut(models, "cross-validation")
    trained_on = set().union(*(member.trained_on for member in run.members))
    timed = [each for each in corpus.recordings if each.annotation.timed and each.role != "test"]
    if unseen := [each for each in timed if not each.was_trained_on(each.entry.file_hash, trained_on)]:
        return HeldOut(dict.fromkeys(unseen, run), "unseen")
    if not all(found):
        raise ModsedError(
            "Nothing is held out, and the run cannot be cross-validated: its labels, recordings or recipe have changed "
            f"since it was trained. Run {command('finetune')} first."
        )
    raise ModsedError(
        "The labels with times are too few to hold any out, so there is nothing to score. "
        f"Label more recordings and run {command('init', source='FOLDER')} again, or add a test split to modsed.toml."
    )


def held_out(project: Project, run: Run, part: HeldOutSplit) -> HeldOut:
    """Return what to score a run on. A run that held nothing out is cross-validated."""
    if part == "validation":
        held, validated = _validation_recordings(project, run)
    else:
        held, validated = _test_recordings(project), {}
    if not held and part == "test":
        raise ModsedError(
            "The project has no test split with events. "
            f"Add one to modsed.toml, or pass {option('split', 'validation')}."
        )
    if not held:
        return _without_a_split(project, run)
    first = {(each.path, each.within): each for each, _ in reversed(held)}
    folds: dict[Recording, set[int | None]] = defaultdict(set)
    for each, fold in held:
        folds[first[each.path, each.within]].add(fold)
    hashes = FileHashes(project.work)

    def may_score(recording: Recording, member: DetectorCheckpoint) -> bool:
        if None not in folds[recording] and member.header.fold not in {None, *folds[recording]}:
            return False
        if not recording.was_trained_on(hashes.of(recording.path), member.trained_on):
            return True
        # Encoders pretrained with another recipe's hold-out have seen this recording's audio, but not its labels.
        if recording.path in validated.get(member.header.data, ()):
            log.warning("The run's encoders were pretrained on the audio of its validation recordings.")
            return True
        return False

    models = {each: run.only(partial(may_score, each)) for each in folds}
    if trained_on := [each.name for each, model in models.items() if model is None]:
        raise ModsedError(
            f"The run trained on {len(trained_on)} {part} recording(s): {some(trained_on)}. "
            "Train it again without them."
        )
    return HeldOut({each: model for each, model in models.items() if model}, part)
