"""The `score` stage, for a run or for any system's score files."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from modsed_cli.analysis.scoring import read_score_folder
from modsed_cli.annotations.label_file import Columns
from modsed_cli.config.project import HeldOutSplit, Project
from modsed_cli.config.settings import Method
from modsed_cli.core.caller import option, require_choice
from modsed_cli.core.errors import UsageError
from modsed_cli.core.logs import Hook, log, reports_progress
from modsed_cli.metrics.evaluation import Metrics, evaluate
from modsed_cli.reporting import canvas, score_figures
from modsed_cli.storage import outputs

if TYPE_CHECKING:
    from modsed_cli.inference.run import RunLike

METRICS_FILE, ROC_FILE = "metrics.json", "psd-roc.png"


class Scored(NamedTuple):
    metrics: Metrics
    folder: Path | None  # with the metrics and the PSD-ROC figure
    split: "HeldOutSplit | None" = None
    failed: int = 0  # recordings that could not be read


@reports_progress
def score(
    run: "RunLike" = None,
    *,
    split: "HeldOutSplit | None" = None,
    postprocess: Method | None = None,
    drop_empty: bool = False,
    out: str | Path | None = None,
    force: bool = False,
    project: str | Path = ".",
    plain: bool = False,
    device: str | None = None,
    progress: Hook | None = None,
) -> Scored:
    """Measures a run on the project's test recordings or, if it has none, on its validation ones."""
    # Score files need no torch, so it is imported only here.
    from modsed_cli.analysis.held_out import default_split, staleness
    from modsed_cli.analysis.scoring import results_folder, score_run, write_score_files
    from modsed_cli.inference.run import Run

    require_choice("split", split, HeldOutSplit)
    require_choice("postprocess", postprocess, Method)
    if out:
        _check(Path(out), force)
    opened = Project.open(Path(project))
    run, split = Run.given(run, project, plain, device), split or default_split(opened)
    folder = results_folder(opened, run, split)
    _check(target := Path(out or folder), force)
    scoring = score_run(opened, run, split, postprocess)
    for path in run.paths:
        if note := staleness(opened, path):
            log.warning(note)
    write_score_files(folder, scoring.clips, scoring.classes)
    log.info(f"The score files are in {folder / 'scores'}.")
    metrics = evaluate(scoring.recordings, scoring.classes, plain, drop_empty)
    _write(metrics, target, force)
    return Scored(metrics, target, split, scoring.failed)


@reports_progress
def score_files(
    scores: str | Path,
    ground_truth: str | Path,
    *,
    durations: str | Path | None = None,
    label_column: str | None = None,
    onset_column: str | None = None,
    offset_column: str | None = None,
    duration_column: str | None = None,
    file_column: str | None = None,
    allow_missing: bool = False,
    drop_empty: bool = False,
    out: str | Path | None = None,
    force: bool = False,
    plain: bool = False,
    progress: Hook | None = None,
) -> Scored:
    """Measures a folder of DCASE score files. Nothing is written without `out`."""
    if target := Path(out) if out else None:
        _check(target, force)
    columns = Columns(label_column, onset_column, offset_column, file_column, duration_column)
    lengths = Path(durations) if durations else None
    recordings, classes = read_score_folder(Path(scores), Path(ground_truth), lengths, allow_missing, columns)
    log.info("Events are counted where a score is above 0.5.")
    metrics = evaluate(recordings, classes, plain, drop_empty)
    if target:
        _write(metrics, target, force)
    return Scored(metrics, target)


def _check(out: Path, force: bool) -> None:
    if out.exists() and not out.is_dir():
        raise UsageError(f"{option('out')} takes a folder, but {out} is a file.")
    for name in (METRICS_FILE, ROC_FILE):
        outputs.check(out / name, force)


def _write(metrics: Metrics, out: Path, force: bool) -> None:
    outputs.write(out / METRICS_FILE, json.dumps(metrics.as_json(), indent=1) + "\n", force)
    outputs.write(out / ROC_FILE, canvas.png(score_figures.roc_figure(metrics)), force)
