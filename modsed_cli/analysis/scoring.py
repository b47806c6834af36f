"""Scores a run on held-out recordings, and writes DCASE score files."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from modsed_cli.analysis.held_out import ScoredOn, held_out
from modsed_cli.annotations.events import Annotation, Event, count_overruns, distinct_labels, require_known
from modsed_cli.annotations.score_files import score_text
from modsed_cli.annotations.writers import tsv_text
from modsed_cli.audio.sound import BadAudio
from modsed_cli.config.project import HeldOutSplit, Project
from modsed_cli.config.settings import Method
from modsed_cli.core import files
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.logs import log, progress
from modsed_cli.data.splits import Recording
from modsed_cli.inference.run import Run
from modsed_cli.metrics.scored import Comparison, ScoredRecording
from modsed_cli.runtime.turns import turn

LONGEST_STEM_BYTES = 230


@dataclass
class Scoring:
    classes: list[str]
    kind: ScoredOn
    sources: list[Recording]
    recordings: list[Comparison] = field(default_factory=list)
    paths: dict[Comparison, Path] = field(default_factory=dict)  # each recording's audio file
    failed: int = 0

    @property
    def clips(self) -> list[ScoredRecording]:
        return [part for each in self.recordings for part in each.parts]


def score_run(project: Project, run: Run, part: HeldOutSplit = "test", method: Method | None = None) -> Scoring:
    """Score a run on a held-out split. The detections are those of `detect`, with `method` as its --postprocess."""
    run.use_cached_embeddings(project.work / "features")
    models, kind = held_out(project, run, part)
    require_known(distinct_labels(each.annotation for each in models), run.classes, "the run's classes")
    require_known(dict.fromkeys(project.file.scored_classes, "scored_classes"), run.classes, "the run's classes")
    classes = list(project.file.scored_classes or run.classes)
    return score_models(models, classes, kind, method or run.scoring_method, method)


def score_models(
    models: Mapping[Recording, Run], classes: list[str], kind: ScoredOn, smoothing: Method, method: Method | None
) -> Scoring:
    """Score each recording by its own model. `smoothing` makes the scores, and `method` the events."""
    scoring, device = Scoring(classes, kind, list(models)), next(iter(models.values())).runtime.device
    unique = len({each.name for each in models}) == len(models)
    with progress("score", len(models)) as advance, turn(device):
        for each, model in models.items():
            advance()
            try:
                found = model.scores(each.path)
            except BadAudio as error:
                log.error(str(error))
                scoring.failed += 1
                continue
            scores = model.smoothed(found, smoothing)[:, [model.classes.index(label) for label in classes]]
            name = each.name if unique else f"{each.split}/{each.name}"
            result = compared(name, found.edges, scores, each.annotation, model.decode(found, method), classes)
            scoring.recordings.append(result)
            scoring.paths[result] = each.path
    clips = (each.recording for each in scoring.recordings)
    overruns = count_overruns((clip.events, clip.name, clip.seconds) for clip in clips)
    if overruns and kind == "test":
        log.info(f"{overruns} event(s) end after their recording and are scored as given.")
    if not scoring.recordings:
        raise ModsedError(f"No {kind} recording could be read.")
    return scoring


def compared(
    name: str, edges: np.ndarray, scores: np.ndarray, labels: Annotation, found: Sequence[Event], classes: Sequence[str]
) -> Comparison:
    """Compare a recording's detections of these classes with its labels of them."""
    true, detected = ([event for event in each if event.label in classes] for each in (labels.events, found))
    labels = replace(labels, events=true, labelled=labels.labelled_spans())
    return Comparison(ScoredRecording(name, float(edges[-1]), edges, scores, labels), detected)


def results_folder(project: Project, run: Run, part: HeldOutSplit) -> Path:
    if len(run.paths) == 1 and run.paths[0].is_dir():
        return run.paths[0] / part
    names = "+".join(path.name if path.is_dir() else f"{path.resolve().parent.name}-{path.stem}" for path in run.paths)
    return project.work / "ensembles" / names[:200] / part


def _flat_names(names: Sequence[str]) -> list[PurePosixPath]:
    """Return a file name for each clip, with a unique stem and no folder.

    sed_scores_eval identifies a clip by its stem, and reads no subfolders. If any stems repeat, the folders become
    part of every stem.
    """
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
    """Return the text of the ground truth table.

    Times are not rounded to milliseconds, since that would change the metrics and could make events touch.
    """
    rows: list[Sequence[object]] = [("filename", "onset", "offset", "event_label")]
    for name, clip in zip(names, clips, strict=True):
        for event in clip.events:
            times = (np.format_float_positional(round(float(time), 9), min_digits=3) for time in event[:2])
            rows.append((name, *times, event.label))
        if not clip.events:
            rows.append((name, "", "", ""))
    return tsv_text(rows)


def write_score_files(folder: Path, clips: Sequence[ScoredRecording], classes: Sequence[str]) -> None:
    """Write `scores/`, completely or not at all, and beside it the two tables that sed_scores_eval needs."""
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
