"""Manages a training's folder: locks it, and decides whether to start, resume or keep the training in it."""

import json
import logging
import math
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import torch

from modsed_cli.config.settings import Settings
from modsed_cli.core import caller, files, machine
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.logs import log
from modsed_cli.data.clips import ClipReader
from modsed_cli.runtime.distributed import Distributed
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.storage import checkpoints
from modsed_cli.storage.identity import Identity, Status, status
from modsed_cli.storage.workspace import (
    BEST_SO_FAR,
    COMMON_CLASSES,
    HISTORY,
    LEARNED_NOTHING,
    MODEL,
    REPLACEMENT,
    SETTINGS,
    STATE,
    TENSORBOARD,
    in_fold,
)
from modsed_cli.training.self_test import FastKernels, fast_path_fault
from modsed_cli.training.train_step import FastStepFailed

MOST_RESIDENT_BYTES = 1.6 * machine.GB  # beyond this, the system's file cache does about as well
STEP_BYTES = 0.7 * machine.GB  # set aside for a step's own tensors and the libraries that it loads


@contextmanager
def restoring_globals() -> Iterator[None]:
    """Restores, for a Python caller, what training changes: torch's random state and options, and the log level."""
    if caller.is_command_line:
        yield
        return
    before = torch.backends.cudnn.benchmark, torch._dynamo.config.recompile_limit, torch.get_num_threads(), log.level
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
            yield
    finally:
        torch.backends.cudnn.benchmark, torch._dynamo.config.recompile_limit, threads, level = before
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)
        log.setLevel(level)


@dataclass(frozen=True)
class JobOptions:
    """The options for where and how a training runs. None of them changes what a finished one has learned."""

    runtime: Runtime
    distributed: Distributed = field(default_factory=Distributed)
    force: bool = False
    memory_gb: float | None = None
    dry: bool = False  # whether a few steps are only timed

    @classmethod
    def here(
        cls, plain: bool = False, force: bool = False, memory_gb: float | None = None, device: str | None = None
    ) -> Self:
        runtime = Runtime.best(plain, device)
        distributed = Distributed.join(runtime.device)
        if not distributed.is_main:
            log.setLevel(logging.ERROR)
        return cls(runtime, distributed, force, memory_gb)

    @property
    def clips_to_normalise(self) -> int:
        return 16 if self.dry else 2000

    def self_tested(self, network: torch.nn.Module, whole_in_bf16: bool = False) -> Self:
        """Returns the options for this network: the fast path if it passes its self-test in every process."""
        if self.runtime.plain:
            return self
        fast = self.runtime.with_bf16(network, whole_in_bf16)
        fault = fast_path_fault(fast, FastKernels.of(network), remember=self.distributed.is_main)
        if not self.distributed.any(bool(fault), fast.device):
            return replace(self, runtime=fast)
        return self.on_plain_path(fault or "it failed in another process")

    def on_plain_path(self, reason: str) -> Self:
        log.warning(f"Training on the plain path, not the fast one: {reason}.")
        return replace(self, runtime=Runtime(self.runtime.device, plain=True))

    def place(self, reader: ClipReader) -> None:
        """Loads the features onto the device if they take at most half of its spare memory, or else streams them."""
        device = self.runtime.device
        if self.dry and device.type == "cpu":  # there, streaming is as fast
            return
        if device.type == "cuda":
            cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            spare = float(torch.cuda.mem_get_info(device)[0] + cached)
        else:
            spare = machine.spare_memory(self.memory_gb) / (1 if self.memory_gb else self.distributed.size) - STEP_BYTES
        most = math.inf if device.type == "cuda" or self.memory_gb else MOST_RESIDENT_BYTES
        if not reader.load_within(min(spare / 2, most), device):
            log.info("The features are large, and are streamed from disk.")


def stored_identity(folder: Path) -> Identity | None:
    """Returns the identity of a folder's model or, if it has none yet, of its unfinished training."""
    return checkpoints.identity_of(folder / MODEL) or checkpoints.identity_of(folder / STATE)


def status_of(folder: Path, wanted: Mapping[int | None, Identity]) -> Status:
    """Returns the status of an encoder or run, given each fold's wanted identity. An unfinished one is "missing"."""
    places = {in_fold(folder, fold): identity for fold, identity in wanted.items()}
    for place, identity in places.items():
        if (found := status(stored_identity(place), identity)).state == "stale":
            return found
    return Status("there" if all((place / MODEL).exists() for place in places) else "missing")


