import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

import modsed_cli
from modsed_cli.annotations.label_file import Columns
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
from modsed_cli.core.errors import UsageError
from modsed_cli.core.logs import log

if TYPE_CHECKING:
    from modsed_cli.metrics.evaluation import Metrics

MOST_NAMES = 20


def _show(metrics: "Metrics") -> None:
    """A terminal gets what fits on a screen or two; a file or a pipe gets every class."""
    from modsed_cli.cli import tables
    from modsed_cli.reporting import findings

    shortened = sys.stdout.isatty()
    print(*findings.headline(metrics), "", sep="\n")
    tables.show_figures(findings.class_rows(metrics, "events", shortened))
    for note in findings.class_notes(metrics, MOST_NAMES if shortened else len(metrics.evidence.classes)):
        print(f"\n{note}")
    print("\nDCASE's metrics:")
    tables.show_figures(findings.class_rows(metrics, "dcase", shortened))
    print(f"PSDS1 {metrics.overall['psds1']:.6f}, PSDS2 {metrics.overall['psds2']:.6f} on {metrics.clips} clips")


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
    from modsed_cli.api.score import METRICS_FILE, ROC_FILE
    from modsed_cli.reporting import findings

    if scores and ground_truth:
        scored = modsed_cli.score_files(
            scores,
            ground_truth,
            durations=durations,
            label_column=label_column,
            onset_column=onset_column,
            offset_column=offset_column,
            duration_column=duration_column,
            file_column=file_column,
            allow_missing=allow_missing,
            drop_empty=drop_empty,
            out=out,
            force=force,
            plain=plain,
        )
    else:
        scored = modsed_cli.score(
            runs,
            split=split,
            postprocess=postprocess,
            drop_empty=drop_empty,
            out=out,
            force=force,
            project=project,
            plain=plain,
            device=device,
        )
    metrics, out = scored.metrics, scored.folder
    if as_json:
        print_json(metrics.as_json())
    else:
        _show(metrics)
    for caveat in findings.caveats(metrics, scored.split == "validation", MOST_NAMES):
        log.warning(caveat)
    if out:
        log.info(f"The figures of every class are in {out / METRICS_FILE}, and the PSD-ROC is in {out / ROC_FILE}.")
    else:
        log.info("Pass --out DIR for the PSD-ROC figure.")
    if scored.failed:
        raise Exit(1)
