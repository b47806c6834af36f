"""Stored features, whether they lie on the device or are streamed from disk."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from modsed_cli.core.logs import progress
from modsed_cli.data.splits import Stored
from modsed_cli.data.store import Entry, Store

READ_ROWS = 2**16


class FeatureRows:
    """A store's rows for some recordings. A request is made on the host and filled on the device."""

    def __init__(self, store: Store, entries: dict[Stored, Entry], width: int) -> None:
        self.store, self.entries, self.width = store, entries, width
        self.table: Tensor | None = None
        self.offsets: dict[Stored, int] = {}
        self.rows = sum(entry.rows for entry in entries.values())

    @property
    def bytes(self) -> int:
        return 2 * self.width * self.rows

    def load(self, device: torch.device) -> None:
        self.table, offset = torch.empty((self.rows, self.width), dtype=torch.float16, device=device), 0
        with progress("loading features", len(self.entries)) as advance:
            for recording, entry in self.entries.items():
                self.offsets[recording] = offset
                for start in range(0, entry.rows, READ_ROWS):
                    block = self.store.read(entry, start, start + READ_ROWS)
                    self.table[offset : offset + len(block)] = torch.from_numpy(block)
                    offset += len(block)
                advance()

    def request(self, wanted: Sequence[tuple[Stored, np.ndarray]]) -> Tensor:
        """Row numbers if they are loaded; otherwise the rows themselves."""
        if self.table is not None:
            return torch.from_numpy(np.stack([self.offsets[recording] + rows for recording, rows in wanted]))
        blocks = [
            self.store.read(self.entries[recording], rows.min(), rows.max() + 1)[rows - rows.min()]
            for recording, rows in wanted
        ]
        return torch.from_numpy(np.stack(blocks))

    def fill(self, request: Tensor) -> Tensor:
        return (request if request.is_floating_point() or self.table is None else self.table[request]).float()
