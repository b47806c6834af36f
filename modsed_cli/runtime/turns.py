"""Makes commands that each use every CPU core take turns.

Threads that wait for one another spin, so two such commands at once would each be ten times slower. Sharing out
the cores would cure that too, but a training's rounding, and so its result, would then depend on what else runs.
"""

import os
import platform
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from modsed_cli.core import caller, machine
from modsed_cli.core.hashes import digest

TURN_SECONDS = 0.5
PATIENCE_SECONDS = 20  # the other command may have been suspended
POLL_SECONDS = 0.005


class Turns:
    def __init__(self, path: Path) -> None:
        # The next in line holds `queue`, so that a command whose turn is over cannot go again at once.
        self.cores, self.queue = FileLock(path), FileLock(path.with_suffix(".next"))
        self.depth, self.since, self.patient = 0, 0.0, True

    @contextmanager
    def taken(self) -> Iterator[None]:
        """Holds the cores inside the block. A nested call first lets other commands go, if this turn is over."""
        if not self.depth or time.monotonic() - self.since > TURN_SECONDS:
            self.cores.release()
            self._wait()
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1
            if not self.depth:
                self.cores.release()

    def _wait(self) -> None:
        """Waits for the cores. After a timeout it goes ahead, and does not wait again until it has found them free."""
        seconds = PATIENCE_SECONDS if self.patient else 0
        try:
            with self.queue.acquire(seconds, POLL_SECONDS):
                self.cores.acquire(seconds, POLL_SECONDS)
        except (Timeout, OSError):  # a home folder may be read-only
            pass
        self.since, self.patient = time.monotonic(), self.cores.is_locked


_shared = cache(Turns)


@cache
def _these_cores() -> str:
    """Returns a digest of this machine and the usable cores. Machines may share a home folder, and jobs a machine."""
    return digest([platform.node(), machine.core_numbers()])


def turn(device: torch.device) -> AbstractContextManager[None]:
    """Returns a context that waits for a turn on all cores. It does not wait if the user has divided the cores up."""
    shared_out = torch.get_num_threads() == 1 or {"OMP_NUM_THREADS", "WORLD_SIZE"} & os.environ.keys()
    if device.type != "cpu" or shared_out or not caller.is_command_line:
        return nullcontext()
    return _shared(machine.state_folder() / "turns" / f"{_these_cores()}.lock").taken()
