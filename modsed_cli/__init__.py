"""Sound event detection. Each stage is a function, and `load` opens a trained run; see docs/python.md."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from modsed_cli.core.errors import ModsedError

if TYPE_CHECKING:
    from modsed_cli.analysis.suggested_tracks import accept as accept
    from modsed_cli.api.detect import detect as detect
    from modsed_cli.api.detect import detect_live as detect_live
    from modsed_cli.api.experiment import experiment as experiment
    from modsed_cli.api.experiment import preview_experiment as preview_experiment
    from modsed_cli.api.export import export as export
    from modsed_cli.api.features import features as features
    from modsed_cli.api.finetune import finetune as finetune
    from modsed_cli.api.init import init as init
    from modsed_cli.api.labels import labels as labels
    from modsed_cli.api.modulation_spectrum import modulation_spectrum as modulation_spectrum
    from modsed_cli.api.pretrain import pretrain as pretrain
    from modsed_cli.api.report import report as report
    from modsed_cli.api.ripple_probe import ripple_probe as ripple_probe
    from modsed_cli.api.score import score as score
    from modsed_cli.api.score import score_files as score_files
    from modsed_cli.api.suggest import suggest as suggest
    from modsed_cli.api.summary import summary as summary
    from modsed_cli.api.synth import synth as synth
    from modsed_cli.inference.run import Run

# Each is imported when it is first used, since most need torch.
_STAGES = {
    "accept": "analysis.suggested_tracks",
    "detect": "api.detect",
    "detect_live": "api.detect",
    "experiment": "api.experiment",
    "export": "api.export",
    "features": "api.features",
    "finetune": "api.finetune",
    "init": "api.init",
    "labels": "api.labels",
    "modulation_spectrum": "api.modulation_spectrum",
    "pretrain": "api.pretrain",
    "preview_experiment": "api.experiment",
    "report": "api.report",
    "ripple_probe": "api.ripple_probe",
    "score": "api.score",
    "score_files": "api.score",
    "suggest": "api.suggest",
    "summary": "api.summary",
    "synth": "api.synth",
}
__all__ = ["ModsedError", "load", *_STAGES]


def __getattr__(name: str) -> object:
    if name not in _STAGES:
        raise AttributeError(f"module 'modsed_cli' has no attribute '{name}'")
    return getattr(import_module(f"modsed_cli.{_STAGES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)


def load(*runs: str | Path, project: str | Path = ".", plain: bool = False, device: str | None = None) -> "Run":
    """Opens runs by name, folder or checkpoint file; by default the project's latest. Several are averaged.

    `device` is cpu, cuda, cuda:N or mps; by default a CUDA GPU that works, or else the CPU.
    """
    from modsed_cli.inference.run import Run

    return Run.open(Path(project), runs, plain, device)
