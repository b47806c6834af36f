from typing import Annotated

from typer import Option

import modsed_cli
from modsed_cli.cli.options import (
    HERE,
    Assignments,
    Device,
    Memory,
    Plain,
    ProjectFolder,
    Retrain,
    Seed,
    Steps,
    numbers,
    open_project,
)
from modsed_cli.config.settings import Objective, Prior


def pretrain(
    fc: Annotated[str | None, Option(metavar="HZ,...", help="A cutoff for each encoder; 0.8,2.4,4 by default.")] = None,
    prior: Annotated[Prior | None, Option(help="standard trains plain VAEs, one for each cutoff.")] = None,
    objective: Annotated[Objective | None, Option(help="filtered also filters the means before the decoder.")] = None,
    steps: Steps = None,
    seed: Seed = None,
    assignments: Assignments = None,
    project: ProjectFolder = HERE,
    memory: Memory = None,
    plain: Plain = False,
    force: Retrain = False,
    device: Device = None,
) -> None:
    """Pretrain ModVAE encoders, without labels."""
    flags = {"fc": numbers(fc, "--fc", float), "prior": prior, "objective": objective, "steps": steps, "seed": seed}
    opened = open_project(project, assignments, "pretrain", **flags)
    from modsed_cli.runtime.distributed import is_main_process

    folders = modsed_cli.pretrain(opened, memory=memory, plain=plain, force=force, device=device)
    if is_main_process():
        print(*folders, sep="\n")
