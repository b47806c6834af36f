"""`modsed export`: writes a run as an ONNX model."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from modsed_cli.api.options import HERE, Option, Options, ProjectFolder, Replace, Runs, takes
from modsed_cli.core.caller import option
from modsed_cli.core.errors import UsageError
from modsed_cli.core.logs import progress
from modsed_cli.core.registry import plugins_loaded
from modsed_cli.storage import outputs, workspace


@dataclass
class ExportOptions(Options):
    run: Runs = None
    _: KW_ONLY
    out: Annotated[Path | None, Option("By default model.onnx with the run.", "FILE")] = None
    force: Replace = False
    project: ProjectFolder = HERE


@takes(ExportOptions)
def export(options: ExportOptions) -> Path:
    """Writes a run as ONNX, by default to model.onnx in the run's folder, and returns the file's path."""
    from modsed_cli.inference.export import exported
    from modsed_cli.inference.run import Run
    from modsed_cli.runtime.devices import CPU
    from modsed_cli.runtime.runtime import Runtime

    if isinstance(options.run, Run):  # a loaded run is reopened, because export needs the plain path
        paths, plugins = options.run.paths, options.run.plugins
    else:
        paths, plugins = workspace.find_runs(options.project, options.run), []
    if not options.out and len(paths) > 1:
        raise UsageError(f"An average of runs needs {option('out', 'FILE')}.")
    target = options.out or (paths[0] / "model.onnx" if paths[0].is_dir() else paths[0].with_suffix(".onnx"))
    outputs.check(target, options.force)
    with plugins_loaded(plugins), progress("export", 1) as advance:
        outputs.write(target, exported(Run(paths, Runtime(CPU, plain=True))), options.force)
        advance()
    return target