class Superseded(NamedTuple):
    """The identities under which an earlier release may have stored a training that this release does differently."""

    identities: Sequence[Identity]
    flaw: str  # what that release did wrong, for the warning


@dataclass
class Job:
    """One training, of an encoder or of a run's fold, and the folder that it writes to."""

    folder: Path
    title: str
    identity: Identity
    seed: int
    options: JobOptions
    superseded: Superseded | None = None
    resumes: bool = False

    @contextmanager
    def claimed(self, kind: str, settings: Settings) -> Iterator[bool]:
        """Yields whether there is training to do. The body saves the model in `folder`; then the state is cleared.

        While a finished training is being replaced, `folder` is a subfolder, so that the old model stays usable.
        """
        distributed, place = self.options.distributed, self.folder
        with ExitStack() as held:
            if distributed.is_main:
                held.enter_context(files.owning(place))
            if distributed.from_main(lambda: self.options.force and (place / MODEL).exists()):
                self.folder = place / REPLACEMENT
            self.identity = distributed.from_main(self.stored_as)
            needed, self.resumes = distributed.from_main(lambda: self._inspect(kind))
            if needed and distributed.is_main and not self.resumes:
                shutil.rmtree(self.folder / TENSORBOARD, ignore_errors=True)
                files.write(self.folder / SETTINGS, json.dumps(settings.model_dump(mode="json"), indent=1) + "\n")
            yield needed
            if needed and distributed.is_main:
                self._finish(place)
            distributed.from_main(lambda: None)  # the other processes wait here until the model is saved

    @property
    def begun_earlier(self) -> bool:
        """Whether an earlier release began this training."""
        return bool(self.superseded and self.identity in self.superseded.identities)

    def run(self, train: Callable[[], None]) -> None:
        """Calls `train`, and again on the plain path if the first steps fail on the fast one."""
        try:
            return train()
        except FastStepFailed as failure:
            if self.options.distributed.size > 1:  # the other processes cannot be told
                raise
            self.options = self.options.on_plain_path(failure.reason)
        return train()

    def stored_as(self) -> Identity:
        """Returns the identity to use. A training that an earlier release stored stays usable, with a warning."""
        earlier = self.superseded
        if not earlier or self.options.force:
            return self.identity
        stored = stored_identity(self.folder)
        if not stored or stored not in earlier.identities:
            return self.identity
        log.warning(
            f"{self.title} is from an earlier modsed, which {earlier.flaw}. {option('force', True)} mends that."
        )
        return stored

    def _finish(self, place: Path) -> None:
        if self.folder != place:
            shutil.rmtree(place / TENSORBOARD, ignore_errors=True)
            (place / LEARNED_NOTHING).unlink(missing_ok=True)
            for name in (TENSORBOARD, SETTINGS, HISTORY, LEARNED_NOTHING, MODEL):
                if (self.folder / name).exists():  # some have moved already if the process was killed in this loop
                    (self.folder / name).replace(place / name)
            shutil.rmtree(self.folder)
        for name in (BEST_SO_FAR, STATE, COMMON_CLASSES):
            (place / name).unlink(missing_ok=True)

    def _difference(self, name: str, kind: str) -> str:
        header, _ = checkpoints.load(self.folder / name, kind)
        return status(Identity.in_header(header), self.identity).difference

    def _inspect(self, kind: str) -> tuple[bool, bool]:
        """Returns whether to train, and whether to resume from a saved state."""
        force = self.options.force
        alternative = f", or choose another {option('name')}" if kind == "detector" else ""
        remedy = f"Pass {option('force', True)} to train it anew{alternative}."
        if (self.folder / MODEL).exists() and not force:
            if difference := self._difference(MODEL, kind):
                raise ModsedError(f"{self.folder} holds a finished {kind}, trained with {difference}. {remedy}")
            log.info(f"{self.title} is already finished, and is kept. {remedy}")
            return False, False
        if not (self.folder / STATE).exists():
            return True, False
        try:
            difference = self._difference(STATE, "training-state")
        except ModsedError as error:
            if force:
                return True, False
            raise ModsedError(f"{error} {remedy}") from error
        if difference and not force:
            raise ModsedError(f"{self.folder} holds an unfinished training with {difference}. {remedy}")
        return True, not difference
