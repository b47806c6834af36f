"""The processes that torchrun started, or just this one."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Self, TypeVar

import torch
from torch import distributed

T = TypeVar("T")


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> Self:
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        if not distributed.is_initialized():
            # The others wait while the leader validates, computes embeddings or waits for a lock.
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=12))
        return cls(distributed.get_rank(), distributed.get_world_size())

    @property
    def leads(self) -> bool:
        """Only the leader writes."""
        return self.rank == 0

    def from_leader(self, work: Callable[[], T]) -> T:
        """Runs `work` on the leader, and gives all its result."""
        result: list = [work() if self.leads else None]
        if self.size > 1:
            distributed.broadcast_object_list(result)
        return result[0]

    def any(self, flag: bool, device: torch.device) -> bool:
        if self.size == 1:
            return flag
        votes = torch.tensor(int(flag), device=device)
        distributed.all_reduce(votes)
        return bool(votes)


def is_leader() -> bool:
    return not (distributed.is_available() and distributed.is_initialized()) or distributed.get_rank() == 0
