"""A run as one ONNX graph, from waveform to frame scores, with its decoding in the metadata."""

from pathlib import Path

import torch

from modsed_cli.core import logs
from modsed_cli.core.caller import option
from modsed_cli.core.errors import UsageError
from modsed_cli.core.logs import Hook, reports_progress
from modsed_cli.inference.export import exported
from modsed_cli.inference.run import Run, RunLike
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.storage import outputs, workspace


@reports_progress
def export(
    run: RunLike = None,
    *,
    out: str | Path | None = None,
    force: bool = False,
    project: str | Path = ".",
    progress: Hook | None = None,
) -> Path:
    """Writes a run as ONNX, by default as model.onnx with the run, and returns the file."""
    named = run.paths if isinstance(run, Run) else [run] if isinstance(run, str | Path) else run
    paths = [workspace.find_run(Path(project), each) for each in named or [""]]
    if not out and len(paths) > 1:
        raise UsageError(f"An average of runs needs {option('out', 'FILE')}.")
    target = Path(out or (paths[0] / "model.onnx" if paths[0].is_dir() else paths[0].with_suffix(".onnx")))
    outputs.check(target, force)
    with logs.progress("export", 1) as advance:
        outputs.write(target, exported(Run(paths, Runtime(torch.device("cpu"), plain=True))), force)
        advance()
    return target
