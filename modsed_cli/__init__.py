"""Sound event detection. `load` opens a trained run; see docs/python.md."""

from pathlib import Path
from typing import TYPE_CHECKING

from modsed_cli.errors import ModsedError

if TYPE_CHECKING:
    from modsed_cli.inference.run import Run

__all__ = ["ModsedError", "load"]


def load(*runs: str | Path, project: str | Path = ".", plain: bool = False, device: str | None = None) -> "Run":
    """Opens runs by name, folder or checkpoint file; by default the project's latest. Several are averaged.

    `device` is cpu, cuda, cuda:N or mps; by default a CUDA GPU that works, or else the CPU.
    """
    from modsed_cli.inference.run import Run

    return Run.open(Path(project), runs, plain, device)
