"""Scores a run on held-out recordings, and reads and writes folders of DCASE score files."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from modsed_cli.analysis.held_out import held_out
from modsed_cli.annotations.events import Event, count_overruns, distinct_labels, require_known
from modsed_cli.annotations.label_file import Columns
from modsed_cli.annotations.names import NameIndex
from modsed_cli.annotations.pairing import pair
from modsed_cli.annotations.readers import read_durations
from modsed_cli.annotations.score_files import read_score_file, score_text
from modsed_cli.annotations.writers import tsv_text
from modsed_cli.audio.sound import BadAudio
from modsed_cli.config.project import HeldOutSplit, Project
from modsed_cli.config.settings import Method
from modsed_cli.core import files
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.files import walk
from modsed_cli.core.logs import log, progress
from modsed_cli.core.spans import true_spans
from modsed_cli.inference.run import Run
from modsed_cli.metrics.base import THRESHOLD
from modsed_cli.metrics.scored import Comparison, ScoredRecording
from modsed_cli.runtime.turns import turn

LONGEST_STEM_BYTES = 230


@dataclass
class Scoring:
    classes: list[str]
    recordings: list[Comparison] = field(default_factory=list)
    paths: dict[Comparison, Path] = field(default_factory=dict)  # each one's audio
    failed: int = 0

    @property
    def clips(self) -> list[ScoredRecording]:
        return [part for each in self.recordings for part in each.parts]


def score_run(project: Project, run: Run, part: HeldOutSplit = "test", method: Method | None = None) -> Scoring:
    """The detections are those of `detect`, with `smoothing` as its --postprocess."""
    run.use_cached_embeddings(project.work / "features")
    models = held_out(project, run, part)
    require_known(distinct_labels(each.annotation for each in models), run.classes, "the run's classes")
    require_known(dict.fromkeys(project.file.scored_classes, "scored_classes"), run.classes, "the run's classes")
    scoring = Scoring(list(project.file.scored_classes or run.classes))
    unique = len({each.name for each in models}) == len(models)
    overruns = 0
    with progress("score", len(models)) as advance, turn(run.runtime.device):
        for each, model in models.items():
            advance()
            try:
                found = model.scores(each.path)
            except BadAudio as error:
                log.error(str(error))
                scoring.failed += 1
                continue
            columns = [model.classes.index(label) for label in scoring.classes]
            scores = model.smoothed(found, method or run.scoring_method)[:, columns]
            name = each.name if unique else f"{each.split}/{each.name}"
            events = [event for event in each.annotation.events if event.label in scoring.classes]
            annotation = replace(each.annotation, events=events, labelled=each.annotation.vouched_for())
            scored = ScoredRecording(name, float(found.edges[-1]), found.edges, scores, annotation)
            detected = [event for event in model.decode(found, method) if event.label in scoring.classes]
            compared = Comparison(scored, detected)
            overruns += count_overruns(scored.events, each.name, scored.seconds)
            scoring.recordings.append(compared)
            scoring.paths[compared] = each.path
    if overruns and part == "test":
        log.info(f"{overruns} event(s) end after their recording and are scored as given.")
    if not scoring.recordings:
        raise ModsedError(f"No {part} recording could be read.")
    return scoring


def results_folder(project: Project, run: Run, part: HeldOutSplit) -> Path:
    if len(run.paths) == 1 and run.paths[0].is_dir():
        return run.paths[0] / part
    names = "+".join(path.name if path.is_dir() else f"{path.resolve().parent.name}-{path.stem}" for path in run.paths)
    return project.work / "ensembles" / names[:200] / part


def _flat_names(names: Sequence[str]) -> list[PurePosixPath]:
    """sed_scores_eval knows a clip by its stem, and reads no subfolders. Stems that repeat take in their folders."""
    paths = [PurePosixPath(name) for name in names]
    repeats = len({path.stem.casefold() for path in paths}) < len(paths)
    flat: dict[str, PurePosixPath] = {}
    for path in paths:
        stem = re.sub(r"[/\\\x00-\x1f]", "_", str(path.with_suffix("")) if repeats else path.stem)
        stem = stem.encode()[-LONGEST_STEM_BYTES:].decode(errors="ignore")
        numbered = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        stem = next(each for each in numbered if each.casefold() not in flat)
        flat[stem.casefold()] = PurePosixPath(stem + path.suffix)
    return list(flat.values())


def _ground_truth(names: Sequence[PurePosixPath], clips: Sequence[ScoredRecording]) -> str:
    """Times keep their digits: rounded to milliseconds, they would change the figures, and events could touch."""
    rows: list[Sequence[object]] = [("filename", "onset", "offset", "event_label")]
    for name, clip in zip(names, clips, strict=True):
        for event in clip.events:
            times = (np.format_float_positional(round(float(time), 9), min_digits=3) for time in event[:2])
            rows.append((name, *times, event.label))
        if not clip.events:
            rows.append((name, "", "", ""))
    return tsv_text(rows)


def write_score_files(folder: Path, clips: Sequence[ScoredRecording], classes: Sequence[str]) -> None:
    """`scores/`, which appears whole or not at all, with the two tables that sed_scores_eval needs beside it."""
    names = _flat_names([clip.name for clip in clips])
    with files.owning(folder):
        unfinished = folder / ".scores"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        for name, clip in zip(names, clips, strict=True):
            text = "".join(score_text(classes, clip.edges, [clip.scores]))
            (unfinished / f"{name.stem}.tsv").write_bytes(text.encode())
        files.write(folder / "ground_truth.tsv", _ground_truth(names, clips))
        durations = zip(names, (clip.seconds for clip in clips), strict=True)
        files.write(folder / "durations.tsv", tsv_text([("filename", "duration"), *durations]))
        shutil.rmtree(folder / "scores", ignore_errors=True)
        unfinished.rename(folder / "scores")


def events_above_threshold(clip: ScoredRecording, classes: list[str]) -> list[Event]:
    """Score files bring no thresholds of their own, so DCASE's holds."""
    active = clip.scores > THRESHOLD
    return [
        Event(onset, offset, classes[column])
        for column in np.flatnonzero(active.any(0))
        for onset, offset in clip.edges[true_spans(active[:, column])].tolist()
    ]


