"""A recording's frame scores on disk, so that memory does not grow with its length times its classes."""

import io
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import Self

import numpy as np

IN_MEMORY_BYTES = 2**20


class Spool:
    """Keeps each block class by class, so that it can be read back in either direction."""

    def __init__(self, blocks: Iterable[np.ndarray] = ()) -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self._blocks: list[tuple[int, int]] = []  # byte offset and frames
        self.classes = self.frames = 0
        for block in blocks:
            self.append(block)

    def append(self, block: np.ndarray) -> None:
        self._blocks.append((self._file.seek(0, io.SEEK_END), len(block)))
        self._file.write(block.astype(np.float32).T.tobytes())
        self.classes, self.frames = block.shape[1], self.frames + len(block)

    def _read(self, offset: int, values: int) -> np.ndarray:
        self._file.seek(offset)
        return np.frombuffer(self._file.read(4 * values), np.float32)

    def column(self, column: int) -> np.ndarray:
        return np.concatenate([self._read(offset + 4 * frames * column, frames) for offset, frames in self._blocks])

    def blocks(self) -> Iterator[np.ndarray]:
        for offset, frames in self._blocks:
            yield self._read(offset, frames * self.classes).reshape(self.classes, frames).T

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
