"""Runs trainings as processes of their own, one on each GPU."""

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from modsed_cli import machine
from modsed_cli.console import log, progress
from modsed_cli.errors import ModsedError
from modsed_cli.experiments import worker
from modsed_cli.experiments.plan import Training

Slot = dict[str, str]  # the environment that gives a process its share of the machine


def slots(jobs: int | None) -> list[Slot]:
    """Without GPUs, a core each: small models make more use of a core alone than of several together."""
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if os.environ.get("CUDA_VISIBLE_DEVICES") else None
    gpus = (gpus or [str(index) for index in range(torch.cuda.device_count())])[: torch.cuda.device_count()]
    count = jobs or len(gpus) or max(min(machine.cores(), int(machine.spare_memory(None) // (4 * machine.GB))), 1)
    threads = {"OMP_NUM_THREADS": str(max(machine.cores() // count, 1))}
    return [threads | ({"CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]} if gpus else {}) for index in range(count)]


def run_all(title: str, trainings: Sequence[Training], free: list[Slot], logs: Path) -> None:
    """Finishes what it can, and then reports what failed."""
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
                    command = worker.command(training, Path(lifeline))
                    with path.open("wb") as output:
                        process = subprocess.Popen(command, env=os.environ | slot, stdout=output, stderr=output)
                    running[process] = training, slot, path
                time.sleep(0.2)
                for process in [process for process in running if process.poll() is not None]:
                    training, slot, path = running.pop(process)
                    free.append(slot)
                    if process.returncode and not training.finished:  # one that learned nothing is a result too
                        last = path.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("Error: ")
                        log.error(f"{training.folder.name} failed: {last} (see {path})")
                        failures.append(training)
                    advance(status=f"finished {training.folder.name}")
    finally:
        for process in running:
            process.wait()
    if failures:
        raise ModsedError(f"{len(failures)} training(s) failed. The same command carries on with what is missing.")
