"""Reads any system's DCASE score files, and pairs them with a ground truth."""

from functools import cache
from pathlib import Path

import numpy as np

from modsed_cli.annotations.events import Event, count_overruns, distinct_labels, require_known
from modsed_cli.annotations.label_file import Columns
from modsed_cli.annotations.names import NameIndex
from modsed_cli.annotations.pairing import pair
from modsed_cli.annotations.readers import read_durations
from modsed_cli.annotations.score_files import read_score_file
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.files import walk
from modsed_cli.core.logs import log, progress
from modsed_cli.core.spans import true_spans
from modsed_cli.metrics.base import THRESHOLD
from modsed_cli.metrics.scored import Comparison, ScoredRecording


def events_above_threshold(clip: ScoredRecording, classes: list[str]) -> list[Event]:
    """Return the events at DCASE's threshold of 0.5, since score files have no thresholds of their own."""
    active = clip.scores > THRESHOLD
    return [
        Event(onset, offset, classes[column])
        for column in np.flatnonzero(active.any(0))
        for onset, offset in clip.edges[true_spans(active[:, column])].tolist()
    ]


def read_score_folder(
    folder: Path, ground_truth: Path, durations: Path | None, allow_missing: bool, columns: Columns
) -> tuple[list[Comparison], list[str]]:
    """Return the scored recordings and their classes. Without `durations`, a clip lasts as long as its scores."""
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
            hint = f" Pass {option('allow_missing', True)} to score the rest." if pairing.annotations else ""
            raise ModsedError(lack + hint)
        log.warning(f"{lack} Scoring the other {len(pairing.annotations)}.")
    if not pairing.annotations or not all(annotation.timed for annotation in pairing.annotations.values()):
        raise ModsedError(f"{ground_truth}: a ground truth needs rows of filename, onset, offset and event_label.")
    if unannotated := sorted(paths.keys() - pairing.annotations.keys()):
        log.warning(
            f"Left out {len(unannotated)} score file(s) that the ground truth does not list: {some(unannotated)}."
        )
    lengths = NameIndex(read_durations(durations)) if durations else None
    recordings: list[Comparison] = []
    classes: list[str] = []
    merges = 0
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
            merges += len(annotation.events) - len(clip.events)
            advance()
    require_known(distinct_labels(pairing.annotations.values()), classes, "the score files' columns")
    if merges:
        log.info(f"Merged {merges} event(s) that overlap or touch one of their class, for DCASE's metrics.")
    clips = (each.recording for each in recordings)
    if overruns := count_overruns((clip.events, clip.name, clip.seconds) for clip in clips):
        log.info(f"{overruns} event(s) end after their recording and are scored as given.")
    return recordings, classes
