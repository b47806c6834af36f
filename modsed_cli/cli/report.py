from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from modsed_cli import outputs
from modsed_cli.cli.options import HERE, Device, ProjectFolder, Runs
from modsed_cli.config.project import Project


def report(
    runs: Runs = None,
    split: Annotated[Literal["test", "validation"] | None, Option(help="By default test, if there is one.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default report.html with the run.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a file that was edited, or is not modsed's.")] = False,
    project: ProjectFolder = HERE,
    device: Device = None,
) -> None:
    """Write one self-contained HTML page about a run."""
    opened = Project.open(project)
    from modsed_cli.evaluation.held_out import default_split
    from modsed_cli.evaluation.score_run import results_folder
    from modsed_cli.inference.run import Run
    from modsed_cli.reporting.page import build_page

    run = Run.open(project, runs, device=device)
    split = split or default_split(opened)
    out = out or results_folder(opened, run, split).with_name("report.html")
    outputs.check(out, force)
    page, failed = build_page(opened, run, split)
    outputs.write(out, page, force)
    print(out)
    if failed:
        raise Exit(1)
