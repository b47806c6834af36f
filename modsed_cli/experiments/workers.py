"""Runs a grid's trainings as separate worker processes, one on each GPU or core."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from modsed_cli.audio.timeline import expanded_by
from modsed_cli.config.project import Project
from modsed_cli.core import machine
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.logs import log, progress
from modsed_cli.core.registry import plugin_files, plugins_loaded
from modsed_cli.experiments.plan import Training
from modsed_cli.runtime.devices import working_devices
from modsed_cli.training.finetune import train_run
from modsed_cli.training.job import JobOptions
from modsed_cli.training.pretrain import pretrain_encoders

LOOK_SECONDS = 0.2


def worker_command(training: Training, lifeline: Path, device: str, plain: bool = False) -> list[str]:
    """Returns the command line that starts a worker. The worker stops once the folder `lifeline` is removed."""
    project = training.project
    order = {
        "stage": training.stage,
        "name": training.folder.name,
        "project": str(project.folder),
        "tables": project.file.overrides,
        "flags": project.flags,
        "encoders": [(fc, str(folder)) for fc, folder in training.encoders.items()],
        "plugins": list(map(str, plugin_files())),
        "device": device,
        "plain": plain,
        "lifeline": str(lifeline),
    }
    return [sys.executable, "-m", "modsed_cli.cli.worker", json.dumps(order)]


def run_worker(order_json: str) -> None:
    order = json.loads(order_json)
    threading.Thread(target=_stop_without, args=[Path(order["lifeline"])], daemon=True).start()
    project = Project.open(Path(order["project"]))
    project = replace(project, file=project.file.model_copy(update=order["tables"])).overridden(*order["flags"])
    encoders = {fc: Path(folder) for fc, folder in order["encoders"]}
    options = JobOptions.here(order["plain"], device=order["device"])
    with plugins_loaded(map(Path, order["plugins"])), expanded_by(project.file.time_expansion):
        if order["stage"] == "pretrain":
            pretrain_encoders(project, options, encoders)
        else:
            train_run(project, options, order["name"], encoders)


def _stop_without(lifeline: Path) -> None:
    """Waits until the folder `lifeline` is gone, and then raises SIGTERM in this process.

    On Windows, a SIGTERM from another process kills at once, whereas one raised here lets the training save.
    """
    while lifeline.exists():
        time.sleep(LOOK_SECONDS)
    signal.raise_signal(signal.SIGTERM)


class Slot(NamedTuple):
    """A process's share of the machine."""

    device: str
    threads: int


def worker_slots(jobs: int | None, device: str | None) -> list[Slot]:
    """Returns a device and a thread count for each of `jobs` workers.

    The default is a worker for each GPU or, on a CPU, for each core as far as memory allows: small models use one core
    more efficiently than several.
    """
    devices = working_devices(device)
    fitting = max(min(machine.cores(), int(machine.spare_memory(None) // (4 * machine.GB))), 1)
    count = jobs or (fitting if devices == ["cpu"] else len(devices))
    return [Slot(devices[index % len(devices)], max(machine.cores() // count, 1)) for index in range(count)]


def run_all(title: str, trainings: Sequence[Training], free: list[Slot], logs: Path, plain: bool) -> None:
    """Runs the unfinished trainings in the `free` slots. If any fail, it finishes the others and then raises."""
    waiting, failures = [each for each in trainings if not each.finished], []
    running: dict[subprocess.Popen, tuple[Training, Slot, Path]] = {}
    logs.mkdir(parents=True, exist_ok=True)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="modsed-") as lifeline,  # once it is gone, each worker saves and ends
            progress(title, len(trainings), len(trainings) - len(waiting)) as advance,
        ):
            while waiting or running:
                while waiting and free:
                    training, slot = waiting.pop(0), free.pop()
                    path = logs / f"{training.folder.name}.log"
                    command = worker_command(training, Path(lifeline), slot.device, plain)
                    environment = os.environ | {"OMP_NUM_THREADS": str(slot.threads), "PYTHONIOENCODING": "utf-8"}
                    with path.open("wb") as output:
                        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
                    running[process] = training, slot, path
                time.sleep(0.2)
                for process in [process for process in running if process.poll() is not None]:
                    training, slot, path = running.pop(process)
                    free.append(slot)
                    if process.returncode and not training.finished:  # a saved run counts even if it learned nothing
                        last = path.read_text("utf-8", "replace").strip().rpartition("\n")[2].removeprefix("Error: ")
                        log.error(f"{training.folder.name} failed: {last} (see {path})")
                        failures.append(training)
                    advance(status=f"finished {training.folder.name}")
    finally:
        for process in running:
            process.wait()
    if failures:
        raise ModsedError(f"{len(failures)} training(s) failed. The same command carries on with what is missing.")
