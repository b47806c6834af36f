import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from modsed_cli import outputs
from modsed_cli.cli.label_options import DurationColumn, FileColumn, LabelColumn, OffsetColumn, OnsetColumn
from modsed_cli.cli.options import (
    HERE,
    AsJson,
    Device,
    DropEmpty,
    Plain,
    Postprocessing,
    ProjectFolder,
    Runs,
    print_json,
)
from modsed_cli.config.project import Project
from modsed_cli.console import log
from modsed_cli.data.labels.columns import Columns
from modsed_cli.errors import UsageError

if TYPE_CHECKING:
    from modsed_cli.evaluation.metrics import Metrics

METRICS_FILE, ROC_FILE = "metrics.json", "psd-roc.png"
MOST_NAMES = 20


def _show(metrics: "Metrics") -> None:
    """A terminal gets what fits on a screen or two; a file or a pipe gets every class."""
    from modsed_cli.reporting import findings, tables

    shortened = sys.stdout.isatty()
    print(*findings.headline(metrics), "", sep="\n")
    tables.show_figures(findings.class_rows(metrics, "events", shortened))
    for note in findings.class_notes(metrics, MOST_NAMES if shortened else len(metrics.evidence.classes)):
        print(f"\n{note}")
    print("\nDCASE's metrics:")
    tables.show_figures(findings.class_rows(metrics, "dcase", shortened))
    print(f"PSDS1 {metrics.overall['psds1']:.6f}, PSDS2 {metrics.overall['psds2']:.6f} on {metrics.clips} clips")


def _check(out: Path, force: bool) -> None:
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out takes a folder, but {out} is a file.")
    for name in (METRICS_FILE, ROC_FILE):
        outputs.check(out / name, force)


def score(
    runs: Runs = None,
    split: Annotated[Literal["test", "validation"] | None, Option(help="By default test, if there is one.")] = None,
    postprocess: Postprocessing = None,
    scores: Annotated[Path | None, Option(metavar="DIR", help="Any system's DCASE score files.")] = None,
    ground_truth: Annotated[Path | None, Option(metavar="TSV", help="Their labels.")] = None,
    durations: Annotated[Path | None, Option(metavar="TSV", help="By default, as long as the scores.")] = None,
    label_column: LabelColumn = None,
    onset_column: OnsetColumn = None,
    offset_column: OffsetColumn = None,
    file_column: FileColumn = None,
    duration_column: DurationColumn = None,
    allow_missing: Annotated[bool, Option("--allow-missing", help="Leave out clips with no score file.")] = False,
    drop_empty: DropEmpty = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="For the PSD-ROC figure and metrics.json.")] = None,
    force: Annotated[bool, Option("--force", help="Replace files that were edited, or are not modsed's.")] = False,
    as_json: AsJson = False,
    project: ProjectFolder = HERE,
    plain: Plain = False,
    device: Device = None,
) -> None:
    """Count the events that a run finds, and measure DCASE's metrics. It also takes any system's score files."""
    if bool(scores) != bool(ground_truth) or (durations and not scores):
        raise UsageError("--scores DIR and --ground-truth TSV go together, and --durations needs both.")
    columns = Columns(label_column, onset_column, offset_column, file_column, duration_column)
    if columns != Columns() and not scores:
        raise UsageError("The column options are for --ground-truth. A project names its columns in modsed.toml.")
    if scores and (runs or postprocess):
        raise UsageError("Score files are scored as they are; --run and --postprocess do not go with --scores.")
    if out:
        _check(out, force)
    from modsed_cli.evaluation.metrics import evaluate
    from modsed_cli.reporting import canvas, findings, score_figures

    failed = 0
    if scores and ground_truth:
        from modsed_cli.evaluation.score_folder import read_score_folder

        recordings, classes = read_score_folder(scores, ground_truth, durations, allow_missing, columns)
        log.info("Events are counted where a score is above 0.5.")
    else:
        from modsed_cli.evaluation.held_out import default_split
        from modsed_cli.evaluation.score_run import results_folder, score_run, write_score_files
        from modsed_cli.inference.run import Run
        from modsed_cli.training.staleness import staleness

        opened = Project.open(project)
        run, split = Run.open(project, runs, plain, device), split or default_split(opened)
        folder = results_folder(opened, run, split)
        _check(out := out or folder, force)
        scoring = score_run(opened, run, split, postprocess)
        for path in run.paths:
            if note := staleness(opened, path):
                log.warning(note)
        recordings, classes, failed = scoring.recordings, scoring.classes, scoring.failed
        write_score_files(folder, scoring.clips, classes)
        log.info(f"The score files are in {folder / 'scores'}.")
    metrics = evaluate(recordings, classes, plain, drop_empty)
    if as_json:
        print_json(metrics.as_json())
    else:
        _show(metrics)
    for caveat in findings.caveats(metrics, split == "validation" and not scores, MOST_NAMES):
        log.warning(caveat)
    if out:
        outputs.write(out / METRICS_FILE, json.dumps(metrics.as_json(), indent=1) + "\n", force)
        outputs.write(out / ROC_FILE, canvas.png(score_figures.roc_figure(metrics)), force)
        log.info(f"The figures of every class are in {out / METRICS_FILE}, and the PSD-ROC is in {out / ROC_FILE}.")
    else:
        log.info("Pass --out DIR for the PSD-ROC figure.")
    if failed:
        raise Exit(1)
