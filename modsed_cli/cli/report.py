from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

import modsed_cli
from modsed_cli.cli.options import HERE, Device, ProjectFolder, Runs


def report(
    runs: Runs = None,
    split: Annotated[Literal["test", "validation"] | None, Option(help="By default test, if there is one.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default report.html with the run.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a file that was edited, or is not modsed's.")] = False,
    project: ProjectFolder = HERE,
    device: Device = None,
) -> None:
    """Write one self-contained HTML page about a run."""
    path, failed = modsed_cli.report(runs, split=split, out=out, force=force, project=project, device=device)
    print(path)
    if failed:
        raise Exit(1)
