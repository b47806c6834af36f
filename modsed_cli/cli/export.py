from pathlib import Path
from typing import Annotated

from typer import Option

from modsed_cli import outputs, workspace
from modsed_cli.cli.options import HERE, ProjectFolder, Runs
from modsed_cli.errors import UsageError


def export(
    runs: Runs = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default model.onnx with the run.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a file that was edited, or is not modsed's.")] = False,
    project: ProjectFolder = HERE,
) -> None:
    """Write a run as ONNX, from waveform to frame scores."""
    paths = [workspace.find_run(project, run) for run in runs or [""]]
    if not out and len(paths) > 1:
        raise UsageError("An average of runs needs --out FILE.")
    out = out or (paths[0] / "model.onnx" if paths[0].is_dir() else paths[0].with_suffix(".onnx"))
    outputs.check(out, force)
    import torch

    from modsed_cli.inference.export import exported
    from modsed_cli.inference.run import Run
    from modsed_cli.models.runtime import Runtime

    run = Run(paths, Runtime(torch.device("cpu"), plain=True))
    outputs.write(out, exported(run), force)
    print(out)
