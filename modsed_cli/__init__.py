"""Sound event detection. Each stage is a function, and `load` opens a trained run; see docs/python.md."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from modsed_cli.core.errors import ModsedError

if TYPE_CHECKING:
    from modsed_cli.api.features import features as features
    from modsed_cli.api.labels import labels as labels
    from modsed_cli.evaluation.stage import score as score
    from modsed_cli.evaluation.stage import score_files as score_files
    from modsed_cli.experiments.stage import experiment as experiment
    from modsed_cli.experiments.stage import preview_experiment as preview_experiment
    from modsed_cli.inference.export import export as export
    from modsed_cli.inference.run import Run
    from modsed_cli.inference.stage import detect as detect
    from modsed_cli.inference.stage import detect_live as detect_live
    from modsed_cli.project_setup.stage import init as init
    from modsed_cli.project_setup.synthesis import synth as synth
    from modsed_cli.reporting.page import report as report
    from modsed_cli.reporting.selectivity import modulation_spectrum as modulation_spectrum
    from modsed_cli.reporting.selectivity import ripple_probe as ripple_probe
    from modsed_cli.suggesting.stage import suggest as suggest
    from modsed_cli.suggesting.tracks import accept as accept
    from modsed_cli.surveys.stage import summary as summary
    from modsed_cli.training.finetune import finetune as finetune
    from modsed_cli.training.pretrain import pretrain as pretrain

# Each is imported when it is first used, since most need torch.
_STAGES = {
    "accept": "suggesting.tracks",
    "detect": "inference.stage",
    "detect_live": "inference.stage",
    "experiment": "experiments.stage",
    "export": "inference.export",
    "features": "api.features",
    "finetune": "training.finetune",
    "init": "project_setup.stage",
    "labels": "api.labels",
    "modulation_spectrum": "reporting.selectivity",
    "pretrain": "training.pretrain",
    "preview_experiment": "experiments.stage",
    "report": "reporting.page",
    "ripple_probe": "reporting.selectivity",
    "score": "evaluation.stage",
    "score_files": "evaluation.stage",
    "suggest": "suggesting.stage",
    "summary": "surveys.stage",
    "synth": "project_setup.synthesis",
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
