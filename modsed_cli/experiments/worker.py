"""One training of a grid, in a process of its own."""

import json
import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

from modsed_cli.config.project import Project
from modsed_cli.experiments.plan import Training
from modsed_cli.training import finetune, pretrain

LOOK_SECONDS = 0.2


def command(training: Training, lifeline: Path, device: str) -> list[str]:
    """The worker trains for as long as the folder `lifeline` exists."""
    project = training.project
    order = {
        "stage": training.stage,
        "name": training.folder.name,
        "project": str(project.folder),
        "tables": project.file.overrides,
        "flags": project.flags,
        "encoders": [(fc, str(folder)) for fc, folder in training.encoders.items()],
        "device": device,
        "lifeline": str(lifeline),
    }
    return [sys.executable, "-m", "modsed_cli.cli.worker", json.dumps(order)]


def carry_out(order_json: str) -> None:
    order = json.loads(order_json)
    threading.Thread(target=_stop_without, args=[Path(order["lifeline"])], daemon=True).start()
    project = Project.open(Path(order["project"]))
    project = replace(project, file=project.file.model_copy(update=order["tables"])).overridden(*order["flags"])
    encoders = {fc: Path(folder) for fc, folder in order["encoders"]}
    if order["stage"] == "pretrain":
        pretrain.pretrain(project, into=encoders, device=order["device"])
    else:
        finetune.finetune(project, name=order["name"], encoders=encoders, device=order["device"])


def _stop_without(lifeline: Path) -> None:
    """On Windows, SIGTERM from another process kills at once. One that a process raises itself lets it save."""
    while lifeline.exists():
        time.sleep(LOOK_SECONDS)
    signal.raise_signal(signal.SIGTERM)
