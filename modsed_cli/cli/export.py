from pathlib import Path
from typing import Annotated

from typer import Option

import modsed_cli
from modsed_cli.cli.options import HERE, ProjectFolder, Runs


def export(
    runs: Runs = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default model.onnx with the run.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a file that was edited, or is not modsed's.")] = False,
    project: ProjectFolder = HERE,
) -> None:
    """Write a run as ONNX, from waveform to frame scores."""
    print(modsed_cli.export(runs, out=out, force=force, project=project))
