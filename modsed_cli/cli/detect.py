from pathlib import Path
from typing import Annotated, Literal, cast

from typer import Argument, Exit, Option

from modsed_cli.cli.options import HERE, Plain, Postprocessing, ProjectFolder, Runs
from modsed_cli.console import log

Format = Literal["tsv", "csv", "json", "audacity", "raven"]
FORMAT_BY_ENDING = {".csv": "csv", ".json": "json"}


def detect(
    audio: Annotated[list[Path], Argument(help="Audio or video files, and folders of them.")],
    runs: Runs = None,
    kind: Annotated[Format | None, Option("--format", help="By default tsv, or as --out ends.")] = None,
    out: Annotated[
        str | None, Option(metavar="PATH", help="A file or, without an ending, a folder with a file per recording.")
    ] = None,
    channel: Annotated[int | None, Option(min=1, help="From 1; by default channels are averaged.")] = None,
    threshold: Annotated[float | None, Option(min=0, max=1, help="For all classes, in place of the tuned.")] = None,
    postprocess: Postprocessing = None,
    confidence: Annotated[bool, Option("--confidence", help="Add a confidence column to the TSV.")] = False,
    scores: Annotated[Path | None, Option(metavar="DIR", help="Also write frame scores, as DCASE files.")] = None,
    plot: Annotated[bool, Option("--plot", help="Draw each recording, beside --out or in plots/.")] = False,
    force: Annotated[bool, Option("--force", help="Replace files that were edited, or are not detect's.")] = False,
    project: ProjectFolder = HERE,
    plain: Plain = False,
) -> None:
    """Find events in recordings."""
    from modsed_cli.inference.destination import Request
    from modsed_cli.inference.detection import detect_all
    from modsed_cli.inference.run import Run

    target = Path(out) if out and out != "-" else None
    is_folder = bool(target and (target.is_dir() or str(out).endswith("/") or not (target.suffix or target.exists())))
    plots = (target if is_folder else target.parent) if target else Path("plots")
    kind = kind or cast(Format, FORMAT_BY_ENDING.get(target.suffix.lower() if target else "", "tsv"))
    request = Request(
        kind, target, is_folder, channel, threshold, postprocess, confidence, scores, plots if plot else None, force
    )
    failed = detect_all(Run.open(project, runs, plain), audio, request)
    if plot:
        log.info(f"The plots are in {plots}.")
    if failed:
        raise Exit(1)