def read_score_folder(
    folder: Path, ground_truth: Path, durations: Path | None, allow_missing: bool, columns: Columns
) -> tuple[list[Comparison], list[str]]:
    """The recordings and their classes. Without `durations`, a clip lasts as long as its scores."""
    if not folder.is_dir():
        raise ModsedError(f"There is no folder {folder}.")
    paths = {
        path.relative_to(folder).with_suffix("").as_posix(): path
        for path in walk(folder)
        if path.suffix.lower() == ".tsv"
    }
    pairing = pair(
        [ground_truth], list(paths), columns, seconds=cache(lambda name: float(read_score_file(paths[name]).edges[-1]))
    )
    if pairing.missing:
        lack = f"{len(pairing.missing)} clip(s) have no score file in {folder}: {some(pairing.missing)}."
        if not allow_missing or not pairing.annotations:
            raise ModsedError(
                lack + (f" Pass {option('allow_missing', True)} to score the rest." if pairing.annotations else "")
            )
        log.warning(f"{lack} Scoring the other {len(pairing.annotations)}.")
    if not pairing.annotations or not all(annotation.timed for annotation in pairing.annotations.values()):
        raise ModsedError(f"{ground_truth}: a ground truth needs rows of filename, onset, offset and event_label.")
    if unlisted := sorted(paths.keys() - pairing.annotations.keys()):
        log.warning(f"Left out {len(unlisted)} score file(s) that the ground truth does not list: {some(unlisted)}.")
    lengths = NameIndex(read_durations(durations)) if durations else None
    recordings: list[Comparison] = []
    classes: list[str] = []
    overruns = merges = 0
    with progress("score files", len(pairing.annotations)) as advance:
        for name, annotation in pairing.annotations.items():
            file = read_score_file(paths[name])
            classes = classes or sorted(file.classes)
            if differing := set(classes) ^ set(file.classes):
                first = paths[recordings[0].recording.name]
                raise ModsedError(f"{paths[name]} and {first} differ in the classes {some(sorted(differing))}.")
            seconds = lengths.find(annotation.name or name, annotation.where) if lengths else float(file.edges[-1])
            if not seconds:
                raise ModsedError(f"{durations or paths[name]} gives no duration for {annotation.name or name}.")
            order = sorted(range(len(classes)), key=file.classes.__getitem__)
            clip = ScoredRecording(name, seconds, file.edges, file.scores[:, order], annotation)
            recordings.append(Comparison(clip, events_above_threshold(clip, classes)))
            overruns += count_overruns(clip.events, name, seconds)
            merges += len(annotation.events) - len(clip.events)
            advance()
    require_known(distinct_labels(pairing.annotations.values()), classes, "the score files' columns")
    if merges:
        log.info(f"Merged {merges} event(s) that overlap or touch one of their class, for DCASE's metrics.")
    if overruns:
        log.info(f"{overruns} event(s) end after their recording and are scored as given.")
    return recordings, classes
