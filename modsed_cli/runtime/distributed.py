"""Coordinates the processes that torchrun started, and works unchanged in a single process."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Self, TypeVar

import torch
from torch import distributed as dist

T = TypeVar("T")


@dataclass(frozen=True)
class Distributed:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> Self:
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        if not dist.is_initialized():
            # The others wait while the main process validates, computes embeddings or waits for a lock.
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=12))
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def is_main(self) -> bool:
        """Whether this is the main process, the only one that writes files."""
        return self.rank == 0

    def from_main(self, work: Callable[[], T]) -> T:
        """Runs `work` in the main process, and returns its result in every process."""
        result: list = [work() if self.is_main else None]
        if self.size > 1:
            dist.broadcast_object_list(result)
        return result[0]

    def any(self, flag: bool, device: torch.device) -> bool:
        if self.size == 1:
            return flag
        votes = torch.tensor(int(flag), device=device)
        dist.all_reduce(votes)
        return bool(votes)


def is_main_process() -> bool:
    return not (dist.is_available() and dist.is_initialized()) or dist.get_rank() == 0
