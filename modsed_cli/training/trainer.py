"""The one training loop: steps, validation, saving and resuming."""

import json
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch

from modsed_cli.core import files, machine
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.hashes import short_hash
from modsed_cli.core.logs import if_slow, log, progress
from modsed_cli.runtime.turns import turn
from modsed_cli.storage import checkpoints
from modsed_cli.storage.checkpoints import Tensors, prefixed, under
from modsed_cli.storage.migration import current_record
from modsed_cli.storage.workspace import HISTORY, STATE, TENSORBOARD
from modsed_cli.training.job import Job
from modsed_cli.training.task import Task
from modsed_cli.training.tensorboard import ScalarLog
from modsed_cli.training.train_step import EAGER_STEPS, TrainStep

SAVE_SECONDS = 30
CHECK_STEPS = {"cpu": 5, "mps": 10, "cuda": 50}  # looking at the loss makes the host wait for the device


@dataclass
class History:
    """The progress of a training so far: its step, validation scores, curves and timings."""

    step: int = 0
    validation_scores: list[float] = field(default_factory=list)
    best_step: int = 0
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=lambda: {"warm_up": 0, "steps": 0, "validation_and_saving": 0})


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into a flag, so that the loop can save first."""
    requested = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: requested.set()) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class Trainer:
    def __init__(self, task: Task, job: Job, on_best: Callable[[Tensors], None] | None = None) -> None:
        self.task, self.job, self.on_best = task, job, on_best
        self.distributed, self.device = job.options.distributed, job.options.runtime.device
        self.train_step = TrainStep(task, job.options.runtime, self.distributed)
        self.record, self.best = History(), Tensors()
        self.state_path: Path = job.folder / STATE
        if job.resumes:
            header, tensors = checkpoints.load(self.state_path, "training-state")
            self.train_step.restore(tensors)
            self.record, self.best = History(**current_record(header["record"])), under("best", tensors)
            log.info(f"{job.title}: carrying on from step {self.record.step}.")
        self.board = ScalarLog(job.folder / TENSORBOARD, self.record.step) if self.distributed.is_main else None
        self.saved_at = self.clock = time.monotonic()

    def run(self) -> Tensors:
        """Trains to the last step. In the main process, returns the weights that did best on validation."""
        task, record, every = self.task, self.record, CHECK_STEPS[self.device.type]
        torch.manual_seed(self._seed())
        with _stop_requests() as stop, progress(self.job.title, task.steps, record.step) as advance, turn(self.device):
            sums: Tensors = {}
            since = record.step
            while record.step < task.steps:
                torch.default_generator.manual_seed(self._seed())
                batch = task.batch(record.step, record.validation_scores)
                with turn(self.device):
                    sums = {name: sums.get(name, 0) + value for name, value in self.train_step(batch).items()}
                record.step += 1
                validates = record.step % task.validate_every == 0 or record.step == task.steps
                warmed_up = self.train_step.taken == EAGER_STEPS + 1
                if not (validates or warmed_up or record.step % every == 0):
                    continue
                losses = {f"train/{name}": float(total) / (record.step - since) for name, total in sums.items()}
                self._charge("warm_up" if self.train_step.taken <= EAGER_STEPS + 1 else "steps")
                if self.distributed.any(not math.isfinite(losses["train/loss"]), self.device):
                    raise self._diverged()
                self._log(losses | {"train/learning_rate": float(batch["learning_rate"])})
                status = "  ".join(f"{name.removeprefix('train/')} {value:.4f}" for name, value in losses.items())
                advance(record.step - since, status)
                sums, since = {}, record.step
                if validates:
                    record.validation_scores.append(self.distributed.from_main(self._validate))
                stopping = self.distributed.any(stop.is_set(), self.device)
                if self.distributed.is_main and (
                    validates or stopping or time.monotonic() - self.saved_at > SAVE_SECONDS
                ):
                    self._save()
                self._charge("validation_and_saving")
                if stopping:
                    raise ModsedError(f"Stopped and saved at step {record.step}. The same command carries on.")
                self._check_memory()
        return self.best

    def _seed(self) -> int:
        return short_hash(f"{self.job.seed} {self.record.step} {self.distributed.rank}".encode()) % 2**63

    def _charge(self, account: str) -> None:
        now = time.monotonic()
        self.record.seconds[account] += now - self.clock
        self.clock = now

    def _log(self, scalars: dict[str, float]) -> None:
        if self.board:
            self.board.add(self.record.step, scalars)
            for name, value in scalars.items():
                self.record.curves.setdefault(name, []).append((self.record.step, round(value, 6)))

    def _diverged(self) -> ModsedError:
        kept = f"The last good state is kept in {self.job.folder}. " if self.state_path.exists() else ""
        return ModsedError(
            f"{self.job.title}: the loss is not finite by step {self.record.step}. {kept}Try a lower learning_rate."
        )

    def _require_finite_weights(self) -> None:
        if not torch.stack([value.isfinite().all() for value in self.task.state_dict().values()]).all():
            raise self._diverged()

    def _validate(self) -> float:
        self._require_finite_weights()
        self.task.eval()
        with torch.no_grad(), if_slow(f"{self.job.title}: validating at step {self.record.step}."):
            result = self.task.validate(self.record.step)
        self.task.train()
        if not math.isfinite(result.score):
            raise self._diverged()
        self._log({f"validation/{name}": value for name, value in result.figures.items()})
        if self._is_best(result.score):
            self.best = {name: value.detach().cpu().clone() for name, value in result.network.state_dict().items()}
            self.record.best_step = self.record.step
            if self.on_best:
                self.on_best(self.best)
        return result.score

    def _is_best(self, score: float) -> bool:
        task, record = self.task, self.record
        return all(
            earlier <= score + task.lateness_bonus * (record.step - number * task.validate_every) / task.steps
            for number, earlier in enumerate(record.validation_scores, 1)
        )

    def _save(self) -> None:
        self._require_finite_weights()
        record = vars(self.record)
        tensors = self.train_step.state() | prefixed("best", self.best)
        checkpoints.save(self.state_path, "training-state", self.job.identity.as_header() | {"record": record}, tensors)
        files.write(self.job.folder / HISTORY, json.dumps(record))
        self.saved_at = time.monotonic()

    def _check_memory(self) -> None:
        budget = self.job.options.memory_gb
        if budget and (used := machine.memory_in_use() / machine.GB) > budget:
            if self.distributed.is_main:
                self._save()
            raise ModsedError(
                f"Training needs {used:.1f} GB, more than {option('memory', budget)}. Raise it, or use smaller batches."
            )
